package export

import (
	"os"
	"slices"
	"strings"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/allocation"
	"ostler.example/ostler/internal/launch/names"
)

// A job's steps inherit these variables, and their hooks read them instead of asking the controller.
// With names like Slurm's own they pass srun --export=NONE.
const (
	// HookJob names the run that HookRequest is about, since a job that this one submits inherits both.
	HookJob = allocation.RunVariable
	// HookRequest holds the request in the job's comment, HooksIdle or HooksOff.
	HookRequest = "SLURM_OSTLER_REQUEST"
	// HooksIdle says that the job's comment holds no request.
	HooksIdle = "none"
	// HooksOff says that "ostler run" looks after the step.
	HooksOff = "off"
)

// siteHints is the file that ROMIO reads when ROMIO_HINTS is unset.
const siteHints = "/etc/romio-hints"

// MPIVariables hands an advice's hints to MPI-IO, writing ROMIO's to path. The user's own hints stay in force.
func MPIVariables(advice *job.Advice, template names.Template, path string, getenv func(string) string) (variables []Variable) {
	hints := NewHints(advice)
	// The advised file is made beforehand, so a start would reach only the program's other files. It would
	// pile them up on one OST, or name one that their file system does not have.
	hints.values = slices.DeleteFunc(hints.values, func(v Variable) bool { return strings.HasSuffix(v.Name, "start_iodevice") })
	site, _ := os.ReadFile(siteHints) // most sites have none
	if getenv("ROMIO_HINTS") == "" && os.WriteFile(path, []byte(hints.ROMIO(string(site))), 0o600) == nil {
		variables = append(variables, Variable{"ROMIO_HINTS", path})
	}
	if cray := hints.Cray(template.Glob()); getenv("MPICH_MPIIO_HINTS") == "" && cray != "" {
		variables = append(variables, Variable{"MPICH_MPIIO_HINTS", cray})
	}
	return variables
}
