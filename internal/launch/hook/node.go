package hook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/allocation"
	"ostler.example/ostler/internal/launch/export"
	"ostler.example/ostler/internal/launch/names"
	"ostler.example/ostler/internal/launch/precreate"
	"ostler.example/ostler/internal/launch/request"
	"ostler.example/ostler/internal/lustre/layout"
	"ostler.example/ostler/internal/wire"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// errSilent ends the work for a job that is not known to have opted in.
var errSilent = errors.New("no request")

// outage is a failure on the controller's side. The job's output stays as it would be without ostler.
type outage struct{ error }

func (o outage) Unwrap() error { return o.error }

// share is one node's part of a step.
type share struct {
	advice   *job.Advice
	template names.Template
	dump     int
	// perNode says that the node's ranks write one file, and sharedFiles how many files all ranks share.
	perNode     bool
	sharedFiles int
}

// prepareNode fills in the state, and returns a line for the user. To spare the job's log,
// only the step's first node speaks, and those on which an OST refused.
func (h Hook) prepareNode(ctx context.Context, text string, state *state) Output {
	first := h.Getenv("SLURM_NODEID") == "0"
	s, err := h.fetch(ctx, text)
	var message string
	if err == nil {
		message, err = h.create(ctx, s, state)
	}
	switch {
	case errors.Is(err, errSilent):
	case errors.As(err, new(outage)):
		return Output{Message: withoutAdvice(errors.Unwrap(err))}
	case err != nil && first:
		return Output{Notice: withoutAdvice(err)}
	case state.Report != nil && len(state.Report.RefusedOSTs) > 0:
		// Other jobs should not be sent there until this step ends.
		if h.report(ctx, state) == nil {
			state.Report = nil
		}
		return Output{Notice: message}
	case first:
		return Output{Notice: message}
	}
	return Output{}
}

// fetch makes the node's one call. With the request at hand it books the step as it really is;
// otherwise it takes what PrologSlurmctld booked.
func (h Hook) fetch(ctx context.Context, text string) (s share, err error) {
	node := h.Getenv("SLURMD_NODENAME")
	step, err := allocation.SlurmStep(h.Getenv)
	if err == nil && node == "" {
		err = errors.New("SLURMD_NODENAME is not set")
	}
	controller, failure := h.connect()
	if failure != nil {
		failure = outage{failure}
	}
	if err = cmp.Or(err, failure); err == nil {
		controller.Once = true
	}
	if text == "" {
		if err != nil {
			return s, errSilent
		}
		current, err := controller.Current(ctx, step.ID, node)
		if s.advice, text = current.Advice, current.Notes[request.NoteText]; err != nil || text == "" {
			return s, errSilent
		}
	}
	dir, failure := os.Getwd()
	if err = cmp.Or(err, failure); err != nil {
		return s, err
	}
	r, template, spec, err := read(text, dir, step)
	if err != nil {
		return s, err
	}
	s.template, s.dump, s.perNode = template, r.Dump, r.PerNode(names.Set{template})
	if spec.Pattern == job.SharedFile {
		s.sharedFiles = max(spec.SharedFiles, 1)
	}
	mounted, err := layout.Filesystem(template.Root())
	if err == nil && s.advice == nil {
		spec.Filesystem = cmp.Or(spec.Filesystem, mounted)
		s.advice, err = controller.Advise(ctx, &pb.AdviseRequest{
			JobId: step.ID, Spec: wire.SpecToProto(spec), Node: node, Notes: map[string]string{request.NoteText: text, request.NoteFiles: template.String()},
		})
		if code := status.Code(err); err != nil && code != codes.InvalidArgument && code != codes.FailedPrecondition {
			err = outage{err}
		}
	}
	if err != nil {
		return s, err
	}
	return s, layout.CheckFilesystem(template.Root(), s.advice.Filesystem)
}

// target returns the file of the node's local-th rank, if it has one. A file's layout depends on its
// node alone, so its name can follow Slurm's ranks however these differ from the ones that were booked.
func (h Hook) target(s share, local, rank int) (precreate.Target, bool) {
	files := s.advice.Files
	if len(files) == 0 || s.advice.Pattern == job.SingleWriter && rank != 0 {
		return precreate.Target{}, false
	}
	file := files[local%len(files)]
	values := names.Values{Rank: rank, File: rank, Dump: s.dump, Node: h.Getenv("SLURMD_NODENAME")}
	switch {
	case s.sharedFiles > 0:
		values.File = min(rank*s.sharedFiles/max(s.advice.Ranks, 1), s.sharedFiles-1)
		values.Rank = job.FirstRank(values.File, s.sharedFiles, s.advice.Ranks)
		at := slices.IndexFunc(files, func(f job.File) bool { return f.Rank == values.Rank })
		if at < 0 {
			return precreate.Target{}, false
		}
		file = files[at]
		values.Node = file.Node
	case s.perNode:
		values.File, _ = strconv.Atoi(h.Getenv("SLURM_NODEID"))
	}
	return precreate.NewTarget(s.template, values, file, s.advice.Pool), true
}

func (h Hook) create(ctx context.Context, s share, state *state) (message string, err error) {
	if s.advice.Abstain {
		return "creating nothing: " + s.advice.Reason, nil
	}
	var hints []export.Variable
	if s.sharedFiles > 0 {
		hints = export.MPIVariables(s.advice, s.template, state.hintsPath(), h.Getenv)
	}
	variables := map[int][]export.Variable{}
	var targets []precreate.Target
	for local, rank := range h.localRanks() {
		target, found := h.target(s, local, rank)
		if !found {
			continue
		}
		variables[rank] = slices.Concat(export.Variables(s.advice, &target.File), hints, []export.Variable{{Name: "OSTLER_ADVICE_FILE", Value: target.Path}})
		if !slices.ContainsFunc(targets, func(t precreate.Target) bool { return t.Path == target.Path }) {
			targets = append(targets, target)
		}
	}
	if len(targets) == 0 {
		return "", nil
	}
	manifest, err := precreate.NewManifest(precreate.Header{Job: s.advice.JobID, Root: s.template.Root()})
	if err != nil {
		return "", err
	}
	defer manifest.Close()
	state.Manifest = manifest.File().Name()
	if err := state.save(); err != nil {
		return "", err
	}
	report, err := manifest.Prepare(ctx, targets, precreate.Options{})
	if err != nil {
		return "", err
	}
	state.Variables, state.Job, state.Version = variables, s.advice.JobID, s.advice.Version
	// Every node tries to create a shared file, since any may be first; only that of its first rank counts it.
	if s.sharedFiles == 0 || slices.ContainsFunc(targets, func(t precreate.Target) bool { return t.File.Node == h.Getenv("SLURMD_NODENAME") }) {
		state.Report = report
	}
	message = fmt.Sprintf("%s: %s", h.Getenv("SLURMD_NODENAME"), report)
	if !s.template.Directories() {
		message += "; a pre-created file fails an exclusive create (O_EXCL)"
	}
	return message, nil
}

func (h Hook) report(ctx context.Context, state *state) error {
	if state.Report == nil {
		return nil
	}
	controller, err := h.connect()
	if err != nil {
		return err
	}
	controller.Once = true
	return controller.Report(ctx, &job.Advice{JobID: state.Job, Version: state.Version}, h.Getenv("SLURMD_NODENAME"), state.Report)
}
