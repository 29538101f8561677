package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/allocation"
	"ostler.example/ostler/internal/launch/export"
)

// locate finds the job's nodes, and where the command will start its ranks.
func (r *Run) locate(ctx context.Context) error {
	env, named := r.Source.Getenv, r.Source.Nodes+r.Source.Hostfile != ""
	launch := allocation.ReadLaunch(r.Command)
	if allocation.OncePerTask(env) && !named && env("FLUX_URI") == "" && launch.Launcher != allocation.Srun && launch.Launcher != allocation.Mpiexec {
		return errors.New("ostler run was started once for each task; put it in front of srun")
	}
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	found, missing := r.Source.Find(ctx)
	if missing != nil && named {
		return missing
	}
	perNode := min(max(r.Request.RanksPerNode, 0), job.MaxRanks)
	if r.Request.Writers > 0 && missing == nil {
		choice, err := launch.Choose(found, r.Request.Writers, perNode, env)
		if err == nil {
			r.allocation = choice
			return nil
		}
		r.say("could not move the ranks: %v", err)
	}
	r.Request.Writers = 0
	// Without an allocation the command may still name its hosts.
	placed, err := launch.Place(found, env)
	switch {
	case missing != nil && (err != nil || len(placed.Nodes) == 0):
		return missing
	case err != nil:
		r.say("cannot tell where the ranks will run (%v); planning for the whole allocation, and each process takes its rank from its own environment", err)
	}
	if perNode > 0 {
		placed = placed.WithTasks(perNode)
	}
	r.allocation.Allocation = placed
	return nil
}

// placeRanks makes the launcher start the ranks on the chosen writers. Without advice it takes
// the first nodes, so that the size of a job never depends on the controller.
func (r *Run) placeRanks() {
	if r.allocation.ID != "" {
		r.set(export.HookJob, r.allocation.ID)
		r.set(export.HookRequest, export.HooksOff)
	}
	r.reachTasks()
	count := r.Request.Writers
	if count <= 0 || count > len(r.allocation.Nodes) {
		return
	}
	writers := r.allocation.Nodes[:count]
	if r.advice != nil {
		if chosen, err := hostlist.Expand(r.advice.Writers); err == nil && len(chosen) == count {
			writers = chosen
		}
	}
	if err := r.moveTo(writers); err != nil {
		r.say("could not move the ranks: %v", err)
	}
}

func (r *Run) moveTo(writers []string) error {
	dir, err := os.MkdirTemp("", "ostler-hosts-")
	if err != nil {
		return err
	}
	r.undo = append(r.undo, func() { _ = os.RemoveAll(dir) }) // it holds a few small files
	tasks := export.Repeat(writers, r.allocation.TasksPerNode, r.allocation.Cyclic)
	spelt := make([]string, len(tasks))
	for i, node := range tasks {
		spelt[i] = cmp.Or(r.allocation.Spelling[node], node)
	}
	hostfile := filepath.Join(dir, "hosts")
	if err := os.WriteFile(hostfile, []byte(export.Hostfile(spelt)), 0o600); err != nil {
		return err
	}
	r.set("OSTLER_ADVICE_HOSTFILE", hostfile)
	env, launch := r.Source.Getenv, allocation.ReadLaunch(r.Command)
	switch slurm := env("SLURM_JOB_ID") != "" && env("FLUX_URI") == ""; {
	case launch.Launcher == allocation.Aprun:
		return r.moveAprun(launch, tasks)
	case slurm && (launch.Launcher == allocation.Srun || launch.Launcher == ""):
		return r.moveSrun(launch, writers, dir)
	case !slurm && env("PBS_NODEFILE") != "":
		r.set("PBS_NODEFILE", hostfile)
	case launch.Launcher == allocation.Mpiexec:
		r.Command = launch.With("--hostfile", hostfile)
	default:
		r.say("the chosen writers are listed in the file $OSTLER_ADVICE_HOSTFILE; the command must start its ranks there")
	}
	return nil
}

