package hook

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"unicode"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"ostler.example/ostler/internal/launch/allocation"
	"ostler.example/ostler/internal/launch/export"
	"ostler.example/ostler/internal/launch/names"
	"ostler.example/ostler/internal/launch/precreate"
	"ostler.example/ostler/internal/launch/request"
	"ostler.example/ostler/internal/lustre/layout"
)

// TaskProlog creates a rank's file and exports its advice. The first of a step's tasks on
// a node asks the controller and makes all of their files; the others wait for it and read its result.
func (h Hook) TaskProlog(ctx context.Context) (Output, error) {
	if err := h.checkUser(); err != nil {
		return Output{}, err
	}
	text, known := h.request()
	switch {
	case known && text == "":
		return Output{}, nil
	case !h.inStep():
		return h.script(ctx, text)
	}
	state, err := h.lockState()
	if err != nil {
		return Output{}, err
	}
	defer state.close()
	var output Output
	if state.fresh {
		// Saved before the call, so that even if this task is killed the others make none.
		state.Tasks = len(h.localRanks())
		if err := state.save(); err != nil {
			return Output{}, err
		}
		output = h.prepareNode(ctx, text, state)
		if h.Getenv(toldVariable) == h.told(text) {
			output.Notice = "" // the script may be reading the step's output, as in $(srun hostname)
		}
		if err := state.save(); err != nil {
			return Output{}, err
		}
	}
	rank, _ := strconv.Atoi(h.Getenv("SLURM_PROCID"))
	output.Exports = exports(state.Variables[rank])
	return output, nil
}

// script is the TaskProlog of a batch script, which is no rank. It hands the comment's
// request down to the job's steps, and clears away what the user's earlier jobs left.
func (h Hook) script(ctx context.Context, text string) (Output, error) {
	id := allocation.SlurmID(h.Getenv)
	controller, err := h.connect()
	if err != nil && text == "" {
		return Output{}, nil // a job that may never have opted in hears nothing of ostler
	} else if err != nil {
		return Output{}, err
	}
	var output Output
	if text == "" {
		controller.Once = true
		current, err := controller.Current(ctx, id, h.Getenv("SLURMD_NODENAME"))
		if err != nil && status.Code(err) != codes.NotFound {
			return Output{}, nil
		}
		text = current.Notes[request.NoteText]
		output.Exports = exports([]export.Variable{{Name: export.HookJob, Value: id}, {Name: export.HookRequest, Value: cmp.Or(text, export.HooksIdle)}})
	}
	if text != "" {
		output.Notice = h.announce(text)
		output.Exports += exports([]export.Variable{{Name: toldVariable, Value: h.told(text)}})
	}
	if root, found := rootOf(text); found {
		// What cannot be cleared, here or at the script's end, is left for the next job or for ostler clean.
		if state, err := h.lockState(); err == nil {
			state.Root = root
			_ = state.save()
			state.close()
		}
		_, _ = precreate.Sweep{Running: controller.Running, OnlyEnded: true}.Run(ctx, root)
	}
	return output, nil
}

// toldVariable names the run and the request that the job's log has had its line about.
const toldVariable = "OSTLER_HOOK_TOLD"

func (h Hook) told(text string) string {
	return fmt.Sprintf("%s:%.8x", allocation.SlurmID(h.Getenv), sha256.Sum256([]byte(text)))
}

// announce returns the one line about a request for a batch job's log.
func (h Hook) announce(text string) string {
	dir, lost := os.Getwd()
	nodes, err := allocation.SlurmJob(h.Getenv)
	if err = cmp.Or(err, lost); err != nil {
		return withoutAdvice(err)
	}
	_, template, _, err := read(text, dir, nodes)
	if err != nil {
		return withoutAdvice(err)
	}
	if _, err := layout.Filesystem(template.Root()); err != nil {
		return fmt.Sprintf("no advice for steps that start in %s: %v", dir, err)
	}
	return fmt.Sprintf("steps may find %s made already, which fails an exclusive create (O_EXCL, mkdir); ostler jobs shows how many are as planned", template)
}

