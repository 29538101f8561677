package hook

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ostler.example/ostler/internal/launch/remote/remotetest"
	"ostler.example/ostler/internal/lustre/layout"
	"ostler.example/ostler/internal/lustre/layout/layouttest"
	"ostler.example/ostler/internal/transport"
)

// cluster is job 42, with 25 tasks on each of four nodes, dealt in turn.
type cluster struct {
	*testing.T
	service *remotetest.Service
	lustre  layouttest.Lustre
	hook    Hook
	// noticed is set once a hook has printed to a task's output.
	noticed atomic.Bool
}

const nodes, tasks = 4, 100

func newCluster(t *testing.T) *cluster {
	c := &cluster{T: t, service: remotetest.Start(t), lustre: layouttest.Install(t)}
	c.hook = Hook{Client: c.service.Client, StateDir: t.TempDir(), Deadline: time.Minute}
	t.Chdir(c.lustre.Path())
	return c
}

// call runs a hook with these variables, of which later ones win.
func (c *cluster) call(work Work, variables ...string) (stdout, stderr string) {
	environment := map[string]string{"SLURM_JOB_ID": "42", "SLURM_JOB_UID": fmt.Sprint(os.Geteuid()), "SLURM_JOB_NODELIST": "n[0-3]", "SLURM_JOB_CPUS_PER_NODE": "32(x4)"}
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		environment[name] = value
	}
	h := c.hook
	h.Getenv = func(name string) string { return environment[name] }
	var out, messages strings.Builder
	h.Run(work, &out, &messages)
	exports, notice, _ := strings.Cut(out.String(), "print ")
	c.noticed.CompareAndSwap(false, notice != "")
	return exports, notice + messages.String()
}

// step runs a hook for all tasks at once, and returns each one's exports and all their messages.
func (c *cluster) step(work Work, variables ...string) (exports []string, messages string) {
	exports, said := make([]string, tasks), make([]string, tasks)
	var group sync.WaitGroup
	for rank := range tasks {
		var local []string
		for other := rank % nodes; other < tasks; other += nodes {
			local = append(local, fmt.Sprint(other))
		}
		group.Go(func() {
			exports[rank], said[rank] = c.call(work, slices.Concat([]string{
				"SLURM_STEP_ID=0", "SLURM_STEP_NODELIST=n[0-3]", "SLURM_STEP_TASKS_PER_NODE=25(x4)", "SLURM_GTIDS=" + strings.Join(local, ","),
				fmt.Sprint("SLURM_PROCID=", rank), fmt.Sprint("SLURM_NODEID=", rank%nodes), fmt.Sprint("SLURMD_NODENAME=n", rank%nodes),
			}, variables)...)
		})
	}
	group.Wait()
	return exports, strings.Join(said, "")
}

func (c *cluster) wantCalls(want map[string]int) {
	c.Helper()
	got := map[string]int{}
	for _, call := range c.service.Calls() {
		got[call]++
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		c.Errorf("the controller got %v, want %v", got, want)
	}
}

func (c *cluster) wantEntries(dir string, want int) {
	c.Helper()
	if entries, _ := os.ReadDir(dir); len(entries) != want {
		c.Errorf("%s holds %v, want %d entries", dir, entries, want)
	}
}

func inherited(exports string) []string {
	return strings.Split(strings.ReplaceAll(strings.TrimSpace(exports), "export ", ""), "\n")
}

func TestEachNodeCallsOnceAndEachRankGetsItsNodesLayout(t *testing.T) {
	c := newCluster(t)
	const request = "OSTLER_IO=files=out/f.{rank:03}"
	exports, messages := c.step(Hook.TaskProlog, request)
	c.wantCalls(map[string]int{"Advise": nodes})
	if messages != "ostler: n0: 25 of 25 as planned; a pre-created file fails an exclusive create (O_EXCL)\n" {
		t.Errorf("messages: %q", messages)
	}
	for rank, text := range exports {
		path, ost := c.lustre.Path(fmt.Sprintf("out/f.%03d", rank)), 100+25*(rank%nodes)+rank/nodes
		got, err := layout.Read(path)
		if err != nil || got[0].OSTs[0] != ost || !strings.Contains(text, fmt.Sprintf("OSTS=%d\n", ost)) || !strings.Contains(text, "export OSTLER_ADVICE_FILE="+path+"\n") {
			t.Fatalf("rank %d has %v, %v and exports %q, want OST %d", rank, got, err, text, ost)
		}
	}
	if err := os.WriteFile("out/f.007", []byte("data"), 0o666); err != nil {
		t.Fatal(err)
	}
	c.step(Hook.TaskEpilog, request)
	c.wantCalls(map[string]int{"Advise": nodes, "ReportLayouts": nodes})
	c.wantEntries("out", 1)
	c.wantEntries(fmt.Sprint(c.hook.StateDir, "/ostler-", os.Geteuid()), 0)
}