// moveAprun also says how many ranks a node gets, since aprun would otherwise fill the first nodes' cores.
func (r *Run) moveAprun(launch allocation.Launch, tasks []string) error {
	list, err := export.NodeList(tasks)
	if err != nil {
		return err
	}
	options := []string{"-L", list}
	text, _ := launch.Option("n")
	ranks, _ := strconv.Atoi(text) // aprun judges its own options
	if _, given := launch.Option("N"); !given && ranks >= r.allocation.TasksPerNode && ranks <= len(tasks) {
		options = append(options, "-N", strconv.Itoa(r.allocation.TasksPerNode))
	}
	r.Command = launch.With(options...)
	return nil
}

// moveSrun has srun exclude the job's other nodes. SLURM_HOSTFILE would be simpler, but with it Slurm 25.05 refuses -N.
// Only counts that the job already has are scaled down, since a new one may clash with an option such as --ntasks-per-gpu.
func (r *Run) moveSrun(launch allocation.Launch, writers []string, dir string) error {
	env := r.Source.Getenv
	whole, err := allocation.SlurmJob(env)
	if err != nil {
		return err
	}
	chosen := slices.Sorted(slices.Values(writers))
	others := slices.DeleteFunc(whole.Nodes, func(node string) bool { _, found := slices.BinarySearch(chosen, node); return found })
	excluded := filepath.Join(dir, "excluded")
	if err := os.WriteFile(excluded, []byte(export.Hostfile(others)), 0o600); err != nil {
		return err
	}
	switch {
	case env("SLURM_HOSTFILE") != "":
		r.set("SLURM_HOSTFILE", filepath.Join(dir, "hosts"))
	case len(others) == 0:
	case launch.Launcher == allocation.Srun:
		r.Command = OnWriters(r.Command, len(writers), excluded)
	default:
		if err := r.interceptSrun(dir, len(writers), excluded); err != nil {
			return err
		}
	}
	counts := map[string]int{"NNODES": len(writers), "JOB_NUM_NODES": len(writers)}
	if env("SLURM_NTASKS") != "" || r.Request.RanksPerNode > 0 {
		counts["NTASKS"] = len(writers) * r.allocation.TasksPerNode
		counts["NPROCS"] = counts["NTASKS"]
	}
	if env("SLURM_NTASKS_PER_NODE") != "" {
		counts["NTASKS_PER_NODE"] = r.allocation.TasksPerNode
	}
	for name, count := range counts {
		r.set("SLURM_"+name, strconv.Itoa(count))
	}
	return nil
}

// OnWriters returns a command line of srun that keeps off the nodes in a file. One that cannot run on the writers stays as it is.
func OnWriters(command []string, writers int, excluded string) []string {
	launch := allocation.ReadLaunch(command)
	if launch.Launcher != allocation.Srun || launch.Movable(writers) != nil {
		return command
	}
	return launch.With("--exclude=" + excluded)
}

// interceptSrun puts an srun that calls OnWriters first on a script's PATH, since no variable stands for --exclude.
func (r *Run) interceptSrun(dir string, writers int, excluded string) error {
	srun, err := exec.LookPath("srun")
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	script := fmt.Sprintf("#!/bin/sh\nexec %s hook srun %d %s %s \"$@\"\n", export.Quote(self), writers, export.Quote(excluded), export.Quote(srun))
	if err := os.WriteFile(filepath.Join(dir, "srun"), []byte(script), 0o700); err != nil {
		return err
	}
	// PATH goes to the other nodes, where anyone could make a directory of this name. Nobody else can use this process's descriptor.
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	r.undo = append(r.undo, func() { folder.Close() })
	r.set("PATH", fmt.Sprintf("/proc/%d/fd/%d:%s", os.Getpid(), folder.Fd(), os.Getenv("PATH")))
	return nil
}
