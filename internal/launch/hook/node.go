package hook

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/allocation"
	"ostler.example/ostler/internal/launch/export"
	"ostler.example/ostler/internal/launch/library"
	"ostler.example/ostler/internal/launch/names"
	"ostler.example/ostler/internal/launch/remote"
	"ostler.example/ostler/internal/launch/request"
	"ostler.example/ostler/internal/wire"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const (
	// maxNotes is the controller's bound on a booking's notes, less room for their keys.
	maxNotes = 4000
	// problemVariable tells a task why the hooks could not help it.
	problemVariable = "OSTLER_HOOK_PROBLEM"
)

// startNode fills in the state for a step's tasks on this node.
func (h Hook) startNode(ctx context.Context, text string, state *state) Output {
	run := allocation.SlurmID(h.Getenv)
	if text == "" {
		var err error
		run, text, err = h.comment(ctx)
		if err != nil || text == "" || text == export.HooksOff {
			return Output{} // a job that may never have opted in sees nothing of ostler
		}
	}
	state.Request = text
	a, err := h.readHere(text, allocation.SlurmStep)
	if err != nil {
		return h.decline(ctx, run, err, state)
	}
	path, unloadable := h.findLibrary(ctx, state)
	if unloadable != nil && text == unasked {
		return h.explain(unloadable, state)
	}
	advice, err := h.book(ctx, run, a, unloadable, state)
	if code := status.Code(err); code == codes.InvalidArgument || code == codes.FailedPrecondition {
		return h.decline(ctx, run, err, state)
	} else if err != nil {
		// The controller's failure is not the user's to mend, and leaves the task as it would be without ostler.
		return Output{Message: withoutAdvice(err)}
	}
	plan := h.plan(a, advice)
	state.RankVariables = h.rankVariables(a, plan)
	if err := h.Library.Stopped(library.Root(a.templates, a.spec.Filesystem)); err != nil {
		return h.explain(err, state)
	}
	state.Folder, err = library.NewFolder(state.file.Name() + ".plan")
	if err != nil {
		state.Folder = ""
		return h.explain(err, state)
	}
	if unloadable != nil {
		// Hints make MPI-IO set a layout of its own, without the OSTs and the pool, so they only stand in for the library.
		if advice.Pattern == job.SharedFile && !advice.Abstain {
			state.Variables = export.MPIVariables(advice, a.templates[0], filepath.Join(string(state.Folder), "hints"), h.Getenv)
		}
		return h.explain(unloadable, state)
	}
	if err := state.Folder.Publish(h.Library, plan); err != nil {
		return h.explain(err, state)
	}
	state.Variables = h.Library.Variables(path, state.Folder, h.Getenv)
	if text == unasked && len(advice.Files) == 0 {
		return Output{} // No new advice will come, so the node is spared a follower.
	}
	if err := h.startFollower(); err != nil {
		return Output{Message: "new advice will not reach this node: " + err.Error()}
	}
	return Output{}
}

// findLibrary returns a library that this node has just been seen to load.
func (h Hook) findLibrary(ctx context.Context, state *state) (string, error) {
	if h.Getenv("SLURM_CONTAINER") != "" {
		return "", errors.New("the tasks start in a container, where the library is not preloaded")
	}
	return h.Library.Find(ctx, filepath.Dir(state.file.Name()))
}

// decline has the step's first node book a token with the reason, in place of any guess of PrologSlurmctld's.
func (h Hook) decline(ctx context.Context, run string, problem error, state *state) Output {
	output := h.explain(problem, state)
	if h.Getenv("SLURM_NODEID") != "0" || state.Request == unasked {
		return Output{}
	}
	_, _ = h.book(ctx, run, asked{spec: token(h.Getenv("SLURMD_NODENAME"))}, problem, state) // the variable says it too
	return output
}

func (h Hook) explain(problem error, state *state) Output {
	reason := line(remote.Reason(problem))
	if !h.Quiet && state.Request != unasked {
		state.Variables = append(state.Variables, export.Variable{Name: problemVariable, Value: reason})
	}
	return Output{Message: "going on without layouts: " + reason}
}

