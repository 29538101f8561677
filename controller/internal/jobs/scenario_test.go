package jobs

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"

	"ostler.example/ostler/controller/internal/auth"
	"ostler.example/ostler/controller/internal/fleet"
	"ostler.example/ostler/controller/internal/store/storetest"
	"ostler.example/ostler/internal/fabric"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/place"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitetest"
	"ostler.example/ostler/internal/wire"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// routes is a Routing whose routers and servers do as the test says.
type routes struct {
	mu      sync.Mutex
	down    map[site.RouterID]bool
	deaf    bool // servers never confirm rules
	rules   map[string][]job.Steering
	records []string
}

func (r *routes) Overlay(state *site.State) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for id := range r.down {
		state.Routers[id] = site.RouterDown
	}
}

func (r *routes) Changed() <-chan struct{} { return nil }
func (r *routes) CanSteer() error          { return nil }

func (r *routes) Steer(ctx context.Context, id string, rules []job.Steering, _ time.Duration) error {
	if r.deaf {
		<-ctx.Done()
		return errors.New("no answer")
	}
	r.with(func() { r.rules[id] = rules })
	return nil
}

func (r *routes) Steered(id string) (steered bool) {
	r.with(func() { steered = r.rules[id] != nil })
	return steered
}

func (r *routes) Unsteer(id string) { r.with(func() { delete(r.rules, id) }) }

func (r *routes) Record(_ context.Context, who, what string) error {
	r.with(func() { r.records = append(r.records, who+": "+what) })
	return nil
}

