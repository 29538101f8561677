package export

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/names"
	"ostler.example/ostler/internal/launch/precreate"
	"ostler.example/ostler/internal/textfile"
)

// Forms lists what Write can write.
var Forms = []string{"lfs", "romio", "cray", "hostfile", "aprun", "shell"}

// Options holds what some forms need beside the advice.
type Options struct {
	Template   func() (names.Template, error)
	Dump, Rank int
}

// Write returns an advice in one of the Forms, and in words what that form leaves out.
func Write(form string, advice *job.Advice, options Options) (text string, lost []string, err error) {
	switch hints := NewHints(advice); form {
	case "lfs":
		return writeScript(advice, options)
	case "romio":
		text = hints.ROMIO("")
		return text, hints.Lost, nil
	case "cray":
		pattern := "*"
		if template, err := options.Template(); err == nil {
			pattern = template.Glob()
		} else if !errors.Is(err, names.ErrUnknown) {
			return "", nil, err
		}
		text = hints.Cray(pattern) + "\n"
		return text, hints.Lost, nil
	case "hostfile", "aprun":
		nodes, err := RankNodes(advice)
		if err != nil || form == "hostfile" {
			return Hostfile(nodes), nil, err
		}
		text, err = NodeList(nodes)
		return text + "\n", []string{"aprun takes its list as candidates, and does not promise their order"}, err
	case "shell":
		if options.Rank < 0 || options.Rank >= advice.Ranks {
			return "", nil, fmt.Errorf("there is no rank %d; give one from 0 to %d", options.Rank, advice.Ranks-1)
		}
		// A shared file bears the first of its ranks.
		var file *job.File
		for i, f := range advice.Files {
			if f.Rank <= options.Rank && (file == nil || f.Rank > file.Rank) {
				file = &advice.Files[i]
			}
		}
		return Shell(Variables(advice, file)), nil, nil
	}
	return "", nil, fmt.Errorf("the form %q is unknown", form)
}

func writeScript(advice *job.Advice, options Options) (text string, lost []string, err error) {
	if advice.Abstain || advice.Existing {
		return "#!/bin/sh\n", []string{"the script creates nothing: " + advice.Reason}, nil
	}
	template, err := options.Template()
	if err != nil {
		return "", nil, err
	}
	targets, err := precreate.Plan(advice, template, options.Dump)
	if err != nil {
		return "", nil, err
	}
	for _, target := range targets {
		if _, err := target.Layout.Encode(); err != nil {
			return "", nil, fmt.Errorf("rank %d: %w", target.File.Rank, err)
		}
	}
	return Script(template.Root(), targets), []string{"the script keeps no manifest, so files that the job never writes will stay"}, nil
}

// maxAdviceBytes holds the indented JSON of the ten million files that a job may have.
const maxAdviceBytes int64 = 4 << 30

// ReadAdvice reads an advice as JSON from a file, or from stdin if path is "-".
func ReadAdvice(path string, stdin io.Reader) (*job.Advice, error) {
	source := stdin
	if path == "-" {
		path = "standard input"
	} else {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		source = file
	}
	// An advice may be far larger than the files that people edit, and one that large is as ostler wrote it.
	head, err := io.ReadAll(io.LimitReader(source, textfile.MaxSize+1))
	if err == nil && len(head) <= textfile.MaxSize {
		head, err = textfile.Clean(path, head)
	}
	if err != nil {
		return nil, err
	}
	const fix = `; give the output of "ostler advise -o json", or one line of "ostler watch"`
	limited := &io.LimitedReader{R: io.MultiReader(bytes.NewReader(head), source), N: maxAdviceBytes}
	decoder := json.NewDecoder(limited)
	var advice job.Advice
	err = decoder.Decode(&advice)
	if err == nil && decoder.More() {
		err = errors.New("more follows the advice")
	}
	if limited.N == 0 {
		return nil, fmt.Errorf("%s holds more than %d GiB, the limit"+fix, path, maxAdviceBytes>>30)
	}
	if err != nil {
		offset, line := decoder.InputOffset(), 0
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			offset = syntax.Offset
		} else if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			offset = mistyped.Offset
		} else if errors.Is(err, io.ErrUnexpectedEOF) {
			offset = maxAdviceBytes - limited.N
		}
		if offset <= int64(len(head)) {
			line = 1 + bytes.Count(head[:offset], []byte("\n"))
		}
		return nil, textfile.Errorf(path, line, "%v"+fix, err)
	}
	if len(advice.Files) == 0 {
		return nil, fmt.Errorf("%s lists no files"+fix, path)
	}
	advice.Ranks = max(advice.Ranks, len(advice.Files))
	return &advice, nil
}
