package launch

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"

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

// reachTasks gets the library past a launcher that would not pass on the environment.
func (r *Run) reachTasks() {
	var library string
	var names []string
	for _, v := range r.variables {
		if v.Name == "LD_PRELOAD" {
			library = v.Value[strings.LastIndexByte(v.Value, ':')+1:]
		} else if strings.HasPrefix(v.Name, "OSTLER_PRELOAD_") || v.Name == "ASAN_OPTIONS" {
			names = append(names, v.Name)
		}
	}
	if library == "" || strings.Contains(library, ",") {
		return
	}
	env, launch := r.Source.Getenv, allocation.ReadLaunch(r.Command)
	// A job of sbatch --export=NONE hands that option down to its steps in a variable.
	for _, name := range []string{"SLURM_EXPORT_ENV", "SRUN_EXPORT_ENV"} {
		r.set(name, exportedWith(env(name), library, names))
	}
	if list, _ := launch.Option("export"); list != "" {
		r.Command = launch.With("--export=" + exportedWith(list, library, names))
	}
	// Outside Slurm, Open MPI sends other nodes only the variables that it is told to. It refuses -x beside a list of them.
	_, listed := launch.Option("mca mca_base_env_list")
	if launch.InstalledOpenMPI() && env("SLURM_JOB_ID")+env("OMPI_MCA_mca_base_env_list") == "" && !listed {
		options := []string{"-x", "LD_PRELOAD"}
		for _, name := range names {
			options = append(options, "-x", name)
		}
		r.Command = launch.With(options...)
	}
}

// exportedWith adds the library and its variables to a value of srun's --export, and nothing else that it leaves out.
func exportedWith(list, library string, names []string) string {
	if list == "" || strings.EqualFold(list, "NIL") {
		return list
	}
	items := slices.DeleteFunc(strings.Split(list, ","), func(item string) bool { return strings.EqualFold(item, "NONE") })
	all := slices.ContainsFunc(items, func(item string) bool { return strings.EqualFold(item, "ALL") })
	if at := slices.IndexFunc(items, func(item string) bool { return strings.HasPrefix(item, "LD_PRELOAD=") }); at >= 0 {
		items[at] += ":" + library
	} else if !all && !slices.Contains(items, "LD_PRELOAD") {
		items = append(items, "LD_PRELOAD="+library)
	}
	if !all {
		items = slices.Concat(names, items) // the user's own values come last, and win
	}
	return strings.Join(items, ",")
}
