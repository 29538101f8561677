package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"ostler.example/ostler/internal/cli"
	"ostler.example/ostler/internal/darshan"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/place"
	"ostler.example/ostler/internal/units"
)

// adviseFlags describes a job by a file and by flags that outrank its keys.
type adviseFlags struct {
	path string
	keys []*keyFlag
	// darshan is the path of a log, which is read with the command's input and output.
	darshan string
	command *cobra.Command
}

// keyFlag is a flag that sets one key of a job.
type keyFlag struct {
	name, kind, value string
	given             bool
	apply             func(spec *job.Spec, value string) error
}

func (k *keyFlag) String() string { return k.value }
func (k *keyFlag) Type() string   { return k.kind }

func (k *keyFlag) Set(value string) error {
	k.value, k.given = value, true
	return k.apply(&job.Spec{}, value)
}

// addKeyFlag adds a flag whose parsed value goes into a field of the job.
func addKeyFlag[T any](f *adviseFlags, command *cobra.Command, name, usage string, parse func(string) (T, error), field func(*job.Spec) *T) {
	key := &keyFlag{name: name, kind: "string", apply: func(spec *job.Spec, value string) (err error) {
		*field(spec), err = parse(value)
		return err
	}}
	f.keys = append(f.keys, key)
	flag := command.Flags().VarPF(key, name, "", usage)
	if _, isSwitch := any(field).(func(*job.Spec) *bool); isSwitch {
		key.kind, flag.NoOptDefVal = "bool", "true"
	}
}

func (f *adviseFlags) addTo(c *cobra.Command) {
	c.Flags().StringVar(&f.path, "job", "", "job `file`")
	addKeyFlag(f, c, "filesystem", "`name` of the file system", asWord, func(s *job.Spec) *string { return &s.Filesystem })
	addKeyFlag(f, c, "nodes", "the job's nodes in rank order, as a host `list`", asWord, func(s *job.Spec) *string { return &s.Nodes })
	addKeyFlag(f, c, "ranks-per-node", "`number` of ranks on each node (default 1)", asCount, func(s *job.Spec) *int { return &s.RanksPerNode })
	addKeyFlag(f, c, "tasks-per-node", "uneven `counts` of ranks, such as 2(x3),1", asWord, func(s *job.Spec) *string { return &s.TasksPerNode })
	addKeyFlag(f, c, "distribution", "`order` of ranks: block (default) or cyclic", asWord, func(s *job.Spec) *job.Distribution { return &s.Distribution })
	addKeyFlag(f, c, "pattern", "`name` of the I/O pattern: file-per-process (default), shared-file or single-writer", asWord,
		func(s *job.Spec) *job.Pattern { return &s.Pattern })
	addKeyFlag(f, c, "direction", "`way` that data moves: write (default) or read", asWord, func(s *job.Spec) *string { return &s.Direction })
	addKeyFlag(f, c, "bytes-per-rank", "`size` of what one rank moves, such as 2GiB", units.ParseSize, func(s *job.Spec) *int64 { return &s.BytesPerRank })
	addKeyFlag(f, c, "stripe-count", "`number` of stripes of each file (default: chosen)", asCount, func(s *job.Spec) *int { return &s.StripeCount })
	addKeyFlag(f, c, "writers", "choose this `number` of the nodes to do the I/O", asCount, func(s *job.Spec) *int { return &s.Writers })
	addKeyFlag(f, c, "steer", "choose routers too", strconv.ParseBool, func(s *job.Spec) *bool { return &s.Steer })
	addKeyFlag(f, c, "transfer-size", "`size` of one read or write", units.ParseSize, func(s *job.Spec) *int64 { return &s.TransferSize })
	addKeyFlag(f, c, "strided", "ranks take turns in the shared file, one transfer each", strconv.ParseBool, func(s *job.Spec) *bool { return &s.Strided })
	addKeyFlag(f, c, "shared-files", "`number` of shared files (default 1)", asCount, func(s *job.Spec) *int { return &s.SharedFiles })
	addKeyFlag(f, c, "pool", "`name` of the pool to stay within", asWord, func(s *job.Spec) *string { return &s.Pool })

	addKeyFlag(f, c, "effort", fmt.Sprintf("`level` of the search from 1 to %d; each doubles its work (default %d)", job.MaxEffort, place.DefaultEffort),
		asCount, func(s *job.Spec) *int { return &s.Effort })
	addKeyFlag(f, c, "strategy", "`name` of the strategy: best (default), or to compare: default, dillow, sisneros, emptiest", asWord,
		func(s *job.Spec) *job.Strategy { return &s.Strategy })
	addKeyFlag(f, c, "explain", "name the bottleneck, the runners-up and what was avoided", strconv.ParseBool, func(s *job.Spec) *bool { return &s.Explain })
	addKeyFlag(f, c, "min-gain", fmt.Sprintf("abstain below this modelled `gain` over the default (default %g%%)", 100*place.DefaultMinGain),
		job.ParseGain, func(s *job.Spec) *float64 { return &s.MinGain })

	for name, words := range map[string][]string{
		"pattern":      {string(job.FilePerProcess), string(job.SharedFile), string(job.SingleWriter)},
		"distribution": {string(job.Block), string(job.Cyclic)},
		"direction":    {"write", "read"},
		"strategy":     {string(job.Best), string(job.RoundRobin), string(job.Dillow), string(job.Sisneros), string(job.Emptiest)},
	} {
		cobra.CheckErr(c.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)))
	}
}

func asWord[T ~string](text string) (T, error) { return T(text), nil }

func asCount(text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 {
		return 0, errors.New("give a whole number from 1")
	}
	return n, nil
}

// load returns the checked job, and where each of its keys came from.
func (f *adviseFlags) load() (spec job.Spec, origin *job.Source, err error) {
	origin = new(job.Source)
	if f.path != "" {
		spec, origin, err = job.Read(f.path)
		if err != nil {
			return job.Spec{}, nil, err
		}
	}
	var logged darshan.Description
	if f.darshan != "" {
		logged, err = f.readDarshan()
		if err != nil {
			return job.Spec{}, nil, err
		}
		spec = logged.Spec
	}
	fromFlag := map[string]bool{}
	for _, flag := range f.keys {
		if key := strings.ReplaceAll(flag.name, "-", "_"); flag.given || f.path == "" {
			fromFlag[key] = true
			origin.FromFlag(key, "--"+flag.name)
		}
		if flag.given {
			if err := flag.apply(&spec, flag.value); err != nil {
				return job.Spec{}, nil, err
			}
		}
	}
	// Either way of counting ranks replaces the file's other way.
	if fromFlag["ranks_per_node"] && !fromFlag["tasks_per_node"] {
		spec.TasksPerNode = ""
	} else if fromFlag["tasks_per_node"] && !fromFlag["ranks_per_node"] {
		spec.RanksPerNode = 0
	}
	if f.darshan != "" {
		if spec.Filesystem == "" || spec.Nodes == "" {
			return job.Spec{}, nil, cli.Usagef("a Darshan log names neither; give --filesystem and --nodes")
		}
		f.fitLog(&spec, logged)
	}
	if f.path == "" && spec.Filesystem == "" && spec.Nodes == "" {
		return job.Spec{}, nil, cli.Usagef("give --job FILE, or --filesystem, --nodes and --bytes-per-rank")
	}
	_, _, _, err = spec.Count()
	if fault, ok := errors.AsType[*job.Fault](err); ok && fromFlag[fault.Key] {
		return job.Spec{}, nil, cli.Usagef("%w", origin.Locate(err))
	}
	return spec, origin, origin.Locate(err)
}
