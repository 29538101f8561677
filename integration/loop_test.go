package integration

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"ostler.example/ostler/internal/fabric"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/remote"
	"ostler.example/ostler/internal/lustre"
	"ostler.example/ostler/internal/place"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitetest"
	"ostler.example/ostler/internal/testenv"
	"ostler.example/ostler/internal/wire"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// TestACounterInAnAgentsFilesMovesAJob runs the loop from a node's files to a watcher, in separate processes.
func TestACounterInAnAgentsFilesMovesAJob(t *testing.T) {
	l := &loop{t: t, site: sitetest.Small(), controller: startController(t, "--site", example(t, "small/site.yaml")), geminis: map[fabric.Place]*geminiFile{}}
	conn := dial(t, l.controller.Address)
	l.status = pb.NewStatusServiceClient(conn)
	l.startIdleServers()

	spec := job.Spec{Filesystem: "scratch", Nodes: "nid[000-009,032-041]", Writers: 1, StripeCount: 3, Pattern: job.FilePerProcess, BytesPerRank: 1 << 30}
	launcher := remote.New(conn)
	advice, err := launcher.Advise(t.Context(), &pb.AdviseRequest{JobId: "7", Spec: wire.SpecToProto(spec)})
	if err != nil {
		t.Fatal(err)
	}
	spec.Nodes, spec.Writers = advice.Files[0].Node, 0
	pushed := make(chan *job.Advice, 100)
	var watcher sync.WaitGroup
	t.Cleanup(watcher.Wait)
	version := advice.Version
	watcher.Go(func() {
		for advice, err := range launcher.Watch(t.Context(), "7", version) {
			if err == nil {
				pushed <- advice
			}
		}
	})

	// Traffic that runs against the job's, on the same cable, is on another link and moves nothing.
	link := l.busiestLink(spec, advice)
	reverse := l.reverse(link)
	l.fill(reverse, 1)
	l.awaitLoad(reverse)
	if l.loadOf(link) != 0 || len(pushed) > 0 {
		t.Fatalf("one-way traffic on %s loads %s too, or has moved the job", l.name(reverse), l.name(link))
	}
	l.fill(reverse, 0)

	for _, when := range []string{"before", "after"} {
		link := l.busiestLink(spec, advice)
		if when == "after" {
			l.fill(link, 0) // its agents meet the old controller, and must find the new one
			l.awaitAgents()
			l.controller.restart(t)
		}
		l.fill(link, 1)
		l.awaitLoad(link)
		old := advice
		testenv.Eventually(t, "advice that spares "+l.name(link)+" is pushed "+when+" the controller is killed", func() bool {
			if len(pushed) > 0 {
				advice = <-pushed
			}
			return advice.Version > old.Version && l.bytesOn(link, spec, advice) < l.bytesOn(link, spec, old)
		})
		// A new leader weighs every job afresh, and may give that as its reason.
		if when == "before" && !strings.Contains(advice.Reason, l.name(link)) {
			t.Errorf("the reason %q does not name %s", advice.Reason, l.name(link))
		}
		l.fill(link, 0)
	}
}

func TestAnAgentThatDisagreesWithTheSiteIsReported(t *testing.T) {
	controller := startController(t, "--site", example(t, "small/site.yaml"))
	agent := start(t, binary(t, "ostler-agent"), controller.with("--name", "nid000", "--coordinates-command", "echo 3 3 3", "--root", t.TempDir(), "--state-dir", t.TempDir())...)
	testenv.Eventually(t, "both ends tell of the disagreement", func() bool {
		const words = "coordinates as [3 3 3], but the site says [0 0 0]"
		return strings.Contains(agent.Log(), words) && strings.Contains(tryOstler(t, controller.with("agents")...).Stdout, words)
	})
}

// loop is a controller and the agents around it.
type loop struct {
	t          *testing.T
	site       *site.Site
	controller *controllerProcess
	status     pb.StatusServiceClient
	agents     int
	geminis    map[fabric.Place]*geminiFile
}

func (l *loop) startAgent(name, root string) {
	l.agents++
	start(l.t, binary(l.t, "ostler-agent"), l.controller.with("--name", name, "--root", root, "--state-dir", l.t.TempDir(), "--interval", "500ms")...)
}

func (l *loop) awaitAgents() {
	testenv.Eventually(l.t, "every agent is connected", func() bool {
		response, _ := l.status.ListAgents(l.t.Context(), &pb.ListAgentsRequest{})
		return len(slices.DeleteFunc(response.GetAgents(), func(a *pb.AgentStatus) bool { return !a.GetConnected() })) == l.agents
	})
}

// startIdleServers shows the controller that the job does no I/O, and so that any load is someone else's.
func (l *loop) startIdleServers() {
	roots := map[site.ServerID]string{}
	for _, ost := range l.site.OSTs {
		if roots[ost.Server] == "" {
			roots[ost.Server] = l.t.TempDir()
		}
		folder := filepath.Join(roots[ost.Server], "proc/fs/lustre/obdfilter", lustre.Target{Filesystem: "scratch", Kind: lustre.KindOST, Index: ost.Index}.String())
		if err := errors.Join(replaceCounters(folder+"/stats", "snapshot_time 1.0 secs.nsecs\n"), replaceCounters(folder+"/job_stats", "job_stats:\n")); err != nil {
			l.t.Fatal(err)
		}
	}
	for server, root := range roots {
		l.startAgent(l.site.Servers[server].Name, root)
	}
	l.awaitAgents()
}

