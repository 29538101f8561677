package leader_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"

	"ostler.example/ostler/agent"
	"ostler.example/ostler/controller/internal/leader"
	"ostler.example/ostler/controller/internal/store"
	"ostler.example/ostler/controller/internal/store/storetest"
	"ostler.example/ostler/internal/lustre"
	"ostler.example/ostler/internal/lustre/lnetctl"
	"ostler.example/ostler/internal/lustre/lnetsim"
	"ostler.example/ostler/internal/simnode"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/transport"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// unnoticeable is how long a router's fault can be hidden from a node that pings it and reads its routes.
const unnoticeable = 3 * time.Second

// world puts a real leader and real agents through outages, on a simulated LNet and a simulated clock, and judges
// them by which routers would carry the data. Its site is testdata/outages/site, and nothing runs at first.
type world struct {
	*testing.T
	site     *site.Site
	machine  *simnode.Machine
	hub      *hub
	listener *bufconn.Listener
	store    storetest.Memory
	term     store.Term
	stateDir string
	// routerInterval is for agents that start from now on; zero is their default.
	routerInterval time.Duration
	// commandTime is added to each command of an agent that starts from now on.
	commandTime time.Duration

	leader         *leader.Leader
	routes         pb.RouteServiceServer
	metrics        *prometheus.Registry
	stopController func()
	killAgent      map[string]func()

	mu      sync.Mutex
	changes int
	brokeAt map[*lnetsim.Node]time.Time
	log     []string // shown if the test fails
	began   time.Time
}

// newWorld must be called in a synctest bubble.
func newWorld(t *testing.T, version string) *world {
	s, err := sitefile.Load("testdata/outages/site/site.yaml")
	if err != nil {
		t.Fatal(err)
	}
	s.ClientVersion, s.ServerVersion = version, version
	w := &world{
		T: t, site: s, hub: newHub(), listener: bufconn.Listen(1 << 14), stateDir: t.TempDir(), began: time.Now(),
		term: store.Term{Installation: "first", Epoch: 1}, killAgent: map[string]func(){}, brokeAt: map[*lnetsim.Node]time.Time{},
	}
	w.machine = simnode.New(s, lnetsim.Options{CommandTime: 10 * time.Millisecond, Changed: w.changed})
	for _, name := range w.names() {
		w.machine.Node(name)
	}
	server := grpc.NewServer(transport.ServerOptions()...)
	pb.RegisterAgentServiceServer(server, w.hub)
	go server.Serve(w.listener) //nolint:errcheck // it ends with Stop
	t.Cleanup(func() {
		for name := range w.killAgent {
			w.stopAgent(name)
		}
		w.stopLeader()
		server.Stop()
		time.Sleep(time.Minute) // for messages that are still on their way
		if t.Failed() {
			t.Logf("what happened:\n%s", strings.Join(w.log[max(0, len(w.log)-400):], "\n"))
		}
	})
	return w
}

func (w *world) names() (names []string) {
	for _, node := range w.site.Nodes {
		names = append(names, node.Name)
	}
	for _, server := range w.site.Servers {
		names = append(names, server.Name)
	}
	return names
}

func (w *world) node(name string) *lnetsim.Node {
	node := w.machine.LNet.Node(name)
	if node == nil {
		w.Fatalf("the site has no node %q", name)
	}
	return node
}

func (w *world) note(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.log = append(w.log, fmt.Sprintf("%8.2fs ", time.Since(w.began).Seconds())+fmt.Sprintf(format, args...))
}

// Write takes the controller's log.
func (w *world) Write(line []byte) (int, error) {
	_, message, _ := strings.Cut(strings.TrimSpace(string(line)), "msg=")
	w.note("controller: %s", message)
	return len(line), nil
}

func (w *world) wait(length time.Duration) {
	time.Sleep(length)
	synctest.Wait()
}

// changed holds every test to the rules that are never to be broken.
func (w *world) changed(node *lnetsim.Node, change lnetsim.Change) {
	w.note("%s$ lnetctl %s", node.Name, change.Command)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.changes++
	if node.Router || node.Name == "mds1" || strings.Contains(change.Command, "o2ib100") {
		w.Errorf("%s: %q touched what ostler does not manage", node.Name, change.Command)
	}
	if gone := change.Deleted; gone != nil && w.machine.LNet.Works(*gone) {
		if !slices.ContainsFunc(node.Routes(), func(r lnetctl.Route) bool {
			gateway := w.machine.LNet.Owner(r.Gateway)
			return r.Net == gone.Net && (w.machine.LNet.Works(r) || gateway.BlackHole() || time.Since(w.brokeAt[gateway]) < unnoticeable)
		}) {
			w.Errorf("%s: %q took the last live route, at %v", node.Name, change.Command, time.Since(w.began))
		}
	}
	named := map[lnetctl.NID]bool{}
	for _, rule := range node.Rules() {
		clients, _ := lnetctl.Expand(rule.Destination)
		for _, client := range clients {
			if named[client] {
				w.Errorf("%s: rules overlap: %v", node.Name, node.Rules())
			}
			named[client] = true
		}
	}
}

func (w *world) takeChanges() (changes int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	changes, w.changes = w.changes, 0
	return changes
}

// broke notes that a router is about to get a fault.
func (w *world) broke(router *lnetsim.Node) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.brokeAt[router] = time.Now()
}

// startLeader begins a new leader's term.
func (w *world) startLeader() {
	w.stopLeader()
	w.term.Number++
	w.metrics = prometheus.NewRegistry()
	ctx, cancel := context.WithCancel(context.Background())
	l, err := leader.Open(ctx, leader.Config{
		Site: w.site, Store: &w.store, Term: w.term, Agents: w.hub, Metrics: w.metrics, Log: slog.New(slog.NewTextHandler(w, nil)),
	})
	if err != nil {
		w.Fatal(err)
	}
	var running sync.WaitGroup
	running.Go(l.Run)
	w.hub.lead(ctx, l)
	w.leader, w.stopController = l, func() { cancel(); running.Wait() }
	w.routes = l.Services()[pb.RouteService_ServiceDesc.ServiceName].(pb.RouteServiceServer)
}

func (w *world) stopLeader() {
	if w.leader != nil {
		w.stopController()
		w.leader = nil
	}
}

func (w *world) startAgent(name string) {
	if w.killAgent[name] != nil || w.node(name).Silent() {
		return
	}
	node, killed, commandTime := w.machine.Node(name), &atomic.Bool{}, w.commandTime
	config := agent.Config{
		Name: name, RouterInterval: w.routerInterval, Root: node, Apply: true, StateDir: w.stateDir + "/" + name,
		Client: transport.Client{Controllers: []string{"controller"}, Insecure: true,
			Options: []grpc.DialOption{grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return w.listener.DialContext(ctx) })}},
		Runner: lustre.RunnerFunc(func(ctx context.Context, tool string, args ...string) (lustre.Output, error) {
			time.Sleep(commandTime)
			if killed.Load() {
				return lustre.Output{}, errors.New("the agent has been killed")
			}
			return node.Run(ctx, tool, args...)
		}),
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := agent.Run(ctx, config); err != nil {
			w.Error(err)
		}
	})
	w.killAgent[name] = func() { killed.Store(true); cancel(); running.Wait() }
}

// stopAgent is kill -9: the agent runs no further command.
func (w *world) stopAgent(name string) {
	if kill := w.killAgent[name]; kill != nil {
		kill()
		delete(w.killAgent, name)
	}
}