func (r *routes) with(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

// bench is a running manager on the small site, with an agent on every node, in a synctest bubble.
type bench struct {
	*Manager
	t      *testing.T
	store  *storetest.Memory
	routes *routes
	stop   func()
	// editSite changes the site of the terms to come.
	editSite func(*site.Site)
}

func scenario(t *testing.T, play func(b *bench)) {
	synctest.Test(t, func(t *testing.T) {
		b := &bench{t: t, store: &storetest.Memory{}}
		b.lead(Options{MinGain: job.AnyGain})
		defer func() { b.stop() }()
		play(b)
	})
}

// lead starts a new leader's term over the same store.
func (b *bench) lead(options Options) {
	if b.stop != nil {
		b.stop()
	}
	s := sitetest.Small()
	if b.editSite != nil {
		b.editSite(s)
	}
	agents := fleet.New(fleet.Config{Site: s, Store: b.store, Send: func(string, *pb.ConnectResponse) {}})
	for _, node := range s.Nodes {
		_, err := agents.Register(&pb.Registration{Name: node.Name})
		b.check(err)
	}
	for _, server := range s.Servers {
		_, err := agents.Register(&pb.Registration{Name: server.Name})
		b.check(err)
	}
	b.routes = &routes{down: map[site.RouterID]bool{}, rules: map[string][]job.Steering{}}
	manager, err := Open(b.t.Context(), Config{Fleet: agents, Routing: b.routes, Store: b.store, Options: options})
	b.check(err)
	ctx, cancel := context.WithCancel(b.t.Context())
	var running sync.WaitGroup
	running.Go(func() { manager.Run(ctx) })
	b.Manager, b.stop = manager, func() { cancel(); running.Wait() }
}

func (b *bench) check(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b *bench) as(uid uint32) context.Context {
	return auth.WithCaller(b.t.Context(), auth.Identity{UID: &uid})
}

func smallJob(nodes string) job.Spec {
	return job.Spec{Filesystem: "scratch", Nodes: nodes, RanksPerNode: 2, Pattern: job.FilePerProcess, BytesPerRank: 1 << 30, StripeCount: 1}
}

// sink is the server's end of a stream.
type sink[T any] struct {
	grpc.ServerStream
	ctx  context.Context
	take func(*T)
}

func (s sink[T]) Context() context.Context { return s.ctx }
func (s sink[T]) Send(message *T) error    { s.take(message); return nil }

func (b *bench) try(ctx context.Context, request *pb.AdviseRequest) (advice *job.Advice, err error) {
	var parts wire.Assembler
	err = b.Advise(request, sink[pb.AdviseResponse]{ctx: ctx, take: func(r *pb.AdviseResponse) { advice, _ = parts.Add(r.GetPart()) }})
	return advice, err
}

func asking(id string, spec job.Spec) *pb.AdviseRequest {
	return &pb.AdviseRequest{JobId: id, Spec: wire.SpecToProto(spec)}
}

func (b *bench) ask(id string, spec job.Spec) *job.Advice {
	b.t.Helper()
	advice, err := b.try(b.t.Context(), asking(id, spec))
	b.check(err)
	return advice
}

// current is a job's newest advice, or nil if it is not running.
func (b *bench) current(id string) *job.Advice {
	synctest.Wait()
	for _, booked := range b.Running() {
		if booked.ID == id {
			return booked.Advice
		}
	}
	return nil
}

func (b *bench) promised() (sum float64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, load := range b.ledger.load {
		sum += float64(load)
	}
	return sum
}

// traffic is the load by resource that an advice causes at a share of its predicted rate.
func (b *bench) traffic(spec job.Spec, advice *job.Advice, share float64) []float64 {
	score, err := place.Evaluate(site.NewState(b.site), spec, advice)
	b.check(err)
	load := make([]float64, b.site.Resources())
	for _, use := range score.Bytes {
		load[use.Resource] = use.Share / score.Total * score.Rate * share
	}
	return load
}

// tick has every agent report one interval as real ones do: servers at once, the rest spread over 5 s.
// Own is in job_stats under statsID, unless that is empty; others is added to it. Either may be nil.
func (b *bench) tick(statsID string, own, others []float64, withServers bool) {
	load := func(kind site.Kind, id int) (mine, all float64) {
		r := b.site.Resource(kind, id)
		if own != nil {
			mine = own[r]
		}
		if all = mine; others != nil {
			all += others[r]
		}
		return mine, all
	}
	for id, ost := range b.site.OSTs {
		mine, all := load(site.KindOST, id)
		report := &pb.OstReport{Filesystem: "scratch", Index: uint32(ost.Index), Witness: pb.OstWitness_OST_WITNESS_SERVER, WrittenBytesPerSecond: &all}
		if mine > 0 && statsID != "" {
			report.Jobs = []*pb.JobRate{{JobId: statsID, WrittenBytesPerSecond: mine, Bytes: uint64(5 * mine)}}
		}
		if withServers {
			b.check(b.config.Fleet.Report(b.site.Servers[ost.Server].Name, &pb.Report{Osts: []*pb.OstReport{report}}))
		}
	}
	for id, node := range b.site.Nodes {
		report := &pb.Report{}
		for direction, back := range map[string]string{"x+": "x-", "x-": "x+", "y+": "y-", "y-": "y+", "z+": "z-", "z-": "z+"} {
			out, _ := b.site.Fabric.LinkFrom(node.Place, direction)
			_, neighbour := b.site.Fabric.Ends(out)
			in, _ := b.site.Fabric.LinkFrom(neighbour, back)
			_, all := load(site.KindLink, int(in))
			report.Links = append(report.Links, &pb.LinkRate{Direction: direction, ArrivingBytesPerSecond: all})
		}
		if router, ok := b.site.Router(node.Name); ok {
			_, all := load(site.KindRouter, int(router))
			report.Router = &pb.RouterReport{ForwardedBytesPerSecond: &all}
		}
		b.check(b.config.Fleet.Report(node.Name, report))
		if id%16 == 15 {
			time.Sleep(5 * time.Second * 16 / time.Duration(len(b.site.Nodes)))
		}
	}
}

// avoidableLink finds a link of the advice whose filling would make another plan much better, and returns that load.
func (b *bench) avoidableLink(spec job.Spec, advice *job.Advice) (fabric.Link, []float64) {
	for link, own := range b.traffic(spec, advice, 1)[:b.site.Fabric.Links()] {
		state := site.NewState(b.site)
		if state.Load[link] = b.bandwidth[link]; own == 0 {
			continue
		}
		old, err := place.Evaluate(state, spec, advice)
		b.check(err)
		best, err := place.Plan(b.t.Context(), state, spec, place.Options{})
		if b.check(err); best.Predicted > 2*old.Rate {
			return fabric.Link(link), state.Load
		}
	}
	b.t.Fatal("the job has no link that it could avoid")
	return 0, nil
}

func sharedOSTs(a, b *job.Advice) (shared int) {
	used := map[int]bool{}
	for _, file := range a.Files {
		used[file.OSTs[0]] = true
	}
	for _, file := range b.Files {
		if used[file.OSTs[0]] {
			shared++
		}
	}
	return shared
}
