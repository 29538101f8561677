package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"ostler.example/ostler/integration/internal/rig"
	"ostler.example/ostler/internal/lustre/layout/layouttest"
	"ostler.example/ostler/internal/testenv"
)

// hookedNode runs the shipped hooks for every job, with the variables that Slurm gives a one-node batch job.
type hookedNode struct {
	testing.TB
	controller  *controllerProcess
	hooks       string
	lustre      layouttest.Lustre
	environment []string
	// cpu is the time that the hooks have used.
	cpu time.Duration
}

func newHookedNode(b *testing.B) *hookedNode {
	testenv.Tool(b, "cc")
	n := &hookedNode{TB: b, controller: startController(b, "--site", example(b, "small/site.yaml")), hooks: filepath.Join(b.TempDir(), "hooks")}
	var err error
	n.lustre, err = layouttest.New(b.TempDir(), "scratch")
	mustDo(b, err)
	mustDo(b, os.CopyFS(n.hooks, os.DirFS(filepath.Join(testenv.Root(b), "deploy", "slurm"))))
	built(b, "cmd/ostler-hook", "standin") // The scripts find it beside ostler.
	mustDo(b, os.WriteFile(n.hooks+"/slurm.env", []byte("limit=70; ostler="+built(b, "cmd/ostler", "standin")), 0o644))
	n.environment = append(rig.Environment(), "OSTLER_CONTROLLER="+n.controller.Address, "OSTLER_INSECURE=true", "OSTLER_EVERY_JOB=all", "OSTLER_DEADLINE=1m",
		"OSTLER_NODE_DIR="+b.TempDir(), layouttest.Variable+"="+n.lustre.Dir, fmt.Sprint("SLURM_JOB_UID=", os.Geteuid()), fmt.Sprint("SLURM_TASK_PID=", os.Getpid()),
		"SLURM_JOB_NAME=tiny", "SLURM_JOB_NODELIST=nid000", "SLURM_JOB_CPUS_PER_NODE=1", "SLURMD_NODENAME=nid000", "SLURM_NODEID=0", "SLURM_PROCID=0", "SLURM_GTIDS=0")
	return n
}

// call returns the variables that it was given, and those that the hook exports.
func (n *hookedNode) call(hook string, variables ...string) []string {
	command := exec.Command(filepath.Join(n.hooks, hook))
	command.Dir, command.Env = n.lustre.Path(), slices.Concat(n.environment, variables)
	output, err := command.Output()
	mustDo(n, err)
	n.cpu += command.ProcessState.UserTime() + command.ProcessState.SystemTime()
	for line := range strings.Lines(string(output)) {
		variables = append(variables, strings.TrimSpace(strings.TrimPrefix(line, "export ")))
	}
	return variables
}

// begin runs the three hooks that come before a job's first task, and returns the task's variables.
func (n *hookedNode) begin(number int, more ...string) []string {
	script := n.call("task-prolog", n.call("prolog", append(more, fmt.Sprint("SLURM_JOB_ID=", number))...)...)
	task := n.call("task-prolog", append(script, "SLURM_STEP_ID=0", "SLURM_STEP_NODELIST=nid000", "SLURM_STEP_TASKS_PER_NODE=1", "SLURM_STEP_NUM_TASKS=1")...)
	if !strings.Contains(strings.Join(task, " "), "LD_PRELOAD=") {
		n.Fatalf("job %d got no library: %q", number, task)
	}
	return task
}

func (n *hookedNode) end(task []string) {
	n.call("task-epilog", task...)
	n.call("epilog", task...)
}

// cpuOf returns the seconds that a process has run.
func cpuOf(t testing.TB, pid int) (seconds float64) {
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	mustDo(t, err)
	for _, path := range threads {
		var nanoseconds float64
		text, _ := os.ReadFile(path) // A thread may have ended.
		_, _ = fmt.Sscan(string(text), &nanoseconds)
		seconds += nanoseconds / 1e9
	}
	return seconds
}

// BenchmarkEveryJob runs jobs that do no I/O, one after another. The leader's share of a core is scaled to 1,000 a minute.
func BenchmarkEveryJob(b *testing.B) {
	n := newHookedNode(b)
	n.end(n.begin(1)) // It builds the library, which a package would have brought.
	leader := func() float64 { return cpuOf(b, n.controller.PID()) }
	before, started := leader(), time.Now()
	time.Sleep(5 * time.Second)
	idle := (leader() - before) / time.Since(started).Seconds()

	var waits, cpus []time.Duration
	before, started = leader(), time.Now()
	for b.Loop() {
		n.cpu = 0
		begun := time.Now()
		task := n.begin(2 + len(waits))
		waits, cpus = append(waits, time.Since(begun)), append(cpus, n.cpu)
		n.end(task)
	}
	perJob := (leader() - before - idle*time.Since(started).Seconds()) / float64(len(waits))
	b.ReportMetric(perJob*1000/60, "leader-cores")
	for name, times := range map[string][]time.Duration{"start": waits, "start-cpu": cpus} {
		slices.Sort(times)
		b.ReportMetric(times[len(times)/2].Seconds()*1000, name+"-p50-ms")
		b.ReportMetric(times[len(times)*99/100].Seconds()*1000, name+"-p99-ms")
	}
}

// BenchmarkFollower measures the process that stays on each node of a planned step. A round is its usual 30 s.
func BenchmarkFollower(b *testing.B) {
	n := newHookedNode(b)
	task := n.begin(1, "OSTLER_IO=on")
	defer n.end(task)
	follower := exec.CommandContext(b.Context(), built(b, "cmd/ostler-hook", "standin"), "hook", "follow")
	follower.Dir, follower.Env = n.lustre.Path(), slices.Concat(n.environment, task, []string{"GOMAXPROCS=1"})
	mustDo(b, follower.Start())
	b.Cleanup(func() { _ = follower.Wait() }) // The end of the context has killed it.
	time.Sleep(3 * time.Second)
	before := cpuOf(b, follower.Process.Pid)
	for b.Loop() {
		time.Sleep(30 * time.Second)
	}
	b.ReportMetric((cpuOf(b, follower.Process.Pid)-before)*1000/b.Elapsed().Minutes(), "cpu-ms/minute")
	process, err := procfs.NewProc(follower.Process.Pid)
	mustDo(b, err)
	memory, err := process.NewStatus()
	mustDo(b, err)
	b.ReportMetric(float64(memory.RssAnon)/(1<<20), "own-MiB")
	b.ReportMetric(float64(memory.RssFile)/(1<<20), "shared-MiB")
}
