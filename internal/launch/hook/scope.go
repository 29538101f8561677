package hook

import (
	"errors"
	"slices"
	"strings"
)

// Scope is the jobs that the hooks serve without being asked. It is a flag's value.
type Scope struct{ terms []string }

// Set reads a list such as "partition:gpu,user:ada", or "all" or "none".
func (s *Scope) Set(text string) error {
	for _, term := range strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' || r == '\t' }) {
		kind, name, _ := strings.Cut(term, ":")
		if term != "all" && term != "none" && (name == "" || kind != "partition" && kind != "user") {
			return errors.New("write all, none, or a list such as partition:gpu,partition:debug,user:1000")
		}
		s.terms = append(s.terms, term)
	}
	return nil
}

func (s *Scope) String() string { return strings.Join(s.terms, ",") }

// Type names the value in help.
func (s *Scope) Type() string { return "jobs" }

// covers reports whether any term matches the job whose variables these are.
func (s *Scope) covers(getenv func(string) string) bool {
	own := []string{"all", "partition:" + getenv("SLURM_JOB_PARTITION"), "user:" + getenv("SLURM_JOB_USER"), "user:" + getenv("SLURM_JOB_UID")}
	return slices.ContainsFunc(s.terms, func(term string) bool { return slices.Contains(own, term) })
}
