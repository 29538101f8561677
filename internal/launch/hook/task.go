package hook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"ostler.example/ostler/internal/launch/allocation"
	"ostler.example/ostler/internal/launch/export"
	"ostler.example/ostler/internal/launch/precreate"
	"ostler.example/ostler/internal/launch/remote"
	"ostler.example/ostler/internal/launch/request"
)

// TaskProlog preloads the library into a task and exports its advice. The first of a step's tasks on
// a node asks the controller and writes the node's plan; the others wait for it and read its result.
func (h Hook) TaskProlog(ctx context.Context) (Output, error) {
	if err := h.checkUser(); err != nil {
		return Output{}, err
	}
	text, known := h.request()
	switch {
	case h.inScript():
		return h.script(ctx, text, known), nil
	case known && text == "":
		return Output{}, nil
	}
	state, err := h.lockState(os.O_CREATE)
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
		output = h.startNode(ctx, text, state)
		if err := state.save(); err != nil {
			return Output{}, err
		}
	}
	rank, _ := strconv.Atoi(h.Getenv("SLURM_PROCID"))
	output.Exports = exports(slices.Concat(state.Variables, state.RankVariables[rank]))
	return output, nil
}

// inScript tells a batch script or salloc's shell from a task of srun. A script may have inherited the variables
// of a step like its own, but never the word of its own job that its steps inherit from it.
func (h Hook) inScript() bool {
	return !allocation.InStep(h.Getenv) || h.batch() && h.Getenv("SLURM_GTIDS") == "0" && !allocation.Settled(h.Getenv)
}

func (h Hook) batch() bool { return h.Getenv("ENVIRONMENT") == "BATCH" }

// script is the TaskProlog of a batch script, which is no rank. It hands the run's id and its request down to the job's steps.
func (h Hook) script(ctx context.Context, text string, known bool) Output {
	id, handed := allocation.SlurmID(h.Getenv), text
	if known && text == "" {
		handed = export.HooksIdle
	}
	if !known || h.Getenv("SLURM_RESTART_COUNT") != "" {
		// If the controller fails, each step asks again.
		if booked, comment, err := h.comment(ctx); err == nil {
			id = booked
			if !known {
				text, handed = comment, cmp.Or(comment, export.HooksIdle)
			}
		}
	}
	if handed == "" && !h.batch() {
		return Output{}
	}
	variables := []export.Variable{{Name: export.HookJob, Value: id}, {Name: export.HookRequest, Value: handed}}
	if text != "" && text != unasked && text != export.HooksOff {
		h.rememberRoot(id, text)
	}
	return Output{Exports: exports(variables)}
}

// rememberRoot lets the script's TaskEpilog clear up after "ostler prepare". If it fails, that is left to "ostler clean".
func (h Hook) rememberRoot(id, text string) {
	a, err := h.readHere(text, allocation.SlurmJob)
	if err != nil {
		return
	}
	if state, err := h.lockState(os.O_CREATE); err == nil {
		state.Job, state.Root = id, a.templates.Root()
		_ = state.save()
		state.close()
	}
}

// comment returns the id of this run, and the request that PrologSlurmctld booked with it, or else what the site's setting implies.
// That hook alone knows the count of restarts for certain, so each count that may be true is tried.
func (h Hook) comment(ctx context.Context) (id, text string, err error) {
	controller, err := h.connect()
	if err != nil {
		return "", "", err
	}
	controller.Once = true
	ids := []string{allocation.SlurmID(h.Getenv)}
	if count := h.Getenv("SLURM_RESTART_COUNT"); count != "" && !allocation.Settled(h.Getenv) {
		number := allocation.SlurmNumber(h.Getenv)
		ids = append(ids, slices.DeleteFunc([]string{number + ":r" + count, number + ":r0"}, func(id string) bool { return id == ids[0] })...)
	}
	for _, id := range ids {
		var current remote.Current
		current, err = controller.Current(ctx, id, h.Getenv("SLURMD_NODENAME"))
		if status.Code(err) != codes.NotFound {
			return id, cmp.Or(current.Notes[request.NoteText], h.implied()), err
		}
	}
	return ids[0], h.implied(), nil
}

// implied is the request of a job that makes none.
func (h Hook) implied() string {
	if h.EveryJob.covers(h.Getenv) {
		return unasked
	}
	return ""
}

// TaskEpilog, in a step's last task on a node, reports the layouts that the node's files got, and removes its plan.
// After a batch script it removes the files that "ostler prepare" made and the job never wrote.
func (h Hook) TaskEpilog(ctx context.Context) (Output, error) {
	if h.checkUser() != nil {
		return Output{}, nil
	}
	state, err := h.lockState(0)
	if err != nil {
		return Output{}, nil // TaskProlog had nothing to do, or has said why
	}
	defer state.close()
	state.Ended++
	if state.Ended < state.Tasks {
		return Output{}, state.save()
	}
	var failures []error
	if state.Root != "" {
		_, err := precreate.Sweep{Ended: state.Job}.Run(ctx, state.Root)
		failures = append(failures, err)
	} else if state.Job != "" {
		failures = append(failures, h.endNode(ctx, state))
	}
	if err := errors.Join(append(failures, state.remove())...); err != nil && !errors.Is(err, os.ErrNotExist) {
		return Output{Message: "could not finish: " + remote.Reason(err)}, nil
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
	if allocation.Settled(h.Getenv) {
		inherited = h.Getenv(export.HookRequest)
	}
	text = cmp.Or(strings.TrimSpace(h.Getenv(Variable)), inherited)
	if inherited == export.HooksOff || text == export.HooksOff || text == export.HooksIdle {
		return "", true
	}
	return text, text != ""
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
		if strings.ContainsFunc(v.Value, unicode.IsControl) || len(v.Name)+len(v.Value) >= 4000 {
			if v.Name == export.HookRequest {
				fmt.Fprintf(&text, "export %s=\n", v.Name) // or the submitting job's would pass for this one's
			}
			continue
		}
		fmt.Fprintf(&text, "export %s=%s\n", v.Name, v.Value)
	}
	return text.String()
}
