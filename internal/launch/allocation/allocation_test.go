package allocation

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/testenv"
)

// environment reads words or lines of the form NAME=value.
func environment(text string) func(string) string {
	variables := map[string]string{}
	for _, word := range strings.Fields(text) {
		name, value, _ := strings.Cut(word, "=")
		variables[name] = value
	}
	return func(name string) string { return variables[name] }
}

func describe(a Allocation, err error) string {
	if err != nil {
		return err.Error()
	}
	return strings.TrimSpace(fmt.Sprint(a.ID, " ", hostlist.Compress(a.Nodes), " ", a.Tasks, map[bool]string{true: " cyclic"}[a.Cyclic]))
}

func write(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestFind(t *testing.T) {
	flux := write(t, "flux", "#!/bin/sh\n[ \"$*\" = 'hostlist local' ] && echo 'f[1-2]'\n")
	t.Setenv("PATH", filepath.Dir(flux))
	const slurm = "SLURM_JOB_ID=42 SLURM_JOB_NODELIST=n[1-3] "
	for variables, want := range map[string]string{
		slurm + "SLURM_TASKS_PER_NODE=2(x2),1":                                         "42:r0 n[1-3] [2 2 1]",
		slurm + "SLURM_JOB_CPUS_PER_NODE=4(x3) SLURM_RESTART_COUNT=2":                  "42:r2 n[1-3] [4 4 4]",
		slurm + "SLURM_TASKS_PER_NODE=2(x2)":                                           "counts for 2 nodes and the job has 3",
		slurm + "SLURM_TASKS_PER_NODE=2(x999999999)":                                   "counts for 999999999 nodes",
		slurm + "SLURM_TASKS_PER_NODE=2(x":                                             "is no count",
		slurm + "FLUX_URI=local:// FLUX_ENCLOSING_ID=ƒ2x":                              "f2x f[1-2] [1 1]",
		"PBS_JOBID=7[1].pbs PBS_NODEFILE=" + write(t, "f", "a.site\na.site\nb.site\n"): "7_1_.pbs a,b [2 1]",
		"BATCH_PARTITION_ID=9 PBS_NODEFILE=" + write(t, "f", "12\n7\n12\n7\n"):         "9 nid[00012,00007] [2 2] cyclic",
		"": "found no allocation",
	} {
		if got := describe(Source{Getenv: environment(variables)}.Find(t.Context())); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", variables, got, want)
		}
	}
}

func TestHostfiles(t *testing.T) {
	for text, want := range map[string]string{
		"a\na\nb\n":                              "a,b [2 1]",
		"\ufeff# mine\r\na*2 # two\r\n\r\nb\r\n": "a,b [2 1]",
		"a:2,b":                                  "a,b [2 1]",
		"a slots=2 max_slots=4\nb slots=1":       "a,b [2 1]",
		"n[1,3]*2":                               "n[1,3] [2 2]",
		"a\nb*two":                               `hosts:2: "two" is no number`,
		"a\n\nn[1-":                              "hosts:3: host list",
		"n[1-999999]*99":                         "more than 10000000 ranks",
		"# none":                                 "names no node",
	} {
		if got := describe(readHostfile(write(t, "hosts", text))); !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestLaunched(t *testing.T) {
	for line, want := range map[string]string{
		"srun ./app -n 1":                           "n[1-4] [4 4 4 4]",
		"./script -n 1":                             "n[1-4] [4 4 4 4]",
		"srun -l -n6 ./app":                         "n[1-4] [2 2 1 1]",
		"srun --label -c 2 --mpi pmi2 -n 2 ./app":   "n[1-2] [1 1]",
		"srun -N2 --ntasks=6 -m cyclic:block ./app": "n[1-2] [3 3] cyclic",
		"srun --ntasks-per-node 3 -w n[3-4] ./app":  "n[3-4] [3 3]",
		"srun -N 5 ./app":                           "asks for 5 nodes",
		"/bin/mpiexec.hydra -np 5 -ppn 2 ./app":     "n[1-3] [2 2 1]",
		"aprun -n 3 -N 1 -L 9,4-5 ./app":            "nid[00009,00004-00005] [1 1 1]",
		"flux run -N 1 -n 8 ./app":                  "n1 [8]",
	} {
		whole, _ := fromList("n[1-4]", "4(x4)")
		if got := describe(whole.Launched(ReadLaunch(strings.Fields(line)))); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}
}

func TestTasksPerNode(t *testing.T) {
	if got := (Allocation{Tasks: []int{2, 2, 1, 2}}).TasksPerNode(); got != "2(x2),1,2" {
		t.Errorf("TasksPerNode() = %s, want 2(x2),1,2", got)
	}
}

func TestRecordedEnvironments(t *testing.T) {
	for name, tt := range map[string]struct {
		read func(func(string) string) (Allocation, error)
		want string
	}{
		"PrologSlurmctld":    {SlurmJob, "1:r0 nid[00001-00002,00004] [4 1 1]"},
		"TaskProlog":         {SlurmStep, "1:r0 nid[00001-00002,00004] [4 1 1]"},
		"TaskProlog-batch":   {SlurmJob, "2:r0 nid[00001-00002,00004] [1 1 1]"},
		"TaskProlog-substep": {SlurmStep, "2:r0 nid00002 [1] cyclic"},
	} {
		text, err := os.ReadFile(testenv.Shared(t, "samples", "slurm", name+".env"))
		if err != nil {
			t.Fatal(err)
		}
		if got := describe(tt.read(environment(string(text)))); got != tt.want {
			t.Errorf("%s: got %s, want %s", name, got, tt.want)
		}
	}
}