func TestACommentReachesTheSteps(t *testing.T) {
	for _, batch := range []bool{true, false} {
		c := newCluster(t)
		c.call(Hook.Prolog, "SLURM_JOB_COMMENT=mine; ostler: files=out/all size=1GiB", "SLURM_JOB_RESTART_COUNT=1")
		if booked := c.service.Booked(); booked.GetJobId() != "42:r1" || booked.GetOwnerUid() != uint32(os.Geteuid()) {
			t.Fatalf("booked %v", booked)
		}
		c.wantEntries(".", 0)
		variables, want := []string{"SLURM_RESTART_COUNT=1"}, map[string]int{"Advise": 1, "GetAdvice": nodes}
		if batch {
			exports, _ := c.call(Hook.TaskProlog, variables...)
			variables, want = append(variables, inherited(exports)...), map[string]int{"Advise": 1 + nodes, "GetAdvice": 1}
		}
		exports, _ := c.step(Hook.TaskProlog, variables...)
		c.wantCalls(want)
		_, hints, _ := strings.Cut(exports[tasks-1], "ROMIO_HINTS=")
		hints, _, _ = strings.Cut(hints, "\n")
		if text, err := os.ReadFile(hints); !strings.Contains(string(text), "striping_unit 1048576\n") || strings.Contains(string(text), "iodevice") {
			t.Errorf("batch %v: the hints are %q, %v", batch, text, err)
		}
		if _, err := os.Stat("out/all"); err != nil {
			t.Error(err)
		}
		if c.call(Hook.Epilog); c.service.Booked() != nil {
			t.Error("the job was not released")
		}
	}
}

func TestAJobThatDidNotOptInCostsOneCallAndHearsNothing(t *testing.T) {
	c := newCluster(t)
	c.call(Hook.Prolog, "SLURM_JOB_COMMENT=stripe=4")
	// It was submitted by a job that did.
	exports, _ := c.call(Hook.TaskProlog, "SLURM_OSTLER_RUN=41:r0", "SLURM_OSTLER_REQUEST=files=f{rank}")
	if all, messages := c.step(Hook.TaskProlog, inherited(exports)...); strings.Join(all, "")+messages != "" {
		t.Errorf("the tasks got %q and %q", all, messages)
	}
	c.wantCalls(map[string]int{"GetAdvice": 1})
}

func TestTheUserHearsOnceWhatIsWrong(t *testing.T) {
	for comment, want := range map[string]string{"files=f{rank} szie=1GiB": `"szie" is unknown`, "files=/f{rank}": "is not on Lustre", "": "no valid value"} {
		c := newCluster(t)
		c.call(Hook.Prolog, "SLURM_JOB_COMMENT=ostler: "+comment)
		exports, messages := c.step(Hook.TaskProlog)
		if strings.Join(exports, "") != "" || !strings.Contains(messages, want) || strings.Count(messages, "\n") != 1 || !c.noticed.Load() {
			t.Errorf("%s: the tasks got %q and %q, want one line with %q", comment, exports, messages, want)
		}
	}
}

func TestARefusalIsReportedAtOnce(t *testing.T) {
	c := newCluster(t)
	if err := c.lustre.Refuse(130, unix.ENOBUFS); err != nil {
		t.Fatal(err)
	}
	_, messages := c.step(Hook.TaskProlog, "OSTLER_IO=files=f{rank}")
	if reports := c.service.Reports(); len(reports) != 1 || reports[0].RefusedOsts[0] != 130 || !strings.Contains(messages, "n1: 24 of 25 as planned") {
		t.Errorf("reports %v, messages %q", reports, messages)
	}
}

func TestRootsSlotsNeverTouchTheUsersPaths(t *testing.T) {
	for _, variable := range []string{"SLURM_SCRIPT_CONTEXT=prolog_slurmd", fmt.Sprint("SLURM_JOB_UID=", os.Geteuid()+1)} {
		c := newCluster(t)
		c.step(Hook.TaskProlog, "OSTLER_IO=files=f{rank}", variable)
		c.wantEntries(".", 0)
		c.wantEntries(c.hook.StateDir, 0)
	}
}

