package apply_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"ostler.example/ostler/agent/internal/apply"
	"ostler.example/ostler/internal/lustre"
	"ostler.example/ostler/internal/lustre/lnetctl"
	"ostler.example/ostler/internal/lustre/lnetsim"
	"ostler.example/ostler/internal/resource"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// rig is a server with an Applier, four routers r1 to r4, and clients 10.1.0.11 to 10.1.0.14 on tcp1.
// Tables are written as "r1=0 r2=10"; in a desired state, "r1=100!" is dead and "-r1" is to be removed.
type rig struct {
	*testing.T
	network *lnetsim.Network
	server  *lnetsim.Node
	config  apply.Config
	applier *apply.Applier
	stop    func()

	log      strings.Builder
	sequence uint64
	latest   status

	mu      sync.Mutex
	changes []string
	// intercept, if set, may answer a command in the tool's place.
	intercept func(command string) error
}

// test runs a test on each generation of the tool that has rules, on a simulated clock.
func test(t *testing.T, table string, body func(*rig)) {
	for _, version := range []string{"2.15.8", "2.17.0"} {
		t.Run(version, func(t *testing.T) { testOn(t, version, table, body) })
	}
}

func testOn(t *testing.T, version, table string, body func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t}
		r.network = lnetsim.NewNetwork(lnetsim.Options{CommandTime: 10 * time.Millisecond, Changed: r.changed})
		r.server = r.network.Add(lnetsim.Host{Name: "server", Version: version, NIDs: []string{"10.0.0.10@tcp"}})
		for i := 1; i <= 4; i++ {
			name := fmt.Sprint("r", i)
			r.network.Add(lnetsim.Host{Name: name, Router: true, NIDs: []string{primary(name), near(name), fmt.Sprintf("10.9.0.%d@tcp9", i)}})
		}
		var routes []lnetctl.Route
		for _, g := range parseTable(table).Gateways {
			routes = append(routes, lnetctl.Route{Net: "tcp1", Gateway: g.Nid, Hops: 1, Priority: g.Priority})
		}
		r.server.Install(append(routes, lnetctl.Route{Net: "tcp9", Gateway: near("r1"), Priority: 7})...)
		r.config = apply.Config{Runner: r, Root: debugfs{r.server}, Enabled: true, StateDir: t.TempDir(), Log: slog.New(slog.NewTextHandler(&r.log, nil))}
		r.start()
		defer func() { r.stop() }()
		r.wait(5 * time.Second)
		body(r)
	})
}

// r4 is on another subnet, so that no pattern names just r1 and r4.
func primary(router string) string {
	if router == "r4" {
		return "10.1.1.2@tcp1"
	}
	return "10.1.0." + router[1:] + "@tcp1"
}

func near(router string) string { return "10.0.0." + router[1:] + "@tcp" }

type debugfs struct{ node *lnetsim.Node }

func (d debugfs) Open(name string) (fs.File, error) {
	return fstest.MapFS{"sys/kernel/debug/lnet/routes": {Data: d.node.RoutesFile()}}.Open(name)
}

func (r *rig) Run(ctx context.Context, tool string, args ...string) (lustre.Output, error) {
	r.mu.Lock()
	intercept := r.intercept
	r.mu.Unlock()
	if intercept != nil {
		if err := intercept(strings.Join(args, " ")); errors.Is(err, errPretend) {
			return lustre.Output{}, nil
		} else if err != nil {
			return lustre.Output{}, err
		}
	}
	return r.server.Run(ctx, tool, args...)
}

// errPretend makes the tool report success without having run.
var errPretend = errors.New("pretend")

func (r *rig) setIntercept(intercept func(command string) error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.intercept = intercept
}

func (r *rig) failing(prefix string, err error) {
	r.setIntercept(func(command string) error {
		if strings.HasPrefix(command, prefix) {
			return err
		}
		return nil
	})
}

// changed holds every test to the rules that are never to be broken.
func (r *rig) changed(_ *lnetsim.Node, change lnetsim.Change) {
	r.mu.Lock()
	r.changes = append(r.changes, change.Command)
	r.mu.Unlock()
	works := func(route lnetctl.Route) bool { return route.Net == "tcp1" && r.network.Works(route) }
	if change.Deleted != nil && works(*change.Deleted) && !slices.ContainsFunc(r.server.Routes(), works) {
		r.Errorf("%q took the last live route", change.Command)
	}
	if strings.Contains(change.Command, "tcp9") {
		r.Errorf("%q touched a net that ostler does not manage", change.Command)
	}
}

func (r *rig) takeChanges() (changes []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	changes, r.changes = r.changes, nil
	return changes
}

func (r *rig) start() {
	ctx, cancel := context.WithCancel(r.Context())
	applier, done := apply.New(r.config), make(chan struct{})
	go func() {
		applier.Run(ctx)
		close(done)
	}()
	r.applier, r.stop = applier, func() { cancel(); <-done }
}

