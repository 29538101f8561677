// Package export writes an advice in the forms that other tools take.
package export

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/precreate"
	"ostler.example/ostler/internal/lustre/layout"
)

// Quote makes text one word of a POSIX shell. Whatever could drive a terminal is spelt in octal.
func Quote(text string) string {
	var word strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == '\'':
			word.WriteString(`'\''`)
		case r != '\n' && unicode.IsControl(r), r == utf8.RuneError:
			word.WriteString(`'"$(printf '`)
			for _, b := range []byte(text[:size]) {
				fmt.Fprintf(&word, `\%03o`, b)
			}
			word.WriteString(`')"'`)
		default:
			word.WriteRune(r)
		}
		text = text[size:]
	}
	return "'" + word.String() + "'"
}

const scriptHead = `#!/bin/sh
# Creates a job's files with their advised layouts. It leaves alone whatever exists,
# and a file whose OSTs are refused gets the default layout.
check() {
	dir=$1
	until [ -d "$dir" ]; do dir=$(dirname "$dir"); done
	# An index beyond the last OST can crash the MDS.
	if ! lfs osts "$dir" | grep -q "^$2:"; then
		printf '%s is not on a Lustre that has OST %s; creating nothing\n' "$1" "$2" >&2
		exit 0
	fi
	# What the directory's default has must also be in the advice: a pool, data on the MDT, mirrors or self-extension.
	for word in $(lfs getstripe -d "$dir" | grep -Eo 'pool: *[^ ]+|pattern: *mdt|mirror_count: *[2-9]|extension' | tr -d ' \t'); do
		case " $3 " in *" $word "*) continue ;; esac
		printf 'the default layout of %s has %s, which the advice would lose; creating nothing\n' "$dir" "$word" >&2
		exit 0
	done
}
place() {
	kind=$1 path=$2
	shift 2
	if [ -e "$path" ] || [ -L "$path" ]; then
		printf 'exists already: %s\n' "$path" >&2
		return
	fi
	if [ "$kind" = directory ]; then dir=$path; else dir=${path%/*}/; fi
	{ [ -d "$dir" ] || mkdir -p "$dir"; } && lfs setstripe "$@" "$path" ||
		printf 'left to Lustre: %s\n' "$path" >&2
}
{ {
`

// scriptTail keeps the odd bytes of a name in an error from the terminal.
const scriptTail = `} 2>&1 >&3 | LC_ALL=C tr -c '[:print:]\n' '?' >&2; } 3>&1
`

// Script returns a shell script that makes the targets, which lie below root, with lfs setstripe.
func Script(root string, targets []precreate.Target) string {
	var script strings.Builder
	var highest int
	kept := map[string]bool{}
	for _, target := range targets {
		for _, extent := range target.Layout {
			highest = slices.Max(append([]int{highest, extent.Start}, extent.OSTs...))
			kept["pool:"+extent.Pool] = true
			if extent.OnMDT {
				kept["pattern:mdt"] = true
			}
		}
	}
	script.WriteString(scriptHead)
	fmt.Fprintf(&script, "check %s %d %s\n", Quote(root), highest, Quote(strings.Join(slices.Sorted(maps.Keys(kept)), " ")))
	for _, target := range targets {
		kind := "file"
		if target.Directory {
			kind = "directory"
		}
		fmt.Fprintf(&script, "place %s %s %s\n", kind, Quote(target.Path), Setstripe(target.Layout))
	}
	return script.String() + scriptTail
}

// Setstripe returns the options of lfs setstripe for a layout, quoted for a shell.
func Setstripe(l layout.Layout) string {
	var words []string
	add := func(option string, value any) { words = append(words, option, fmt.Sprint(value)) }
	for _, extent := range l {
		if len(l) > 1 {
			add("-E", extent.End)
		}
		if extent.OnMDT {
			add("-L", "mdt")
			continue
		}
		if extent.Size > 0 {
			add("-S", fmt.Sprintf("%dK", extent.Size>>10))
		}
		if len(extent.OSTs) > 0 {
			add("-o", numbers(extent.OSTs))
		} else {
			add("-c", extent.Count)
			if extent.Start != layout.AnyOST {
				add("-i", extent.Start)
			}
		}
		if extent.Pool != "" {
			add("-p", Quote(extent.Pool))
		}
	}
	return strings.Join(words, " ")
}

func numbers(list []int) string {
	texts := make([]string, len(list))
	for i, n := range list {
		texts[i] = strconv.Itoa(n)
	}
	return strings.Join(texts, ",")
}

// Variable is one variable of an environment.
type Variable struct{ Name, Value string }

// Variables describes an advice, and one of its files if file is not nil. None of the names that
// start with OSTLER_ADVICE_ is a flag's, so they do not steer an ostler command inside the job.
func Variables(advice *job.Advice, file *job.File) []Variable {
	variables := []Variable{
		{"OSTLER_ADVICE_VERSION", strconv.FormatUint(advice.Version, 10)},
		{"OSTLER_ADVICE_ABSTAIN", strconv.FormatBool(advice.Abstain)},
		{"OSTLER_ADVICE_BYTES_PER_SECOND", strconv.FormatFloat(advice.Predicted, 'f', 0, 64)},
	}
	if advice.JobID != "" {
		variables = append(variables, Variable{"OSTLER_JOB_ID", advice.JobID})
	}
	// Linux starts no program that has a variable over 128 KiB.
	if advice.Writers != "" && len(advice.Writers) < 100_000 {
		variables = append(variables, Variable{"OSTLER_ADVICE_WRITERS", advice.Writers})
	}
	if file != nil && !advice.Abstain {
		variables = append(variables,
			Variable{"OSTLER_ADVICE_OSTS", numbers(file.OSTs)},
			Variable{"OSTLER_ADVICE_STRIPE_COUNT", strconv.Itoa(len(file.OSTs))},
			Variable{"OSTLER_ADVICE_STRIPE_SIZE", strconv.FormatInt(file.StripeSize, 10)})
	}
	return variables
}

// Shell returns export commands for a POSIX shell.
func Shell(variables []Variable) string {
	var text strings.Builder
	for _, v := range variables {
		fmt.Fprintf(&text, "export %s=%s\n", v.Name, Quote(v.Value))
	}
	return text.String()
}
