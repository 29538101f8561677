// Package hook is the work of Slurm's prologs and epilogs. Slurm fails a job, or drains a node, whose hook
// fails, and by default waits for ever; so a hook here has a deadline, and its errors are only words.
package hook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/allocation"
	"ostler.example/ostler/internal/launch/export"
	"ostler.example/ostler/internal/launch/library"
	"ostler.example/ostler/internal/launch/names"
	"ostler.example/ostler/internal/launch/remote"
	"ostler.example/ostler/internal/launch/request"
	"ostler.example/ostler/internal/transport"
	"ostler.example/ostler/internal/wire"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const (
	// Variable is where a job may give its request instead of in its comment.
	Variable = "OSTLER_IO"
	// anyFile is the request that opts in and says nothing more.
	anyFile = "on"
	// unasked stands for the request of a job that made none, and that the site's setting covers.
	unasked = "every-job"
)

// Hook is one call of a hook.
type Hook struct {
	Getenv  func(string) string
	Client  transport.Client
	Library library.Settings
	// EveryJob is the jobs that are served even if they make no request.
	EveryJob Scope
	// StateDir is a directory on this node in which each user gets a folder.
	StateDir string
	Deadline time.Duration
	// Quiet leaves out problemVariable.
	Quiet bool
	// Follower is the command that calls Follow, and FollowEvery how often that asks for new advice; 0 is never.
	Follower    []string
	FollowEvery time.Duration
}

// Work is one of a Hook's methods. It returns what Slurm is to read.
type Work func(Hook, context.Context) (Output, error)

// Output is the result of a hook. Slurm's only way from a hook to the user is "print", which writes to
// the task's standard output, where a script may be reading it as data. So the hooks never use it.
type Output struct {
	Exports string
	// Message is for whoever reads the hook's standard error, which Slurm does not show to the user.
	Message string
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
		fmt.Fprintln(stderr, "ostler:", line(r.Message))
	}
	fmt.Fprint(stdout, r.Exports)
}

// line keeps text within one of the lines that Slurm reads, since any other could be taken for an export.
func line(text string) string {
	words := strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
	return fmt.Sprintf("%.400s", strings.Join(words, " "))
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
// and treats the user's paths as text: it never looks one up. The components of a heterogeneous job share one booking.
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
	text = cmp.Or(text, anyFile)
	asked, problem := read(text, "/", nodes)
	if problem != nil || text == export.HooksOff {
		asked.spec = token(nodes.Nodes[0])
	}
	controller, err := h.connect()
	if err != nil {
		return Output{}, err
	}
	_, err = controller.Advise(ctx, &pb.AdviseRequest{
		JobId: nodes.ID, OwnerUid: new(uint32(owner)), Spec: wire.SpecToProto(asked.spec), SummaryOnly: true,
		Notes: notes(text, problem),
	})
	return Output{}, err
}

// token is booked where there is nothing to plan, so that "ostler jobs" can show the user why.
func token(node string) job.Spec { return job.Spec{Nodes: node, BytesPerRank: 1} }

// notes returns a booking's notes for a request and a problem, either of which may be missing.
func notes(text string, problem error) map[string]string {
	notes := map[string]string{}
	if text != "" {
		notes[request.NoteText] = strings.ToValidUTF8(text[:min(len(text), request.MaxLength+1)], "\n")
	}
	if problem != nil {
		notes[request.NoteProblem] = line(strings.ToValidUTF8(remote.Reason(problem), "?"))
	}
	return notes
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

// asked is a request as it applies to some nodes and a directory.
type asked struct {
	request.Request
	templates names.Set
	spec      job.Spec
}

// read parses a request without touching the file system.
func read(text, dir string, nodes allocation.Allocation) (a asked, err error) {
	if text == anyFile || text == unasked || text == export.HooksOff {
		text = ""
	}
	a.Request, err = request.Parse(text)
	if err != nil {
		return a, err
	}
	a.templates, err = a.Templates(dir)
	if err != nil {
		return a, err
	}
	a.spec, err = a.Spec(a.templates, nodes)
	return a, err
}

// readHere also looks at the files' directory, as the task sees it, for its file system and its default layout.
func (h Hook) readHere(text string, find func(func(string) string) (allocation.Allocation, error)) (asked, error) {
	dir, lost := os.Getwd()
	nodes, err := find(h.Getenv)
	err = cmp.Or(err, lost)
	if err != nil {
		return asked{}, err
	}
	a, err := read(text, dir, nodes)
	if err != nil {
		return a, err
	}
	return a, library.Describe(&a.spec, a.templates)
}