// restart ends the Applier with no chance to run another command, and starts a new one.
func (r *rig) restart() {
	r.failing("", errors.New("killed"))
	r.stop()
	r.setIntercept(nil)
	r.start()
}

func (r *rig) wait(length time.Duration) {
	time.Sleep(length)
	synctest.Wait()
}

func parseTable(table string) *pb.NetRoutes {
	net := &pb.NetRoutes{Net: "tcp1"}
	for _, word := range strings.Fields(table) {
		if router, removed := strings.CutPrefix(word, "-"); removed {
			net.Remove = append(net.Remove, near(router))
			continue
		}
		word, dead := strings.CutSuffix(word, "!")
		router, digits, _ := strings.Cut(word, "=")
		priority, _ := strconv.Atoi(digits)
		net.Gateways = append(net.Gateways, &pb.Gateway{Nid: near(router), Aliases: []string{primary(router)}, Priority: uint32(priority), Dead: dead})
	}
	return net
}

func rule(clients, routers string, lifetime time.Duration) *pb.SelectionRule {
	rule := &pb.SelectionRule{ClientNids: []string{"10.1.0." + clients + "@tcp1"}, LifetimeSeconds: uint32(lifetime.Seconds())}
	for _, router := range strings.Fields(routers) {
		rule.RouterNids = append(rule.RouterNids, primary(router))
	}
	if lifetime > 0 {
		rule.JobId = "job " + clients
	}
	return rule
}

// desired returns a desired state with the next version.
func (r *rig) desired(table string, rules ...*pb.SelectionRule) *pb.RouteShare {
	r.sequence++
	return &pb.RouteShare{
		Version: &pb.Version{Installation: "first", Epoch: 1, Term: 5, Sequence: r.sequence},
		Apply:   true, Nets: []*pb.NetRoutes{parseTable(table)}, Rules: rules,
	}
}

// give hands over a desired state, and gives the Applier time to settle.
func (r *rig) give(routes *pb.RouteShare) {
	r.applier.SetDesired(routes)
	r.wait(10 * time.Second)
}

// status is what the Applier has last told of its plan, and its table.
type status struct {
	*pb.Ack
	*pb.RouteTable
	acks [resource.KindLimit]*pb.Ack
}

func (r *rig) status() status {
	report := r.applier.Take()
	for _, ack := range report.GetAcks() {
		r.latest.acks[ack.Kind] = ack
	}
	r.latest.Ack = r.latest.acks[resource.KindPlan]
	r.latest.RouteTable = cmp.Or(report.GetTable(), r.latest.RouteTable)
	return r.latest
}

// byHand runs a command as an administrator would.
func (r *rig) byHand(command string) {
	r.Helper()
	if output, err := r.server.Run(r.Context(), "lnetctl", strings.Fields(command)...); err != nil || output.Exit != 0 {
		r.Fatalf("%s: %s %v", command, output.Stderr, err)
	}
	r.takeChanges()
}

func (r *rig) wantTable(want string) {
	r.Helper()
	var words []string
	for _, route := range r.server.Routes() {
		if route.Net == "tcp1" {
			words = append(words, fmt.Sprintf("r%s=%d", strings.TrimSuffix(route.Gateway[len("10.0.0."):], "@tcp"), route.Priority))
		}
	}
	slices.Sort(words)
	if got := strings.Join(words, " "); got != want {
		r.Errorf("the table is %q, want %q; the problem is %q", got, want, r.status().GetProblem())
	}
}

// carriers returns the routers of each client, such as "r1 r1 r2+r3 r1".
func (r *rig) carriers() string {
	var clients []string
	for client := 11; client <= 14; client++ {
		var names []string
		for _, router := range r.server.Gateways(fmt.Sprintf("10.1.0.%d@tcp1", client)) {
			names = append(names, router.Name)
		}
		clients = append(clients, strings.Join(names, "+"))
	}
	return strings.Join(clients, " ")
}

func (r *rig) wantCarriers(want string) {
	r.Helper()
	if got := r.carriers(); got != want {
		r.Errorf("the clients' data goes through %q, want %q; the rules are %v and the problem is %q", got, want, r.server.Rules(), r.status().GetProblem())
	}
}

func (r *rig) wantApplied() {
	r.Helper()
	if s := r.status(); s.GetApplied().GetSequence() != r.sequence || s.GetAccepted().GetSequence() != r.sequence || s.GetProblem() != "" {
		r.Errorf("version %d is not applied: %v", r.sequence, s)
	}
}

func (r *rig) wantProblem(words string) {
	r.Helper()
	if s := r.status(); s.GetApplied().GetSequence() == r.sequence || !strings.Contains(s.GetProblem(), words) {
		r.Errorf("want version %d unapplied and a problem with %q, got %v", r.sequence, words, s)
	}
}

func (r *rig) wantNoChanges() {
	r.Helper()
	if changes := r.takeChanges(); len(changes) > 0 {
		r.Errorf("want no changes, got %q", changes)
	}
}
