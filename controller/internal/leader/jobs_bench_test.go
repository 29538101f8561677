package leader

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"

	"ostler.example/ostler/controller/internal/auth"
	"ostler.example/ostler/controller/internal/store"
	"ostler.example/ostler/controller/internal/store/storetest"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/ledger"
	"ostler.example/ostler/internal/place"
	"ostler.example/ostler/internal/resource"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitetest"
	"ostler.example/ostler/internal/wire"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// fakeRoutes has servers that do as the test says.
type fakeRoutes struct {
	mu      sync.Mutex
	deaf    bool // Servers never confirm rules.
	rules   map[string][]job.Steering
	records []string
}

func (r *fakeRoutes) with(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

func (r *fakeRoutes) overlay(*site.State) {}

func (r *fakeRoutes) revision() uint64 { return 0 }
func (r *fakeRoutes) canSteer() error  { return nil }

func (r *fakeRoutes) steer(now time.Time, id string, rules []job.Steering, _ time.Duration, done func(time.Time, error)) {
	r.with(func() {
		if !r.deaf {
			r.rules[id] = rules
		}
	})
	if r.steered(id) {
		done(now, nil)
	}
}

func (r *fakeRoutes) steered(id string) (steered bool) {
	r.with(func() { steered = r.rules[id] != nil })
	return steered
}

func (r *fakeRoutes) unsteer(_ time.Time, id string) { r.with(func() { delete(r.rules, id) }) }

func (r *fakeRoutes) record(now time.Time, who, what string, done func(time.Time, error)) {
	r.with(func() { r.records = append(r.records, who+": "+what) })
	done(now, nil)
}

type noAgents struct{}

func (noAgents) Send(string, *pb.ConnectResponse) {}
func (noAgents) Broadcast(*pb.ConnectResponse)    {}

// countingStore counts the writes that concern jobs.
type countingStore struct {
	storetest.Memory
	count atomic.Int64
}

func (s *countingStore) Apply(ctx context.Context, changes ...store.Change) error {
	err := s.Memory.Apply(ctx, changes...)
	if err == nil && slices.ContainsFunc(changes, func(c store.Change) bool { return strings.HasPrefix(c.Key, jobsPrefix) }) {
		s.count.Add(1)
	}
	return err
}

func (s *countingStore) jobWrites() int64 { return s.count.Load() }

// bench runs the drivers of telemetry and jobs on the small site, with an agent on every node, in a synctest bubble.
type bench struct {
	*jobsDriver
	t     *testing.T
	store *countingStore
	fake  *fakeRoutes
	stop  func()
	// editSite changes the site of the terms to come.
	editSite func(*site.Site)
}

func withJobs(t *testing.T, play func(b *bench)) {
	synctest.Test(t, func(t *testing.T) {
		b := &bench{t: t, store: &countingStore{}}
		b.lead(ledger.Options{MinGain: job.AnyGain})
		defer func() { b.stop() }()
		play(b)
	})
}

// lead ends the term in good order, and starts a new leader's over the same store.
func (b *bench) lead(options ledger.Options) {
	if b.stop != nil {
		b.stop()
	}
	s, log := sitetest.Small(), slog.New(slog.DiscardHandler)
	if b.editSite != nil {
		b.editSite(s)
	}
	ctx, cancel := context.WithCancel(b.t.Context())
	e := env{Config{Site: s, Store: b.store, Metrics: prometheus.NewRegistry(), Log: log, Jobs: options}, NewLoop(ctx, b.store, noAgents{}, log)}
	agents, err := openTelemetry(ctx, e)
	b.check(err)
	for _, name := range append(convertAll(s.Nodes, func(n site.Node) string { return n.Name }), "oss1", "oss2", "oss3", "oss4") {
		_, err := agents.register(time.Now(), &pb.Registration{Name: name, Protocol: resource.Protocol})
		b.check(err)
	}
	b.fake = &fakeRoutes{rules: map[string][]job.Steering{}}
	b.jobsDriver, err = openJobs(ctx, e, agents, b.fake)
	b.check(err)
	var running sync.WaitGroup
	running.Go(e.Loop.Run)
	b.stop = func() { e.Loop.Flush(ctx); cancel(); running.Wait() }
	synctest.Wait()
}

func (b *bench) report(node string, report *pb.Report) (err error) {
	b.check(b.Loop.Do(b.t.Context(), func(now time.Time) { err = b.telemetry.report(now, node, report) }))
	return err
}

func (b *bench) list(state func(ledger.State) bool) []*pb.JobStatus {
	return convertAll(slices.DeleteFunc(b.all(), func(s ledger.Status) bool { return !state(s.State) }), jobToProto)
}

func (b *bench) Running() []*pb.JobStatus {
	return b.list(func(s ledger.State) bool { return s == ledger.Running })
}

func (b *bench) Finished() []*pb.JobStatus {
	return b.list(func(s ledger.State) bool { return s != ledger.Running })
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
	b.view()
	synctest.Wait()
	for _, found := range b.all() {
		if found.ID == id && found.State == ledger.Running {
			return found.Advice
		}
	}
	return nil
}

func (b *bench) promised() (sum float64) {
	b.check(b.Loop.Do(b.t.Context(), func(time.Time) { _, sum = b.ledger.Totals() }))
	return sum
}

// traffic is the load by resource that an advice causes at a share of its predicted rate.
func (b *bench) traffic(spec job.Spec, advice *job.Advice, share float64) []float64 {
	score, err := place.Evaluate(site.NewState(b.Site), spec, advice)
	b.check(err)
	load := make([]float64, b.Site.Resources())
	for _, use := range score.Bytes {
		load[use.Resource] = use.Share / score.Total * score.Rate * share
	}
	return load
}

// tick has every agent report one interval as real ones do: servers at once, the rest spread over 5 s.
// Own is in job_stats under statsID, unless that is empty; others is added to it. Either may be nil.
func (b *bench) tick(statsID string, own, others []float64, withServers bool) {
	load := func(kind site.Kind, id int) (mine, all float64) {
		r := b.Site.Resource(kind, id)
		if own != nil {
			mine = own[r]
		}
		all = mine
		if others != nil {
			all += others[r]
		}
		return mine, all
	}
	for id, ost := range b.Site.OSTs {
		mine, all := load(site.KindOST, id)
		report := &pb.OstReport{Filesystem: "scratch", Index: uint32(ost.Index), Witness: pb.OstWitness_OST_WITNESS_SERVER, WrittenBytesPerSecond: &all}
		if mine > 0 && statsID != "" {
			report.Jobs = []*pb.JobRate{{JobId: statsID, WrittenBytesPerSecond: mine, Bytes: uint64(5 * mine)}}
		}
		if withServers {
			b.check(b.report(b.Site.Servers[ost.Server].Name, &pb.Report{Osts: []*pb.OstReport{report}}))
		}
	}
	for id, node := range b.Site.Nodes {
		report := &pb.Report{}
		for direction, back := range map[string]string{"x+": "x-", "x-": "x+", "y+": "y-", "y-": "y+", "z+": "z-", "z-": "z+"} {
			out, _ := b.Site.Fabric.LinkFrom(node.Place, direction)
			_, neighbour := b.Site.Fabric.Ends(out)
			in, _ := b.Site.Fabric.LinkFrom(neighbour, back)
			_, all := load(site.KindLink, int(in))
			report.Links = append(report.Links, &pb.LinkRate{Direction: direction, ArrivingBytesPerSecond: all})
		}
		if router, ok := b.Site.Router(node.Name); ok {
			_, all := load(site.KindRouter, int(router))
			report.Router = &pb.RouterReport{ForwardedBytesPerSecond: &all}
		}
		b.check(b.report(node.Name, report))
		if id%16 == 15 {
			time.Sleep(5 * time.Second * 16 / time.Duration(len(b.Site.Nodes)))
		}
	}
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
