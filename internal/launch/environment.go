package launch

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/allocation"
	"ostler.example/ostler/internal/launch/export"
)

func (r *Run) set(name, value string) {
	if value != "" {
		r.variables = append(r.variables, export.Variable{Name: name, Value: value})
	}
}

// exportAdvice lets the command, and any "ostler prepare" or "ostler watch" inside it, find the advice.
func (r *Run) exportAdvice() {
	var shared *job.File
	if len(r.advice.Files) == 1 {
		shared = &r.advice.Files[0]
	}
	r.variables = append(r.variables, export.Variables(r.advice, shared)...)
	r.set("OSTLER_CONTROLLER", strings.Join(r.Client.Controllers, ","))
	r.set("OSTLER_INSECURE", strconv.FormatBool(r.Client.Insecure))
	r.set("OSTLER_MUNGE_SOCKET", r.Client.MungeSocket)
	for name, path := range map[string]string{"CA": r.Client.TLS.CA, "CERT": r.Client.TLS.Cert, "KEY": r.Client.TLS.Key} {
		if absolute, err := filepath.Abs(path); path != "" && err == nil {
			r.set("OSTLER_TLS_"+name, absolute)
		}
	}
	// Hints make MPI-IO set a layout of its own, without the OSTs and the pool, so they only stand in for the library.
	if r.spec.Pattern != job.SharedFile || r.advice.Abstain || r.published != nil || r.folder == "" {
		return
	}
	// The ranks run on the chosen writers only, so the hints need not name them.
	advice := *r.advice
	advice.Writers = ""
	// Rank 0 may be on any node, so its hints lie where all nodes see them.
	for _, v := range export.MPIVariables(&advice, r.templates[0], filepath.Join(string(r.folder), "hints"), r.Source.Getenv) {
		r.set(v.Name, v.Value)
	}
}

// placeRanks makes the launcher start the ranks on the chosen writers. Without advice it takes
// the first nodes, so that the size of a job never depends on the controller.
func (r *Run) placeRanks() {
	if r.allocation.ID != "" {
		r.set(export.HookJob, r.allocation.ID)
		r.set(export.HookRequest, export.HooksOff)
	}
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
	perNode := slices.Max(r.allocation.Tasks)
	if count*perNode > job.MaxRanks {
		return
	}
	ranks := export.Repeat(writers, perNode, r.allocation.Cyclic)
	spelt := make([]string, len(ranks))
	for i, node := range ranks {
		spelt[i] = cmp.Or(r.allocation.Spelling[node], node)
	}
	hostfile, err := r.writeTemporary(export.Hostfile(spelt))
	if err != nil {
		r.say("could not move the ranks: %v", err)
		return
	}
	r.set("OSTLER_ADVICE_HOSTFILE", hostfile)
	switch env := r.Source.Getenv; {
	case filepath.Base(r.Command[0]) == "aprun":
		r.placeAprun(ranks, perNode)
	case env("SLURM_JOB_ID") != "" && env("FLUX_URI") == "":
		r.set("SLURM_HOSTFILE", hostfile)
		r.set("SLURM_DISTRIBUTION", "arbitrary")
		for name, value := range map[string]int{"NTASKS": len(ranks), "NPROCS": len(ranks), "NNODES": count, "JOB_NUM_NODES": count, "NTASKS_PER_NODE": perNode} {
			r.set("SLURM_"+name, strconv.Itoa(value))
		}
	case env("PBS_NODEFILE") != "":
		r.set("PBS_NODEFILE", hostfile)
	default:
		r.say("the chosen writers are listed in the file $OSTLER_ADVICE_HOSTFILE; the command must start its ranks there")
	}
}

// placeAprun also says how many ranks a node gets, since aprun would otherwise fill the first nodes' cores.
func (r *Run) placeAprun(ranks []string, perNode int) {
	list, err := export.NodeList(ranks)
	if err != nil {
		r.say("could not move the ranks: %v", err)
		return
	}
	launch := allocation.ReadLaunch(r.Command)
	if launch.Hosts != "" {
		r.say("could not move the ranks: aprun has its own -L; name those nodes in --nodes instead")
		return
	}
	if launch.RanksPerNode == 0 && launch.Ranks >= perNode && launch.Ranks <= len(ranks) {
		r.Command = slices.Insert(r.Command, 1, "-N", strconv.Itoa(perNode))
	}
	r.Command = slices.Insert(r.Command, 1, "-L", list)
}

func (r *Run) writeTemporary(text string) (string, error) {
	file, err := os.CreateTemp("", "ostler-hosts-")
	if err != nil {
		return "", err
	}
	defer file.Close()
	r.undo = append(r.undo, func() { _ = os.Remove(file.Name()) }) // the command may have removed it
	_, err = file.WriteString(text)
	return file.Name(), err
}
