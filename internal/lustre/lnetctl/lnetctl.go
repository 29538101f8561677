// Package lnetctl reads and changes a node's LNet routes and selection rules through the lnetctl
// tool of Lustre 2.12 to 2.17.
//
// Every call runs one command, and checks its arguments first: the tool takes a missing gateway for
// all gateways, a negative index for all rules, and a range for each of its members. A call that
// succeeds may still have changed nothing, so callers read back.
package lnetctl

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"iter"
	"slices"
	"strings"

	"ostler.example/ostler/internal/lustre"
)

// Tool is a node's lnetctl.
type Tool struct {
	Runner lustre.Runner
}

// Error is a command that ran and failed.
type Error struct {
	Command string
	Exit    int
	// Reason is the tool's own description. Its errno and exit status differ between versions.
	Reason string
}

func (e *Error) Error() string {
	return fmt.Sprintf("%s: %s", e.Command, cmp.Or(e.Reason, fmt.Sprint("exit status ", e.Exit)))
}

// Is matches fs.ErrPermission where the tool was not run as root.
func (e *Error) Is(target error) bool {
	return target == fs.ErrPermission && containsAny(e.Reason, "Permission denied", "Operation not permitted")
}

// run also returns the output of a command that failed.
func (t Tool) run(ctx context.Context, args ...string) (lustre.Output, error) {
	output, err := t.Runner.Run(ctx, "lnetctl", args...)
	if err != nil {
		return output, err
	}
	return output, failure(args, output)
}

// failure returns an *Error, or nil if the command succeeded.
func failure(args []string, output lustre.Output) error {
	// Complaints go to either stream, and some come with exit status 0.
	reason, complained := complaint(output.Stderr, output.Stdout)
	if output.Exit == 0 && !complained {
		return nil
	}
	if reason == "" {
		line, _, _ := bytes.Cut(bytes.TrimSpace(append(bytes.Clone(output.Stderr), output.Stdout...)), []byte("\n"))
		reason = string(line)
	}
	return &Error{"lnetctl " + strings.Join(args, " "), output.Exit, excerpt(reason)}
}

// complaint finds the description that follows an errno other than 0.
func complaint(streams ...[]byte) (reason string, found bool) {
	for _, stream := range streams {
		if !bytes.Contains(stream, []byte("errno:")) {
			continue
		}
		for key, value := range fields(stream) {
			if key == "errno" {
				found = found || value != "0"
			} else if key == "descr" && found {
				return value, true
			}
		}
	}
	return "", found
}

// fields yields the key and value of each line, whatever its indent. A YAML parser will not do:
// the tool leaves values such as "failed: No such file" and "[1-4]@gni" unquoted.
func fields(text []byte) iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		for line := range strings.Lines(string(text)) {
			for line != "" && (line[0] == ' ' || line[0] == '-') {
				line = line[1:]
			}
			line = strings.TrimSpace(line)
			if line == "" || line == "..." {
				continue
			}
			key, value, _ := strings.Cut(line, ":")
			value = strings.TrimPrefix(strings.TrimSpace(value), "! ")
			if value != "" && (value[0] == '"' || value[0] == '\'') {
				value = strings.Trim(value, `"'\`)
			}
			if !yield(key, value) {
				return
			}
		}
	}
}

// record holds the values of one entry of a listing, in the order of the keys that were asked for.
type record [5]string

// records splits a listing into entries, each of which starts with the first of the keys.
// Output that is neither empty nor such a listing is an error, never an empty list.
func records(text []byte, title string, keys ...string) ([]record, error) {
	entries := make([]record, 0, bytes.Count(text, []byte(keys[0]+":")))
	titled := false
	for key, value := range fields(text) {
		switch at := slices.Index(keys, key); {
		case !titled && key == title:
			titled = true
		case titled && at == 0:
			entries = append(entries, record{value})
		case len(entries) == 0:
			return nil, fmt.Errorf("lnetctl %s show printed %q, which is not a listing", title, excerpt(key))
		case at > 0:
			entries[len(entries)-1][at] = value
		}
	}
	return entries, nil
}

func excerpt(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), 200)], "?")
}

func containsAny(text string, phrases ...string) bool {
	for _, phrase := range phrases {
		if strings.Contains(text, phrase) {
			return true
		}
	}
	return false
}
