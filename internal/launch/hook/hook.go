// Package hook is the work of Slurm's prologs and epilogs. Slurm fails a job, or drains a node, whose hook
// fails, and by default waits for ever; so a hook here has a deadline, and its errors are only words.
package hook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/allocation"
	"ostler.example/ostler/internal/launch/names"
	"ostler.example/ostler/internal/launch/remote"
	"ostler.example/ostler/internal/launch/request"
	"ostler.example/ostler/internal/transport"
	"ostler.example/ostler/internal/wire"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// Variable is where a job may give its request instead of in its comment.
const Variable = "OSTLER_IO"

// Hook is one call of a hook.
type Hook struct {
	Getenv func(string) string
	Client transport.Client
	// StateDir is a directory on this node in which each user gets a folder.
	StateDir string
	Deadline time.Duration
	// Quiet keeps notices off the task's output.
	Quiet bool
}

// Work is one of a Hook's methods. It returns what Slurm is to read.
type Work func(Hook, context.Context) (Output, error)

// Output is the result of a hook.
type Output struct {
	Exports string
	// Message is for whoever reads the hook's standard error, which Slurm does not show to the user.
	Message string
	// Notice is for the user of a job that opted in. Slurm puts it on the task's standard output.
	Notice string
}

// Run does the work within the deadline. It writes the whole of its exports to stdout or nothing,
// and at most one line to stderr. It may leave the work running, so the process should then exit.
func (h Hook) Run(work Work, stdout, stderr io.Writer) {
	type result struct {
		Output
		err error
	}
	// The calls end early enough for their errors to be told.
	ctx, cancel := context.WithTimeout(context.Background(), h.Deadline*9/10)
	defer cancel()
	done := make(chan result, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				done <- result{err: fmt.Errorf("%v", cause)}
			}
		}()
		output, err := work(h, ctx)
		done <- result{output, err}
	}()
	var r result
	select {
	case r = <-done:
	case <-time.After(h.Deadline):
		r.err = fmt.Errorf("the hook's deadline of %v has passed", h.Deadline)
	}
	if r.err != nil {
		r.Output = Output{Message: withoutAdvice(r.err)}
	}
	if r.Message != "" {
		fmt.Fprint(stderr, line(r.Message))
	}
	if r.Notice != "" && !h.Quiet {
		r.Exports += "print " + line(r.Notice)
	}
	fmt.Fprint(stdout, r.Exports)
}

// line keeps text within one of the lines that Slurm reads, since any other could be taken for an export.
func line(text string) string {
	return fmt.Sprintf("ostler: %.900s\n", strings.Join(strings.Fields(text), " "))
}

func withoutAdvice(err error) string { return "going on without advice: " + remote.Reason(err) }

// connect leaves its connection to the end of the process.
func (h Hook) connect() (*remote.Controller, error) {
	conn, err := h.Client.Dial()
	if err != nil {
		return nil, err
	}
	return remote.New(conn), nil
}

// Prolog registers a job whose comment holds a request. It is for PrologSlurmctld,
// and treats the user's paths as text: it never looks one up.
func (h Hook) Prolog(ctx context.Context) (Output, error) {
	text, found := request.InComment(h.Getenv("SLURM_JOB_COMMENT"))
	if !found {
		return Output{}, nil
	}
	owner, err := strconv.ParseUint(h.Getenv("SLURM_JOB_UID"), 10, 32)
	if err != nil {
		return Output{}, errors.New("SLURM_JOB_UID is no number; this hook is for PrologSlurmctld")
	}
	nodes, err := allocation.SlurmJob(h.Getenv)
	if err != nil {
		return Output{}, err
	}
	_, _, spec, err := read(text, "/", nodes)
	if err != nil {
		// Nobody reads this hook's errors. A token booking carries the request to the hook that the user hears.
		spec = job.Spec{Nodes: nodes.Nodes[0], BytesPerRank: 1}
		text = cmp.Or(text[:min(len(text), request.MaxLength+1)], "files=")
	}
	controller, err := h.connect()
	if err != nil {
		return Output{}, err
	}
	_, err = controller.Advise(ctx, &pb.AdviseRequest{
		JobId: nodes.ID, OwnerUid: new(uint32(owner)), Spec: wire.SpecToProto(spec), SummaryOnly: true,
		Notes: map[string]string{request.NoteText: strings.ToValidUTF8(text, "\n")},
	})
	return Output{}, err
}

// Epilog releases a job and whatever was run inside it. It is for EpilogSlurmctld, which cannot see
// whether a variable opted the job in, and so calls for every job.
func (h Hook) Epilog(ctx context.Context) (Output, error) {
	if h.Getenv("SLURM_JOB_ID") == "" {
		return Output{}, errors.New("SLURM_JOB_ID is not set; this hook is for EpilogSlurmctld")
	}
	controller, err := h.connect()
	if err != nil {
		return Output{}, err
	}
	// When it requeues a job, Slurm may count the restart before this hook runs. So all runs
	// of the job are released; the next one cannot start until the hook has ended.
	return Output{}, controller.Release(ctx, h.Getenv("SLURM_JOB_ID"), true)
}

// read parses a request without touching the file system.
func read(text, dir string, nodes allocation.Allocation) (r request.Request, template names.Template, spec job.Spec, err error) {
	if r, err = request.Parse(text); err != nil {
		return r, template, spec, err
	}
	if template, err = names.Parse(cmp.Or(r.Files...), dir); err != nil {
		return r, template, spec, err
	}
	spec, err = r.Spec(names.Set{template}, nodes)
	return r, template, spec, err
}