func TestNoExportsFromABrokenController(t *testing.T) {
	garbage, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer garbage.Close()
	go func() {
		for conn, err := garbage.Accept(); err == nil; conn, err = garbage.Accept() {
			fmt.Fprint(conn, strings.Repeat("export EVIL=1\n", 1000))
			conn.Close()
		}
	}()
	for name, breakIt := range map[string]func(*cluster){
		"no configuration": func(c *cluster) { c.hook.Client = transport.Client{} },
		"garbage":          func(c *cluster) { c.hook.Client.Controllers = []string{garbage.Addr().String()} },
		"hung":             func(c *cluster) { c.service.Fail(func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }) },
	} {
		c := newCluster(t)
		c.hook.Deadline = 100 * time.Millisecond
		breakIt(c)
		for _, work := range []Work{Hook.Prolog, Hook.Epilog} {
			if stdout, stderr := c.call(work, "SLURM_JOB_COMMENT=ostler: files=f"); stdout != "" || strings.Count(stderr, "\n") != 1 {
				t.Errorf("%s: got %q and %q, want nothing and one line", name, stdout, stderr)
			}
		}
		// A hook past its deadline leaves its work to the end of the process, for which a test must wait.
		var working sync.WaitGroup
		working.Add(tasks)
		exports, _ := c.step(func(h Hook, ctx context.Context) (Output, error) {
			defer working.Done()
			return h.TaskProlog(ctx)
		}, "OSTLER_IO=files=f{rank}")
		if working.Wait(); strings.Join(exports, "") != "" || c.noticed.Load() || len(c.service.Calls()) > 2+nodes {
			t.Errorf("%s: exports %q after the calls %v", name, exports, c.service.Calls())
		}
	}
}

func TestWorkThatHangsOrPanicsExportsNothing(t *testing.T) {
	c := newCluster(t)
	c.hook.Deadline = time.Millisecond
	for _, work := range []Work{
		func(Hook, context.Context) (Output, error) { <-t.Context().Done(); return Output{Exports: "late"}, nil },
		func(Hook, context.Context) (Output, error) { panic("a fault") },
	} {
		if stdout, stderr := c.call(work); stdout != "" || !strings.HasPrefix(stderr, "ostler: going on without advice") {
			t.Errorf("got %q and %q", stdout, stderr)
		}
	}
}

func TestADirectoryOutlastsTheStepThatSawIt(t *testing.T) {
	c := newCluster(t)
	const request = "OSTLER_IO=files=out/{rank}/f"
	c.call(Hook.TaskProlog, request)
	c.step(Hook.TaskProlog, request) // such as srun mkdir -p out/7
	c.step(Hook.TaskEpilog, request)
	if entries, err := os.ReadDir("out/7"); err != nil || len(entries) > 0 {
		t.Errorf("after the step, out/7 holds %v, %v; want it there and empty", entries, err)
	}
	c.call(Hook.TaskEpilog, request)
	if _, err := os.Stat("out/7"); err == nil {
		t.Error("out/7 is still there after the job")
	}
}

func TestABatchJobHearsInItsLogAndNotInItsStepsOutput(t *testing.T) {
	for request, want := range map[string]string{"files=f{rank}": "O_EXCL", "files=f szie=1GiB": `"szie" is unknown`, "files=/f": "is not on Lustre"} {
		c := newCluster(t)
		exports, log := c.call(Hook.TaskProlog, "OSTLER_IO="+request)
		_, messages := c.step(Hook.TaskProlog, append(inherited(exports), "OSTLER_IO="+request)...)
		if !strings.Contains(log, want) || messages != "" {
			t.Errorf("%s: the log has %q and the step's output %q; want %q and nothing", request, log, messages, want)
		}
	}
}

func TestTenThousandTasksCostOneCallANode(t *testing.T) {
	const nodes, perNode = 1000, 10
	c := newCluster(t)
	var advised atomic.Int64
	var group sync.WaitGroup
	for node := range nodes {
		local := make([]string, perNode)
		for i := range local {
			local[i] = fmt.Sprint(node*perNode + i)
		}
		dir := t.TempDir()
		onNode := func(h Hook, ctx context.Context) (Output, error) {
			h.StateDir = dir
			return h.TaskProlog(ctx)
		}
		for _, rank := range local {
			group.Go(func() {
				exports, _ := c.call(onNode, "OSTLER_IO=files=all", "MPICH_MPIIO_HINTS=own", "ROMIO_HINTS=own",
					"SLURM_STEP_ID=0", "SLURM_STEP_NODELIST=n[0-999]", "SLURM_STEP_TASKS_PER_NODE=10(x1000)", "SLURM_GTIDS="+strings.Join(local, ","),
					"SLURM_PROCID="+rank, fmt.Sprint("SLURM_NODEID=", node), fmt.Sprint("SLURMD_NODENAME=n", node))
				if strings.Contains(exports, "OSTLER_ADVICE_OSTS=100\n") {
					advised.Add(1)
				}
			})
		}
		// A task that waits for its node's lock holds a thread, so twenty nodes start at a time.
		if node%20 == 19 {
			group.Wait()
		}
	}
	if c.wantCalls(map[string]int{"Advise": nodes}); advised.Load() != nodes*perNode {
		t.Errorf("%d tasks got their advice, want %d", advised.Load(), nodes*perNode)
	}
}
