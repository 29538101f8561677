package integration

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"ostler.example/ostler/internal/launch/remote"
	"ostler.example/ostler/internal/resource"
	pb "ostler.example/ostler/proto/ostler/v1"
)

var (
	// faultAgents run as processes. faultProbes are played by the checker, to see the versions that agents get.
	faultAgents = []string{"nid024", "nid025", "nid026"}
	faultProbes = []string{"nid027", "nid028"}
	// faultRouters are drained and undrained; each is on another net.
	faultRouters = []string{"nid042", "nid052"}
)

const (
	launcherCount   = 3
	jobsPerLauncher = 6
	callTimeout     = 700 * time.Millisecond
)

// workload makes calls, each to any replica, and checks the answers against what was acknowledged.
// Each job, router and the site is changed by one goroutine alone, so its history is a sequence.
type workload struct {
	t        *testing.T
	replicas []*grpc.ClientConn
	checker
	launchers [launcherCount]struct {
		jobs   []*trackedJob
		booked int
	}
	drained  map[string]*register[bool]
	site     register[string]
	sites    int
	versions map[string]*pb.Version
	probing  sync.Mutex // guards versions
}

// trackedJob is a job that may be running.
type trackedJob struct {
	id      string
	running register[bool]
	version uint64
}

func newWorkload(t *testing.T, addresses []string) *workload {
	w := &workload{t: t, drained: map[string]*register[bool]{}, site: register[string]{value: "small"}, versions: map[string]*pb.Version{}}
	for _, address := range addresses {
		w.replicas = append(w.replicas, dial(t, address))
	}
	for _, router := range faultRouters {
		w.drained[router] = &register[bool]{}
	}
	return w
}

// try makes one call to any replica.
func (w *workload) try(timeout time.Duration, call func(context.Context, *grpc.ClientConn) error) error {
	ctx, cancel := context.WithTimeout(w.t.Context(), timeout)
	defer cancel()
	conn := w.replicas[rand.IntN(len(w.replicas))]
	conn.ResetConnectBackoff()
	return call(ctx, conn)
}

// work runs until ctx ends, and lets the calls under way finish.
func (w *workload) work(ctx context.Context) {
	var workers sync.WaitGroup
	repeat := func(about time.Duration, step func()) {
		workers.Go(func() {
			for ctx.Err() == nil {
				select {
				case <-time.After(rand.N(2 * about)):
					step()
				case <-ctx.Done():
				}
			}
		})
	}
	for i := range w.launchers {
		repeat(30*time.Millisecond, func() { w.launch(i) })
	}
	for _, router := range faultRouters {
		repeat(300*time.Millisecond, func() { w.toggleDrain(router) })
	}
	for _, node := range faultProbes {
		repeat(20*time.Millisecond, func() { w.probe(node) })
	}
	repeat(1500*time.Millisecond, w.changeSite)
	workers.Wait()
}

// launch looks at one of a launcher's jobs, and then books a new one, repeats a booking or releases.
func (w *workload) launch(launcher int) {
	l := &w.launchers[launcher]
	live := slices.DeleteFunc(slices.Clone(l.jobs), func(j *trackedJob) bool { return !j.running.value })
	if len(l.jobs) > 0 {
		_ = w.readJob(l.jobs[rand.IntN(len(l.jobs))]) // a read that fails shows nothing
	}
	switch {
	case len(live) >= jobsPerLauncher:
		w.release(live[rand.IntN(len(live))])
	case len(live) > 0 && rand.IntN(4) == 0:
		w.book(live[rand.IntN(len(live))])
	default:
		l.booked++
		l.jobs = append(l.jobs, &trackedJob{id: fmt.Sprintf("job-%d-%d", launcher, l.booked)})
		w.book(l.jobs[len(l.jobs)-1])
	}
}

func launcherOn(conn *grpc.ClientConn) *remote.Controller {
	launcher := remote.New(conn)
	launcher.Once = true
	return launcher
}

func (w *workload) book(j *trackedJob) {
	err := w.try(callTimeout, func(ctx context.Context, conn *grpc.ClientConn) error {
		advice, err := launcherOn(conn).Advise(ctx, smallJob(j.id))
		if err == nil {
			w.sawAdvice(j, advice.Version)
		}
		return err
	})
	j.running.wrote(true, err)
	w.count("bookings", err)
}

func (w *workload) release(j *trackedJob) {
	err := w.try(callTimeout, func(ctx context.Context, conn *grpc.ClientConn) error {
		return launcherOn(conn).Release(ctx, j.id, false)
	})
	j.running.wrote(false, err)
	w.count("releases", err)
}

func (w *workload) readJob(j *trackedJob) error {
	return w.try(callTimeout, func(ctx context.Context, conn *grpc.ClientConn) error {
		got, err := pb.NewJobServiceClient(conn).GetJob(ctx, &pb.GetJobRequest{JobId: j.id})
		if err != nil && status.Code(err) != codes.NotFound {
			return err
		}
		w.sawJob(j, got.GetJob())
		return nil
	})
}

func (w *workload) toggleDrain(router string) {
	_ = w.try(callTimeout, func(ctx context.Context, conn *grpc.ClientConn) error { return w.readDrains(ctx, conn, router) })
	drain := !w.drained[router].value
	err := w.try(callTimeout, func(ctx context.Context, conn *grpc.ClientConn) (err error) {
		if drain {
			_, err = pb.NewRouteServiceClient(conn).Drain(ctx, &pb.DrainRequest{Routers: router, Reason: "a test"})
		} else {
			_, err = pb.NewRouteServiceClient(conn).Undrain(ctx, &pb.UndrainRequest{Routers: router, Reason: "a test"})
		}
		return err
	})
	w.drained[router].wrote(drain, err)
	w.count("drains and undrains", err)
}

func (w *workload) changeSite() {
	_ = w.try(callTimeout, func(ctx context.Context, conn *grpc.ClientConn) error { _, err := w.readSite(ctx, conn); return err })
	w.sites++
	name := fmt.Sprint("small-", w.sites)
	err := w.try(callTimeout, func(ctx context.Context, conn *grpc.ClientConn) error {
		return applySite(ctx, conn, renamedSite(w.t, name), "")
	})
	w.site.wrote(name, err)
	w.count("site changes", err)
}

// probe is an agent for a moment, on any replica.
func (w *workload) probe(node string) {
	_ = w.try(400*time.Millisecond, func(ctx context.Context, conn *grpc.ClientConn) error { // it ends by its timeout
		stream, err := pb.NewAgentServiceClient(conn).Connect(ctx)
		if err == nil {
			err = stream.Send(&pb.ConnectRequest{Message: &pb.ConnectRequest_Registration{Registration: &pb.Registration{Name: node, MayApply: true, Protocol: resource.Protocol}}})
		}
		for err == nil {
			var directive *pb.ConnectResponse
			directive, err = stream.Recv()
			if directive.GetOrders() != nil {
				w.sawShare(node, directive.GetOrders().GetVersion())
			}
		}
		return err
	})
}

func (w *workload) releaseAll() {
	for i := range w.launchers {
		for _, j := range w.launchers[i].jobs {
			for j.running.value && w.t.Context().Err() == nil {
				w.release(j)
			}
		}
	}
}
