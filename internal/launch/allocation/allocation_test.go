package allocation

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/job"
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
		"a.hsn.example.org:2\nme@b.ib cpu=3":     "a,b [2 3]",
		"a.rack1\nlocalhost\n10.0.0.1":           "a.rack1,here,10.0.0.1 [1 1 1]",
		"a:2,b":                                  "a,b [2 1]",
		"a slots=2 max_slots=4\nb slots=1":       "a,b [2 1]",
		"n[1,3]*2":                               "n[1,3] [2 2]",
		"a\nb*two":                               `hosts:2: "two" is no number`,
		"a\n\nn[1-":                              "hosts:3: host list",
		"n[1-999999]*99":                         "more than 10000000 ranks",
		"# none":                                 "names no node",
	} {
		if got := describe(Source{Getenv: environment("SLURM_JOB_NODELIST=a.rack1 SLURMD_NODENAME=here")}.fromHostfile(write(t, "hosts", text))); !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestRenumber(t *testing.T) {
	a, _ := fromRanks(strings.Fields("a a b a c b"))
	advice := &job.Advice{}
	for i, node := range a.Nodes {
		for range a.Tasks[i] {
			advice.Files = append(advice.Files, job.File{Rank: len(advice.Files), Node: node, OSTs: []int{len(advice.Files)}})
		}
	}
	a.Renumber(advice)
	var got []string
	for _, file := range advice.Files {
		got = append(got, fmt.Sprint(file.Rank, file.Node, file.OSTs))
	}
	if want := "0a[0] 1a[1] 2b[3] 3a[2] 4c[5] 5b[4]"; strings.Join(got, " ") != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestInheritedVariablesAreNotThisJobs(t *testing.T) {
	const step = "SLURM_JOB_ID=42 SLURM_STEP_ID=3 SLURM_STEP_NODELIST=n[1-2] SLURM_STEP_TASKS_PER_NODE=2,1 SLURM_STEP_NUM_TASKS=3 SLURM_PROCID=0 "
	for variables, want := range map[string]string{
		step + "SLURMD_NODENAME=n1 SLURM_GTIDS=0,1":                                                "42:r0 step true, each task true",
		step + "SLURMD_NODENAME=n1 SLURM_GTIDS=0,1 SLURM_PTY_PORT=1":                               "42:r0 step true, each task false",
		step + "SLURMD_NODENAME=n1 SLURM_GTIDS=0":                                                  "42:r0 step false, each task false",
		step + "SLURMD_NODENAME=n7 SLURM_GTIDS=0":                                                  "42:r0 step false, each task false",
		step + "SLURM_STEP_ID=4294967290":                                                          "42:r0 step false",
		"SLURM_JOB_ID=42 SLURM_RESTART_COUNT=2 SLURM_OSTLER_RUN=41:r2":                             "42:r0",
		"SLURM_JOB_ID=42 SLURM_RESTART_COUNT=1 SLURM_OSTLER_RUN=41:r2":                             "42:r1",
		"SLURM_JOB_ID=42 SLURM_RESTART_COUNT=2 SLURM_OSTLER_RUN=42:r0":                             "42:r0",
		"SLURM_JOB_ID=43 SLURM_HET_JOB_ID=42 SLURM_JOB_RESTART_COUNT=1":                            "42:r1",
		"SLURM_JOB_ID=50 SLURM_HET_SIZE=1 SLURM_JOB_ID_HET_GROUP_0=42":                             "50:r0",
		"SLURM_JOB_ID=43 SLURM_HET_SIZE=2 SLURM_JOB_ID_HET_GROUP_0=42 SLURM_JOB_ID_HET_GROUP_1=43": "42:r0",
	} {
		env := environment(variables)
		if got := fmt.Sprintf("%s step %v, each task %v", SlurmID(env), InStep(env), OncePerTask(env)); !strings.HasPrefix(got, want) {
			t.Errorf("%s: got %s, want %s", variables, got, want)
		}
	}
	t.Setenv("PATH", filepath.Dir(write(t, "squeue", "#!/bin/sh\necho '0   '\n")))
	if got := CheckedSlurmID(t.Context(), environment("SLURM_JOB_ID=42 SLURM_RESTART_COUNT=2")); got != "42:r0" {
		t.Errorf("where Slurm counts no restart, got %s", got)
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
