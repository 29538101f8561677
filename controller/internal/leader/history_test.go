package leader

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"ostler.example/ostler/controller/internal/auth"
	"ostler.example/ostler/controller/internal/store/storetest"
	"ostler.example/ostler/internal/resource"
	"ostler.example/ostler/internal/site/sitetest"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// leadSmallSite runs a whole leader, with an agent on oss1, until stop ends its term in good order.
func leadSmallSite(t *testing.T, kv *storetest.Memory) (l *Leader, stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	l, err := Open(ctx, Config{Site: sitetest.Small(), Store: kv, Agents: noAgents{}, Metrics: prometheus.NewRegistry(), Log: slog.New(slog.DiscardHandler)})
	if err == nil {
		err = l.Register(time.Now(), &pb.Registration{Name: "oss1", Protocol: resource.Protocol})
	}
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	running.Go(l.Run)
	return l, func() { l.Flush(ctx); cancel(); running.Wait() }
}

// crowdOST has jobs 7 and secret.2000 fill OST 0 for a minute, with so many reports, while OST 4 is read-only.
func crowdOST(l *Leader, reports int) {
	interval := time.Minute / time.Duration(reports)
	job := func(id string, uid uint32, rate float64) *pb.JobRate {
		return &pb.JobRate{JobId: id, Uid: &uid, WrittenBytesPerSecond: rate, Bytes: uint64(rate * interval.Seconds())}
	}
	for range reports {
		report := &pb.Report{Osts: []*pb.OstReport{{
			Filesystem: "scratch", Witness: pb.OstWitness_OST_WITNESS_SERVER, State: pb.OstState_OST_STATE_ACTIVE,
			WrittenBytesPerSecond: new(800e6), Jobs: []*pb.JobRate{job("secret.2000", 2000, 700e6), job("7", 1000, 100e6)},
		}, {Filesystem: "scratch", Index: 4, Witness: pb.OstWitness_OST_WITNESS_SERVER, State: pb.OstState_OST_STATE_READ_ONLY}}}
		l.Post(func(now time.Time) { _ = l.Report(now, "oss1", report) })
		time.Sleep(interval)
	}
}

func TestAUserLearnsNothingOfAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, stop := leadSmallSite(t, &storetest.Memory{})
		defer stop()
		user := auth.WithCaller(t.Context(), auth.Identity{UID: new(uint32(1000))})
		// Anybody may book a job under another's id in job_stats.
		booking := asking("mine", smallJob("nid[000-003]"))
		booking.StatsId = "secret.2000"
		must(0, l.jobs.Advise(booking, sink[pb.AdviseResponse]{ctx: user, take: func(*pb.AdviseResponse) {}}))
		crowdOST(l, 12)

		answers := func(ctx context.Context) string {
			all := []any{must(l.history.GetWhy(ctx, &pb.GetWhyRequest{JobId: "7"})), must(l.history.ListEvents(ctx, nil))}
			for _, by := range []string{"job", "user", "ost", "server"} {
				all = append(all, must(l.history.GetTop(ctx, &pb.GetTopRequest{By: by})))
			}
			return fmt.Sprint(all...)
		}
		if text := answers(user); strings.Contains(text, "secret") || strings.Contains(text, `"2000"`) || !strings.Contains(text, "busy-neighbour") {
			t.Errorf("a user is told: %s", text)
		}
		if text := answers(t.Context()); !strings.Contains(text, `The busiest was job \"secret.2000\"`) {
			t.Errorf("an administrator is told: %s", text)
		}
		if _, err := l.history.GetWhy(user, &pb.GetWhyRequest{JobId: "secret.2000"}); status.Code(err) != codes.NotFound {
			t.Errorf("asking why another's job was slow: got %v, want NotFound", err)
		}
		answer, load := must(l.history.GetWhy(user, &pb.GetWhyRequest{JobId: "mine"})), must(l.history.GetLoad(user, &pb.GetLoadRequest{Kind: "job", Name: "mine"}))
		if !answer.GetBooked() || answer.GetWrittenBytes() > 0 || len(load.GetPoints()) > 0 {
			t.Errorf("a booking under another's id shows %v and %v", answer, load)
		}
	})
}

func TestOnlyAnAdministratorReadsADrainsNote(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, stop := leadSmallSite(t, &storetest.Memory{})
		defer stop()
		osts, routes := ostService{ostsDriver: l.osts, orders: make(orderQueue, 1)}, routeService{routesDriver: l.routes, orders: make(orderQueue, 1)}
		must(osts.SetDrained(t.Context(), &pb.SetDrainedRequest{Osts: []string{"scratch-OST0001"}, Drained: true, Reason: "secret filled it"}))
		must(routes.Drain(t.Context(), &pb.DrainRequest{Routers: "nid042", Reason: "secret broke it"}))
		time.Sleep(time.Minute)
		for _, caller := range []auth.Identity{{UID: new(uint32(1000))}, {Admin: true, Scheduler: true}} {
			ctx := auth.WithCaller(t.Context(), caller)
			for _, answer := range []any{
				must(osts.ListOsts(ctx, nil)), must(routes.ListRouters(ctx, nil)), must(l.statusService().GetStatus(ctx, nil)), must(l.history.ListEvents(ctx, nil)),
			} {
				if text := fmt.Sprint(answer); strings.Contains(text, "secret") != caller.Admin || !strings.Contains(text, "drain") {
					t.Errorf("%+v is told: %s", caller, text)
				}
			}
		}
	})
}

func TestHistoryOutlastsItsLeaderAndItsWritesDoNotGrowWithReports(t *testing.T) {
	writes := map[int]int{}
	for _, reports := range []int{12, 600} {
		synctest.Test(t, func(t *testing.T) {
			kv := &storetest.Memory{}
			l, stop := leadSmallSite(t, kv)
			crowdOST(l, reports)
			writes[reports] = kv.Writes()
			stop()
			l, stop = leadSmallSite(t, kv)
			defer stop()
			if answer := must(l.history.GetWhy(t.Context(), &pb.GetWhyRequest{JobId: "7"})); answer.GetWrittenBytes() != 6e9 || len(answer.GetCauses()) != 1 {
				t.Errorf("the next leader says %v, want 6 GB and a neighbour", answer)
			}
			if events := must(l.history.ListEvents(t.Context(), nil)).GetEvents(); len(events) != 1 || events[0].GetSubject() != "scratch-OST0004" {
				t.Errorf("the next leader has the events %v, want one of OST 4", events)
			}
		})
	}
	if writes[600] > writes[12]+2 { // Whether two writes share a transaction is chance.
		t.Errorf("12 reports cost %d writes, and 600 cost %d", writes[12], writes[600])
	}
}