// book makes the node's call. Every node of a step asks the same, so the first books it and the others get that advice.
// A job's first step takes the place of PrologSlurmctld's guess. Later ones may run beside it, and have ids of their own.
func (h Hook) book(ctx context.Context, run string, a asked, problem error, state *state) (*job.Advice, error) {
	// Outside a batch job, later steps read the comment from the notes. One step's variable is not for them.
	comment := state.Request
	if strings.TrimSpace(h.Getenv(Variable)) != "" {
		comment = ""
	}
	ask := &pb.AdviseRequest{JobId: run, Spec: wire.SpecToProto(a.spec), Node: h.Getenv("SLURMD_NODENAME"), Notes: notes(comment, problem)}
	if len(a.templates) > 0 {
		ask.Program, ask.PatternUnknown, ask.OnlyIfLearned = h.program(), a.PatternUnknown(a.templates), state.Request == unasked
	}
	if ask.Node == "" {
		return nil, errors.New("SLURMD_NODENAME is not set")
	}
	if files := a.templates.String(); files != "" && len(files+comment+ask.Notes[request.NoteProblem]) <= maxNotes {
		ask.Notes[request.NoteFiles] = files
	}
	if step := h.Getenv("SLURM_STEP_ID"); step != "0" {
		ask.JobId += ":" + step
		if h.FollowEvery > 0 {
			// A slow node may book a short step again after its first node has released it.
			ask.Ttl = durationpb.New(max(minLifetime, 3*h.followInterval()))
		}
	}
	controller, err := h.connect()
	if err != nil {
		return nil, err
	}
	controller.Once = true
	advice, err := controller.Advise(ctx, ask)
	if err != nil {
		return nil, err
	}
	state.Job, state.Version, state.Release = ask.JobId, advice.Version, ask.JobId != run && h.Getenv("SLURM_NODEID") == "0"
	return advice, nil
}

// laterSteps is the step from which a job's steps are taken for the rounds of a loop, and share one name.
const laterSteps = 4

// program names the step for learning. Slurm does not tell a prolog the task's command, so this is the job's name and the step's place in it.
func (h Hook) program() string {
	name := request.ProgramName(h.Getenv("SLURM_JOB_NAME"))
	step, _ := strconv.Atoi(h.Getenv("SLURM_STEP_ID"))
	switch {
	case name == "" || step == 0:
		return name
	case step >= laterSteps:
		return name + " later steps"
	}
	return fmt.Sprintf("%s step %d", name, step)
}

// plan gives the node's files the ranks that really run here. A file's layout depends on
// its node alone, so they may differ in any way from the ranks that were booked.
func (h Hook) plan(a asked, advice *job.Advice) library.Plan {
	mine := *advice
	plan, ranks := a.Plan(a.templates, &mine), h.localRanks()
	switch {
	case len(advice.Files) == 0 || len(ranks) == 0 || advice.Pattern == job.SharedFile || advice.Pattern == job.SingleWriter:
	case a.PerNode(a.templates):
		number, _ := strconv.Atoi(h.Getenv("SLURM_NODEID"))
		mine.Files, plan.Numbers = []job.File{advice.Files[0]}, []int{number}
		mine.Files[0].Rank = ranks[0]
	default:
		mine.Files, plan.Numbers = make([]job.File, len(ranks)), ranks
		for local, rank := range ranks {
			mine.Files[local] = advice.Files[local%len(advice.Files)]
			mine.Files[local].Rank = rank
		}
	}
	return plan
}

// rankVariables describes to each of the node's ranks the advice, and the file that it writes.
func (h Hook) rankVariables(a asked, plan library.Plan) map[int][]export.Variable {
	variables, advice, template := map[int][]export.Variable{}, plan.Advice, a.templates[0]
	for _, rank := range h.localRanks() {
		// A file that ranks share bears the first of them.
		at := -1
		for i, file := range advice.Files {
			if file.Rank == rank || file.Rank < rank && advice.Pattern != job.SingleWriter && (at < 0 || file.Rank > advice.Files[at].Rank) {
				at = i
			}
		}
		if at < 0 || advice.Abstain {
			variables[rank] = export.Variables(advice, nil)
			continue
		}
		file := advice.Files[at]
		values := names.Values{Rank: file.Rank, File: at, Dump: a.Dump, Node: file.Node}
		if plan.Numbers != nil {
			values.File = plan.Numbers[at]
		}
		variables[rank] = export.Variables(advice, &file)
		if !template.Has(names.Wildcard) {
			variables[rank] = append(variables[rank], export.Variable{Name: "OSTLER_ADVICE_FILE", Value: template.Path(values)})
		}
	}
	return variables
}

// endNode tells the controller what the node's files got. A step's first node also releases its booking.
func (h Hook) endNode(ctx context.Context, state *state) error {
	controller, err := h.connect()
	if err != nil {
		return err
	}
	controller.Once = true
	err = h.report(ctx, controller, state)
	if state.Release {
		err = errors.Join(err, controller.Release(ctx, state.Job, false))
	}
	return err
}

func (h Hook) report(ctx context.Context, controller *remote.Controller, state *state) error {
	if state.Folder == "" {
		return nil
	}
	report, err := state.Folder.Tally(ctx)
	if err != nil {
		return fmt.Errorf("counting the layouts: %w", err)
	} else if report.Files == 0 && report.Written.Files == 0 {
		return nil
	}
	return controller.Report(ctx, &job.Advice{JobID: state.Job, Version: state.Version}, h.Getenv("SLURMD_NODENAME"), report)
}
