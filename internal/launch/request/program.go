package request

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// maxProgram is the length, in runes, that keeps a name and a step's number within what the controller takes.
const maxProgram = 28

var (
	digits = regexp.MustCompile(`[0-9]{2,}|[0-9]$`)
	script = regexp.MustCompile(`\.(py|sh|R|jl|pl)$`)
	// starters run another program, which is the one that does the I/O.
	starters = []string{"srun", "mpirun", "mpiexec", "mpiexec.hydra", "aprun", "flux", "torchrun", "env", "time", "timeout", "nice", "numactl", "taskset"}
)

// ProgramName makes a name under which reruns meet. It keeps no directory, and no number that may count the runs.
func ProgramName(text string) string {
	name := []rune(digits.ReplaceAllString(strings.ToValidUTF8(text[strings.LastIndexByte(text, '/')+1:], ""), "#"))
	name = slices.DeleteFunc(name, func(r rune) bool { return !unicode.IsPrint(r) })
	return string(name[:min(len(name), maxProgram)])
}

// Program names what a command line runs: its first program that is no launcher, or the script that this is given.
func Program(command []string) string {
	for i, word := range command {
		if slices.Contains(starters, filepath.Base(word)) || strings.HasPrefix(word, "-") {
			continue
		}
		if _, err := exec.LookPath(word); err != nil && !script.MatchString(word) {
			continue
		}
		if at := slices.IndexFunc(command[i+1:], script.MatchString); at >= 0 {
			return ProgramName(command[i+1+at])
		}
		return ProgramName(word)
	}
	return ""
}
