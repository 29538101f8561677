package job

import (
	"errors"
	"fmt"
	"reflect"
	"strings"

	"ostler.example/ostler/internal/textfile"
)

// file is job.yaml. Counts are pointers, since a written 0 is a mistake and an absent key is not.
type file struct {
	Pos          textfile.Pos
	Filesystem   string         `yaml:"filesystem"`
	Nodes        []string       `yaml:"nodes"`
	RanksPerNode *int           `yaml:"ranks_per_node"`
	TasksPerNode string         `yaml:"tasks_per_node"`
	Distribution Distribution   `yaml:"distribution"`
	Pattern      Pattern        `yaml:"pattern"`
	Direction    string         `yaml:"direction"`
	BytesPerRank textfile.Size  `yaml:"bytes_per_rank"`
	StripeCount  *int           `yaml:"stripe_count"`
	Writers      *int           `yaml:"writers"`
	Steer        bool           `yaml:"steer"`
	TransferSize textfile.Size  `yaml:"transfer_size"`
	Strided      bool           `yaml:"strided"`
	SharedFiles  *int           `yaml:"shared_files"`
	Pool         string         `yaml:"pool"`
	Existing     []existingFile `yaml:"existing"`
}

type existingFile struct {
	Pos        textfile.Pos
	OSTs       []int         `yaml:"osts,required"`
	StripeSize textfile.Size `yaml:"stripe_size"`
}

// Source remembers where each of a job's keys was given. A nil Source knows nothing.
type Source struct {
	file  file
	flags map[string]string
}

// Load reads and checks a job file.
func Load(path string) (Spec, *Source, error) {
	spec, source, err := Read(path)
	if err != nil {
		return Spec{}, nil, err
	}
	if _, _, _, err := spec.Count(); err != nil {
		return Spec{}, nil, source.Locate(err)
	}
	return spec, source, nil
}

// Read reads a job file that may lack keys, for a caller that has more to add before Count.
func Read(path string) (Spec, *Source, error) {
	data, err := textfile.Read(path)
	if err != nil {
		return Spec{}, nil, err
	}
	source := &Source{}
	f := &source.file
	if err := textfile.DecodeYAML(path, data, f); err != nil {
		return Spec{}, nil, err
	}
	count := func(key string, value *int) int {
		if value == nil {
			return 0
		}
		if *value < 1 && err == nil {
			err = f.Pos.Errorf(key, "%s: %d is no count; write a number from 1, or leave the key out", key, *value)
		}
		return *value
	}
	spec := Spec{
		Filesystem: f.Filesystem, Nodes: strings.Join(f.Nodes, ","),
		RanksPerNode: count("ranks_per_node", f.RanksPerNode), TasksPerNode: f.TasksPerNode, Distribution: f.Distribution,
		Pattern: f.Pattern, Direction: f.Direction, BytesPerRank: int64(f.BytesPerRank),
		StripeCount: count("stripe_count", f.StripeCount), Writers: count("writers", f.Writers), Steer: f.Steer,
		TransferSize: int64(f.TransferSize), Strided: f.Strided, SharedFiles: count("shared_files", f.SharedFiles), Pool: f.Pool,
	}
	if err != nil {
		return Spec{}, nil, err
	}
	for _, layout := range f.Existing {
		spec.Existing = append(spec.Existing, Layout{layout.OSTs, int64(layout.StripeSize)})
	}
	return spec, source, nil
}

// FromFlag notes that a key's value came from a flag, such as "--nodes".
func (s *Source) FromFlag(key, flag string) {
	if s.flags == nil {
		s.flags = map[string]string{}
	}
	s.flags[key] = flag
}

// Locate adds the file and line, or the flag, to an error whose text is a Fault's.
// It returns any other error as it is.
func (s *Source) Locate(err error) error {
	if s == nil || err == nil {
		return err
	}
	key, message, _ := strings.Cut(err.Error(), ": ")
	if flag, ok := s.flags[key]; ok {
		return errors.New(flag + ": " + message)
	}
	if !keys[key] {
		return err
	}
	var index int
	if _, scanErr := fmt.Sscanf(message, "file %d", &index); scanErr == nil && key == "existing" && index < len(s.file.Existing) {
		return s.file.Existing[index].Pos.Errorf("osts", "%w", err)
	}
	return s.file.Pos.Errorf(key, "%w", err)
}

var keys = func() map[string]bool {
	all := map[string]bool{}
	for _, field := range textfile.Fields(reflect.TypeFor[file]()) {
		all[field.Key] = true
	}
	return all
}()
