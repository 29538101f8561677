package hook

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ostler.example/ostler/internal/launch/library"
	"ostler.example/ostler/internal/launch/remote/remotetest"
	"ostler.example/ostler/internal/lustre/layout"
	"ostler.example/ostler/internal/lustre/layout/layouttest"
	"ostler.example/ostler/internal/testenv"
	"ostler.example/ostler/internal/transport"
	"ostler.example/ostler/internal/wire"
)

// cluster is job 42, with 25 tasks on each of four nodes, dealt in turn.
type cluster struct {
	*testing.T
	service *remotetest.Service
	lustre  layouttest.Lustre
	hook    Hook
}

const nodes, tasks = 4, 100

func newCluster(t *testing.T) *cluster {
	testenv.Tool(t, "cc")
	c := &cluster{T: t, service: remotetest.Start(t), lustre: layouttest.Install(t)}
	c.hook = Hook{Client: c.service.Client, StateDir: t.TempDir(), Deadline: time.Minute}
	t.Chdir(c.lustre.Path())
	return c
}

// with returns the hook in an environment with these variables, of which later ones win.
func (c *cluster) with(variables ...string) Hook {
	environment := map[string]string{"SLURM_JOB_ID": "42", "SLURM_JOB_UID": fmt.Sprint(os.Geteuid()), "SLURM_JOB_NODELIST": "n[0-3]", "SLURM_JOB_CPUS_PER_NODE": "32(x4)"}
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		environment[name] = value
	}
	h := c.hook
	h.Getenv = func(name string) string { return environment[name] }
	return h
}

func (c *cluster) call(work Work, variables ...string) (stdout, stderr string) {
	var out, messages strings.Builder
	c.with(variables...).Run(work, &out, &messages)
	for line := range strings.Lines(out.String()) {
		if !strings.HasPrefix(line, "export ") {
			c.Errorf("a hook wrote %q, which Slurm may put on the task's standard output", line)
		}
	}
	return out.String(), messages.String()
}

// task returns the variables of one task of step 0.
func task(rank int, more ...string) []string {
	var local []string
	for other := rank % nodes; other < tasks; other += nodes {
		local = append(local, fmt.Sprint(other))
	}
	return append([]string{
		"SLURM_STEP_ID=0", "SLURM_STEP_NODELIST=n[0-3]", "SLURM_STEP_TASKS_PER_NODE=25(x4)", "SLURM_STEP_NUM_TASKS=100", "SLURM_GTIDS=" + strings.Join(local, ","),
		fmt.Sprint("SLURM_PROCID=", rank), fmt.Sprint("SLURM_NODEID=", rank%nodes), fmt.Sprint("SLURMD_NODENAME=n", rank%nodes),
	}, more...)
}

// create has a rank create a file exclusively, and returns the OSTs that the file starts on.
func (c *cluster) create(rank int, exports, path string) []int {
	c.Helper()
	command := exec.Command("sh", "-Cc", `echo data >"$0"`, path)
	command.Env = slices.Concat(task(rank), inherited(exports))
	if output, err := command.CombinedOutput(); err != nil || len(output) > 0 {
		c.Fatalf("creating %s: %v, %s", path, err, output)
	}
	got, err := layout.Read(c.lustre.Path(path))
	if err != nil || len(got) == 0 {
		return nil
	}
	return got[0].OSTs
}

