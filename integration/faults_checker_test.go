package integration

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"

	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// register is what one stored value may be.
type register[T comparable] struct {
	value T // the last that was acknowledged, or seen at an audit
	// A write that failed may yet take effect, even after later ones, since it may be waiting in a paused
	// replica. It stays in doubt until it has been through two audits of a whole and quiet cluster.
	doubted, older []T
}

func (r *register[T]) wrote(value T, err error) {
	if err == nil {
		r.value = value
	} else {
		r.doubted = append(r.doubted, value)
	}
}

func (r *register[T]) allows(value T) bool {
	return value == r.value || slices.Contains(r.doubted, value) || slices.Contains(r.older, value)
}

func (r *register[T]) audited(value T) {
	r.value, r.doubted, r.older = value, nil, r.doubted
}

// checker collects what went wrong, and counts what was checked.
type checker struct {
	mu     sync.Mutex
	found  []string
	counts map[string]int
}

func (c *checker) violate(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.found = append(c.found, time.Now().Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
}

func (c *checker) violations() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.found)
}

func (c *checker) count(what string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.counts == nil {
		c.counts = map[string]int{}
	}
	if err != nil {
		what += " in doubt"
	}
	c.counts[what]++
}

func (c *checker) tally() map[string]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.counts)
}

// sawJob checks a job's status, which is nil if the controller does not know the job.
func (w *workload) sawJob(j *trackedJob, got *pb.JobStatus) (running bool) {
	w.count("reads of jobs", nil)
	running = got.GetState() == pb.JobState_JOB_STATE_RUNNING
	switch {
	case j.running.allows(running):
	case running:
		w.violate("the release of %s was lost: the job has leaked", j.id)
	default:
		w.violate("the acknowledged job %s was lost", j.id)
	}
	if running {
		w.sawAdvice(j, got.GetAdvice().GetVersion())
	}
	return running
}

func (w *workload) sawAdvice(j *trackedJob, version uint64) {
	if version < j.version {
		w.violate("the advice of %s went back from version %d to %d", j.id, j.version, version)
	}
	j.version = version
}

func (w *workload) sawShare(node string, got *pb.Version) {
	w.count("route shares", nil)
	w.probing.Lock()
	defer w.probing.Unlock()
	last := cmp.Or(w.versions[node], got)
	order := cmp.Or(cmp.Compare(got.GetEpoch(), last.GetEpoch()), cmp.Compare(got.GetTerm(), last.GetTerm()), cmp.Compare(got.GetSequence(), last.GetSequence()))
	if order < 0 || got.GetInstallation() != last.GetInstallation() {
		w.violate("the routes of %s went back from {%v} to {%v}", node, last, got)
	}
	w.versions[node] = got
}

func isDrained(state site.RouterState) bool {
	return state == site.RouterDraining || state == site.RouterDrained
}

func (w *workload) sawDrain(router string, state site.RouterState) {
	if !w.drained[router].allows(isDrained(state)) {
		w.violate("the last drain or undrain of %s was lost: it is %s", router, state)
	}
}

func (w *workload) readDrains(ctx context.Context, conn *grpc.ClientConn, router string) error {
	listed, err := pb.NewRouteServiceClient(conn).ListRouters(ctx, &pb.ListRoutersRequest{})
	for _, got := range listed.GetRouters() {
		if got.GetName() == router {
			w.sawDrain(router, site.RouterState(got.GetState()))
		}
	}
	return err
}

func (w *workload) readSite(ctx context.Context, conn *grpc.ClientConn) (*site.State, error) {
	state, err := liveState(ctx, conn)
	if err == nil && !w.site.allows(state.Site.Name) {
		w.violate("the site change to %s was lost: the site is %s", w.site.value, state.Site.Name)
	}
	return state, err
}

// audit compares everything with what was acknowledged, while nothing else runs.
// An error means that the cluster has not converged yet; a violation is final.
func (w *workload) audit() error {
	return w.try(10*time.Second, func(ctx context.Context, conn *grpc.ClientConn) error {
		agents, err := pb.NewStatusServiceClient(conn).ListAgents(ctx, &pb.ListAgentsRequest{})
		if err != nil {
			return err
		}
		for _, name := range faultAgents {
			if !slices.ContainsFunc(agents.GetAgents(), func(a *pb.AgentStatus) bool { return a.GetRegistration().GetName() == name && a.GetConnected() }) {
				return fmt.Errorf("the agent of %s is away", name)
			}
		}
		listed, err := pb.NewJobServiceClient(conn).ListJobs(ctx, &pb.ListJobsRequest{})
		if err != nil {
			return err
		}
		state, err := w.readSite(ctx, conn)
		if err != nil {
			return err
		}
		var promised float64
		for _, ost := range state.OSTs {
			promised += float64(ost.Promised)
		}
		jobs := len(listed.GetJobs())
		if booked := promised / smallJobBytes; math.Abs(booked-float64(jobs)) > 0.01 {
			return fmt.Errorf("the ledger holds the space of %.2f jobs while %d run: one is booked twice, or has leaked", booked, jobs)
		}
		if jobs == 0 && slices.Max(state.Load) > 0 {
			return fmt.Errorf("the ledger holds %v bytes a second while no job runs", slices.Max(state.Load))
		}
		w.auditJobs(listed.GetJobs())
		w.site.audited(state.Site.Name)
		for router, drained := range w.drained {
			id, _ := state.Site.Router(router)
			w.sawDrain(router, state.Routers[id])
			drained.audited(isDrained(state.Routers[id]))
		}
		w.count("audits", nil)
		return nil
	})
}

func (w *workload) auditJobs(listed []*pb.JobStatus) {
	running := map[string]*pb.JobStatus{}
	for _, got := range listed {
		if running[got.GetJobId()] != nil {
			w.violate("%s is booked twice", got.GetJobId())
		}
		running[got.GetJobId()] = got
	}
	for i := range w.launchers {
		l := &w.launchers[i]
		for _, j := range l.jobs {
			j.running.audited(w.sawJob(j, running[j.id]))
			delete(running, j.id)
		}
		l.jobs = slices.DeleteFunc(l.jobs, func(j *trackedJob) bool { return !j.running.value && len(j.running.older) == 0 })
	}
	for id := range running {
		w.violate("%s has leaked: it ended long ago", id)
	}
}
