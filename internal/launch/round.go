package launch

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/allocation"
	"ostler.example/ostler/internal/launch/library"
	"ostler.example/ostler/internal/launch/tally"
)

// Round is a command that is ready to start, for a caller that plans and times it by itself. Nothing is booked.
type Round struct {
	Command, Environment []string
	run                  *Run
}

// Locate finds the nodes for NewRound. Outside an allocation, a command that names no hosts runs on this one.
func (r *Run) Locate(ctx context.Context) error {
	launcher := allocation.ReadLaunch(r.Command).Launcher
	if launcher == allocation.Srun && r.Source.Getenv("SLURM_JOB_ID") == "" {
		return errors.New("outside an allocation, the wait for nodes would be timed too; put salloc and its options in front of ostler")
	}
	err := r.locate(ctx)
	if !errors.Is(err, allocation.ErrNoAllocation) {
		return err
	}
	host, err := os.Hostname()
	if err != nil {
		return err
	}
	r.Source.Nodes, _, _ = strings.Cut(host, ".")
	return r.locate(ctx)
}

// Describe returns what to ask the planner, for files that the templates name from the directory dir.
func (r *Run) Describe(dir string) (spec job.Spec, err error) {
	r.templates, err = r.Request.Templates(dir)
	if err != nil {
		return spec, err
	}
	r.spec, err = r.Request.Spec(r.templates, r.allocation.Allocation)
	if err != nil {
		return spec, err
	}
	err = library.Describe(&r.spec, r.templates)
	return r.spec, err
}

// Warnings lists what in the command would defeat the layouts that were described.
func (r *Run) Warnings() []string { return warnings(r.Command, r.templates, r.spec.Pattern) }

// NewRound readies a command for what was last described. With an advice, the command gets its layouts as under
// Execute. Without one it gets none, not even from a site's hooks. The caller closes the round.
func (r *Run) NewRound(ctx context.Context, command []string, advice *job.Advice) (*Round, error) {
	run := *r
	run.Command, run.advice = command, advice
	round := &Round{run: &run}
	if advice != nil {
		run.allocation.Renumber(advice)
		if err := run.preload(ctx); err != nil {
			round.Close()
			return nil, err
		}
	}
	run.placeRanks()
	// A hook may have given the library a plan for the whole batch script.
	round.Environment = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "OSTLER_PRELOAD_PLAN=") })
	for _, v := range run.variables {
		round.Environment = append(round.Environment, v.Name+"="+v.Value)
	}
	round.Command = run.Command
	return round, nil
}

// Tally says what layouts the files got. It is nil for a round without advice.
func (r *Round) Tally(ctx context.Context) (*tally.Report, error) {
	if r.run.published == nil {
		return nil, nil
	}
	return r.run.folder.Tally(ctx)
}

// Close removes the round's plan.
func (r *Round) Close() {
	if r.run.folder != "" {
		_ = r.run.folder.Remove() // What stays is removed by a later run.
	}
}