// step runs a hook for all tasks at once, and returns each one's exports and all their messages.
func (c *cluster) step(work Work, variables ...string) (exports []string, messages string) {
	exports, said := make([]string, tasks), make([]string, tasks)
	var group sync.WaitGroup
	for rank := range tasks {
		group.Go(func() { exports[rank], said[rank] = c.call(work, task(rank, variables...)...) })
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
	const request = "OSTLER_IO=files=f.{rank:03} size=1GiB"
	exports, messages := c.step(Hook.TaskProlog, request, "LD_PRELOAD=libm.so.6")
	c.wantCalls(map[string]int{"Advise": nodes})
	if c.wantEntries(".", 0); messages != "" || !strings.Contains(exports[0], "export LD_PRELOAD=libm.so.6:/") {
		t.Errorf("messages %q and exports %q, want none and the library after the user's own", messages, exports[0])
	}
	for _, rank := range []int{0, 1, 6, 99} {
		name, ost := fmt.Sprintf("f.%03d", rank), 100+25*(rank%nodes)+rank/nodes
		got, text := c.create(rank, exports[rank], name), exports[rank]
		if !slices.Equal(got, []int{ost}) || !strings.Contains(text, fmt.Sprintf("OSTS=%d\n", ost)) || !strings.Contains(text, "OSTLER_ADVICE_FILE="+c.lustre.Path(name)+"\n") {
			t.Errorf("rank %d has OSTs %v and exports %q, want OST %d", rank, got, text, ost)
		}
	}
	c.step(Hook.TaskEpilog, request)
	c.wantCalls(map[string]int{"Advise": nodes, "ReportLayouts": nodes})
	c.wantEntries(fmt.Sprint(c.hook.StateDir, "/ostler-", os.Geteuid()), 1) // the library
}

func TestPatternsOfFiles(t *testing.T) {
	c := newCluster(t)
	// Rank 6 is the second on node 2.
	for step, tt := range []struct {
		request, file string
		ost           int
	}{
		{"on", "anything", 151},
		{"files=all size=1GiB", "all", 100},
		{"files=sub.{subfile} size=1GiB", "sub.2", 102},
		{"files=part.{file} shared-files=20 size=1GiB", "part.1", 101},
	} {
		exports, _ := c.call(Hook.TaskProlog, task(6, "OSTLER_IO="+tt.request, fmt.Sprint("SLURM_STEP_ID=", step))...)
		named := strings.Contains(exports, "OSTLER_ADVICE_FILE="+c.lustre.Path(tt.file)+"\n")
		if got := c.create(6, exports, tt.file); !slices.Equal(got, []int{tt.ost}) || named == (tt.request == "on") {
			t.Errorf("%s: %s is on the OSTs %v, want %d; the exports were %q", tt.request, tt.file, got, tt.ost, exports)
		}
	}
}

func TestACommentReachesTheSteps(t *testing.T) {
	// The submitting job had been restarted twice, and this one has not.
	for _, script := range [][]string{nil, {"ENVIRONMENT=BATCH", "SLURM_RESTART_COUNT=2", "SLURM_GTIDS=0", "SLURMD_NODENAME=n0",
		"SLURM_STEP_ID=5", "SLURM_STEP_NODELIST=n0", "SLURM_STEP_TASKS_PER_NODE=1"}} {
		c := newCluster(t)
		c.call(Hook.Prolog, "SLURM_JOB_COMMENT=mine; ostler: files=all size=1GiB", "SLURM_JOB_RESTART_COUNT=0")
		if booked := c.service.Booked(); booked.GetJobId() != "42:r0" || booked.GetOwnerUid() != uint32(os.Geteuid()) {
			t.Fatalf("booked %v", booked)
		}
		var variables []string
		want := map[string]int{"Advise": 1 + nodes, "GetAdvice": nodes}
		if script != nil {
			exports, _ := c.call(Hook.TaskProlog, script...)
			variables, want["GetAdvice"] = slices.Concat(script[:2], inherited(exports)), 2
		}
		exports, _ := c.step(Hook.TaskProlog, variables...)
		c.wantCalls(want)
		booked := c.service.Booked()
		if got := c.create(99, exports[99], "all"); !slices.Equal(got, []int{100}) || booked.GetJobId() != "42:r0" || booked.Spec.GetRanksPerNode() != 25 {
			t.Errorf("after the script %v the file is on %v, and the booking is %v", script, got, booked)
		}
		if c.call(Hook.Epilog); c.service.Booked() != nil {
			t.Error("the job was not released")
		}
	}
}

func TestTheAdviceIsForTheDirectorysDefaultAndTheControllersLeastGain(t *testing.T) {
	c := newCluster(t)
	data, err := layout.Layout{{End: layout.EOF, Size: 4 << 20, Count: 3, Start: layout.AnyOST}}.Encode()
	if err = errors.Join(err, c.lustre.SetDefault(c.lustre.Path(), data)); err != nil {
		t.Fatal(err)
	}
	c.call(Hook.TaskProlog, task(0, "OSTLER_IO=on")...)
	if spec := wire.SpecFromProto(c.service.Booked().GetSpec()); spec.MinGain != 0 || len(spec.Layout) != 1 || spec.Layout[0].StripeCount != 3 {
		t.Errorf("booked %+v, want no least gain and a default of 3 stripes", spec)
	}
}

func TestALaterStepHasItsOwnBooking(t *testing.T) {
	c := newCluster(t)
	c.step(Hook.TaskProlog, "OSTLER_IO=on", "SLURM_STEP_ID=3")
	if id := c.service.Booked().GetJobId(); id != "42:r0:3" {
		t.Errorf("booked %s, want 42:r0:3", id)
	}
	c.step(Hook.TaskEpilog, "OSTLER_IO=on", "SLURM_STEP_ID=3")
	c.wantCalls(map[string]int{"Advise": nodes, "Release": 1})
}

func TestHintsStandInForALibraryThatFailsItsCheck(t *testing.T) {
	c := newCluster(t)
	c.hook.Library.Path = filepath.Join(t.TempDir(), library.Name)
	exports, messages := c.step(Hook.TaskProlog, "OSTLER_IO=files=all")
	_, hints, _ := strings.Cut(exports[tasks-1], "ROMIO_HINTS=")
	hints, _, _ = strings.Cut(hints, "\n")
	text, err := os.ReadFile(hints)
	if !strings.Contains(string(text), "striping_unit 1048576\n") || strings.Contains(strings.Join(exports, ""), "LD_PRELOAD") || c.service.Booked().Notes["problem"] == "" {
		t.Errorf("the hints are %q, %v, the exports %q and the messages %q", text, err, exports[0], messages)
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

func TestTheUserCanSeeWhatIsWrong(t *testing.T) {
	for comment, want := range map[string]string{"files=f{rank} szie=1GiB": `"szie" is unknown`, "files=/f{rank}": "is not on Lustre", "files=": "no valid value"} {
		for _, batch := range []bool{false, true} {
			c := newCluster(t)
			c.call(Hook.Prolog, "SLURM_JOB_COMMENT=ostler: "+comment)
			var handed string
			if batch {
				handed, _ = c.call(Hook.TaskProlog)
			}
			exports, messages := c.step(Hook.TaskProlog, inherited(handed)...)
			problem := c.service.Booked().GetNotes()["problem"]
			if !strings.Contains(problem, want) || exports[tasks-1] != "export OSTLER_HOOK_PROBLEM="+problem+"\n" || !strings.Contains(messages, want) {
				t.Errorf("%s: the booking has %q, a task got %q and the hooks said %q; want %q", comment, problem, exports[tasks-1], messages, want)
			}
		}
	}
}

func TestAFollowerReportsARefusalAndPassesOnNewAdvice(t *testing.T) {
	c := newCluster(t)
	c.hook.FollowEvery = 10 * time.Millisecond
	if err := c.lustre.Refuse(125, unix.ENOBUFS); err != nil {
		t.Fatal(err)
	}
	variables := task(1, "OSTLER_IO=files=f{rank}.{dump} size=1GiB", fmt.Sprint("SLURM_TASK_PID=", os.Getpid()))
	exports, _ := c.call(Hook.TaskProlog, variables...)
	ended := make(chan error)
	go func() { ended <- c.with(variables...).Follow(t.Context()) }()
	c.create(1, exports, "f1.0")
	testenv.Eventually(t, "the refusal is reported", func() bool {
		reports := c.service.Reports()
		return len(reports) > 0 && slices.Equal(reports[0].RefusedOsts, []uint32{125})
	})
	c.service.Push()
	testenv.Eventually(t, "the new advice is published", func() bool {
		state, err := c.with(variables...).readState()
		return err == nil && state.Version == 2
	})
	if got := c.create(1, exports, "f1.1"); !slices.Equal(got, []int{225}) {
		t.Errorf("the next file is on %v, want OST 225", got)
	}
	for range tasks / nodes {
		c.call(Hook.TaskEpilog, variables...)
	}
	if err := <-ended; err != nil {
		t.Error(err)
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
		if working.Wait(); strings.Join(exports, "") != "" || len(c.service.Calls()) > 2+nodes {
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

func TestAThousandTasksCostOneCallANode(t *testing.T) {
	const nodes, perNode = 100, 10
	c := newCluster(t)
	var advised atomic.Int64
	var group sync.WaitGroup
	for node := range nodes {
		local := make([]string, perNode)
		for i := range local {
			local[i] = fmt.Sprint(node*perNode + i)
		}
		for _, rank := range local {
			group.Go(func() {
				exports, _ := c.call(Hook.TaskProlog, "OSTLER_IO=files=all",
					"SLURM_STEP_ID=0", "SLURM_STEP_NODELIST=n[0-99]", "SLURM_STEP_TASKS_PER_NODE=10(x100)", "SLURM_GTIDS="+strings.Join(local, ","),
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