// rootOf returns the directory of a request's files.
func rootOf(text string) (root string, found bool) {
	r, invalid := request.Parse(text)
	dir, err := os.Getwd()
	if invalid != nil || err != nil {
		return "", false
	}
	template, err := names.Parse(cmp.Or(r.Files...), dir)
	if err != nil {
		return "", false
	}
	return template.Root(), true
}

// TaskEpilog, in a step's last task on a node, removes the files that were never written, and reports their layouts.
// After a batch script it does the same for files from "ostler prepare", and from steps that were killed.
func (h Hook) TaskEpilog(ctx context.Context) (Output, error) {
	if text, known := h.request(); known && text == "" || h.checkUser() != nil {
		return Output{}, nil
	}
	state, err := h.lockState()
	if err != nil {
		return Output{}, nil // TaskProlog has said why
	}
	defer state.close()
	if state.Ended++; state.Ended < state.Tasks {
		return Output{}, state.save()
	}
	failures := []error{state.remove()}
	if state.Manifest != "" {
		manifest, err := precreate.OpenManifest(state.Manifest)
		if err == nil {
			_, err = manifest.ClearFiles(ctx)
		}
		failures = append(failures, err)
	}
	if state.Root != "" {
		others := func(_ context.Context, job string) (bool, error) { return job != allocation.SlurmID(h.Getenv), nil }
		_, err := precreate.Sweep{Running: others}.Run(ctx, state.Root)
		failures = append(failures, err)
	}
	_ = h.report(ctx, state) // the job has nothing to gain from it
	if err := errors.Join(failures...); err != nil && !errors.Is(err, os.ErrNotExist) {
		return Output{Message: fmt.Sprintf("unwritten files may remain (%v); run ostler clean", err)}, nil
	}
	return Output{}, nil
}

// checkUser keeps a task's hook that is wired to one of root's slots away from the user's paths.
func (h Hook) checkUser() error {
	slot := h.Getenv("SLURM_SCRIPT_CONTEXT")
	if h.Getenv("SLURM_JOB_UID") != strconv.Itoa(os.Geteuid()) || slot != "" && !strings.HasSuffix(slot, "_task") {
		return errors.New("this hook runs only as the job's user, from TaskProlog or TaskEpilog")
	}
	return nil
}

// request returns the job's request, if the environment settles it. An empty one then means that there is nothing to do.
func (h Hook) request() (text string, known bool) {
	var inherited string
	if h.Getenv(export.HookJob) == allocation.SlurmID(h.Getenv) {
		inherited = h.Getenv(export.HookRequest)
	}
	text = cmp.Or(strings.TrimSpace(h.Getenv(Variable)), inherited)
	if inherited == export.HooksOff || text == export.HooksOff || text == export.HooksIdle {
		return "", true
	}
	return text, text != ""
}

// inStep tells a task of srun from a batch script or salloc's shell, whose step numbers are at the top of the range.
func (h Hook) inStep() bool {
	step, err := strconv.ParseUint(h.Getenv("SLURM_STEP_ID"), 10, 32)
	return err == nil && step < 0xFFFFFFF0 && h.Getenv("SLURM_STEP_NODELIST") != ""
}

// localRanks returns the ranks of the step that run on this node, in whatever way srun dealt them.
func (h Hook) localRanks() (ranks []int) {
	for text := range strings.SplitSeq(cmp.Or(h.Getenv("SLURM_GTIDS"), h.Getenv("SLURM_PROCID")), ",") {
		if rank, err := strconv.ParseUint(text, 10, 31); err == nil {
			ranks = append(ranks, int(rank))
		}
	}
	return ranks
}

// exports writes the lines that Slurm reads from TaskProlog. It takes a value as it stands, up to the end of
// the line, so one with a line break could forge another; and it reads at most 4,095 bytes of a line.
func exports(variables []export.Variable) string {
	var text strings.Builder
	for _, v := range variables {
		if !strings.ContainsFunc(v.Value, unicode.IsControl) && len(v.Name)+len(v.Value) < 4000 {
			fmt.Fprintf(&text, "export %s=%s\n", v.Name, v.Value)
		}
	}
	return text.String()
}