func (l *loop) name(link fabric.Link) string { return l.site.Describe(site.Resource(link)) }

func (l *loop) uses(spec job.Spec, advice *job.Advice) []site.Use {
	score, err := place.Evaluate(site.NewState(l.site), spec, advice)
	if err != nil {
		l.t.Fatal(err)
	}
	return score.Bytes
}

func (l *loop) bytesOn(link fabric.Link, spec job.Spec, advice *job.Advice) float64 {
	for _, use := range l.uses(spec, advice) {
		if use.Resource == site.Resource(link) {
			return use.Share
		}
	}
	return 0
}

// busiestLink returns the busiest of a job's links among those that it has a way around.
func (l *loop) busiestLink(spec job.Spec, advice *job.Advice) (busiest fabric.Link) {
	most := 0.0
	for _, use := range l.uses(spec, advice) {
		if kind, _ := l.site.Identify(use.Resource); kind != site.KindLink || use.Share <= most {
			continue
		}
		state := site.NewState(l.site)
		state.Load[use.Resource] = l.site.Bandwidth(use.Resource)
		stuck, _ := place.Evaluate(state, spec, advice)
		if better, err := place.Plan(l.t.Context(), state, spec, place.Options{}); err == nil && better.Predicted > 2*stuck.Rate {
			busiest, most = fabric.Link(use.Resource), use.Share
		}
	}
	if most == 0 {
		l.t.Fatalf("the job can avoid none of its links: %+v", advice)
	}
	return busiest
}

func oppositeOf(direction string) string {
	return strings.NewReplacer("+", "-", "-", "+").Replace(direction)
}

func (l *loop) reverse(link fabric.Link) fabric.Link {
	_, receiver := l.site.Fabric.Ends(link)
	reverse, _ := l.site.Fabric.LinkFrom(receiver, oppositeOf(l.site.Fabric.Direction(link)))
	return reverse
}

// fill makes a link carry a share of its bandwidth. That shows where the bytes arrive: in the
// counter that points back at the sender, on both nodes of the receiving Gemini.
func (l *loop) fill(link fabric.Link, share float64) {
	_, receiver := l.site.Fabric.Ends(link)
	if l.geminis[receiver] == nil {
		root := l.t.TempDir()
		l.geminis[receiver] = startGeminiFile(l.t, root)
		for _, node := range l.site.Nodes {
			if node.Place == receiver {
				l.startAgent(node.Name, root)
			}
		}
	}
	l.geminis[receiver].set(strings.ToUpper(oppositeOf(l.site.Fabric.Direction(link))), share*l.site.Fabric.Bandwidth(link))
}

// loadOf returns the share of a link that the controller takes to be in use.
func (l *loop) loadOf(link fabric.Link) float64 {
	response, _ := l.status.GetStatus(l.t.Context(), &pb.GetStatusRequest{})
	for _, load := range response.GetBusiest() {
		if load.GetResource() == l.name(link) {
			return load.GetUtilization()
		}
	}
	return 0
}

// awaitLoad waits for a full link to show as full, and not as twice that, although two nodes report it.
func (l *loop) awaitLoad(link fabric.Link) {
	testenv.Eventually(l.t, l.name(link)+" is full", func() bool {
		load := l.loadOf(link)
		return load > 0.8 && load < 1.2
	})
}

// geminiFile keeps a Gemini's counters rising in a node's files.
type geminiFile struct {
	mu    sync.Mutex
	rates map[string]float64
}

func (g *geminiFile) set(direction string, rate float64) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.rates[direction] = rate
}

func startGeminiFile(t *testing.T, root string) *geminiFile {
	g := &geminiFile{rates: map[string]float64{}}
	var writer sync.WaitGroup
	t.Cleanup(writer.Wait)
	writer.Go(func() {
		if err := g.write(t.Context(), filepath.Join(root, "sys/devices/virtual/gni/gpcdr0/metricsets/links/metrics")); err != nil {
			t.Error(err)
		}
	})
	return g
}

func (g *geminiFile) write(ctx context.Context, path string) error {
	counts := map[string]float64{}
	for last := time.Now(); ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
		elapsed, text := time.Since(last), ""
		last = last.Add(elapsed)
		g.mu.Lock()
		for _, direction := range []string{"X+", "X-", "Y+", "Y-", "Z+", "Z-"} {
			counts[direction] += g.rates[direction] * elapsed.Seconds()
			text += fmt.Sprintf("traffic:%s %.0f bytes\n", direction, counts[direction])
		}
		g.mu.Unlock()
		if err := replaceCounters(path, text); err != nil {
			return err
		}
	}
	return nil
}

// replaceCounters changes a file in one step, as the kernel's files change.
func replaceCounters(path, text string) error {
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path+".new", []byte(text), 0o644), os.Rename(path+".new", path))
}
