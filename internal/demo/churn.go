package demo

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/place"
	"ostler.example/ostler/internal/simnode"
	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const (
	// A job comes at each step, and lasts long enough for job_stats to show it twice.
	churnStep  = 2 * time.Second
	maxJobs    = 6
	cycleSteps = 15
)

// churn keeps jobs, other people's traffic and faults coming until the deadline.
func (d *demo) churn(ctx context.Context, deadline time.Time) error {
	d.say("\nFor %v more, jobs come and go, routers and OSTs fail and return, and agents keep the routes.", time.Until(deadline).Round(time.Second))
	limited, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	c := &churner{demo: d, random: rand.New(rand.NewPCG(1, 2))}
	d.mu.Lock()
	c.queue = slices.Sorted(maps.Keys(d.jobs))
	d.mu.Unlock()
	// A call that the deadline cuts short has not failed.
	if err := c.run(limited); err != nil && ctx.Err() == nil && time.Now().Before(deadline) {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.say("In all, %s got advice, and new advice was pushed %s.", counted(d.submitted, "job"), counted(d.pushes, "time"))
	return nil
}

type churner struct {
	*demo
	random *rand.Rand
	queue  []string // the running jobs, oldest first
}

func (c *churner) run(ctx context.Context) error {
	if _, err := c.routes.SetApplying(ctx, &pb.SetApplyingRequest{On: true, Reason: "the demo shows failover"}); err != nil {
		return fmt.Errorf("turning on the applying of routes: %w", err)
	}
	steps := time.NewTicker(churnStep)
	defer steps.Stop()
	for step := 0; ; step++ {
		if err := c.replaceJob(ctx); err != nil {
			return err
		}
		c.disturb(ctx, step%cycleSteps)
		select {
		case <-steps.C:
		case <-ctx.Done():
			return nil
		}
	}
}

func (c *churner) replaceJob(ctx context.Context) error {
	if len(c.queue) >= maxJobs {
		if err := c.release(ctx, c.queue[0]); err != nil {
			return fmt.Errorf("releasing job %s: %w", c.queue[0], err)
		}
		c.queue = c.queue[1:]
	}
	id := fmt.Sprint(1000 + c.submitted)
	switch _, err := c.submit(ctx, id, c.randomSpec()); status.Code(err) {
	case codes.OK:
		c.queue = append(c.queue, id)
	case codes.InvalidArgument, codes.FailedPrecondition:
		// On a small site, the faults of the moment can leave a job no way to run.
	default:
		return err
	}
	return nil
}

func (c *churner) randomSpec() job.Spec {
	// Each file system gets jobs in proportion to its OSTs.
	filesystem := &c.site.Filesystems[c.site.OSTs[c.random.IntN(len(c.site.OSTs))].Filesystem]
	nodes := max(1, min(512, len(c.compute)/8)>>c.random.IntN(4))
	spec := c.newSpec(filesystem, c.random.Float64(), nodes)
	switch c.submitted % 5 {
	case 0:
		spec.Direction = string(site.Read)
	case 1:
		spec.Pattern = job.SharedFile
	case 2:
		spec.Writers = max(1, nodes/4)
	case 3:
		spec.Steer = !c.hasRules && len(c.site.Routers) > 0
	}
	return spec
}

// disturb takes one step of a cycle of troubles, each of which hits the newest job.
func (c *churner) disturb(ctx context.Context, step int) {
	var newest *runningJob
	c.mu.Lock()
	if len(c.queue) > 0 {
		newest = c.jobs[c.queue[len(c.queue)-1]]
	}
	c.mu.Unlock()
	switch {
	case step == 0:
		c.mend(ctx)
	case newest == nil:
	case step == 1:
		c.crowd(newest)
	case step == 3:
		if id, ok := c.victim(newest, site.KindRouter); ok {
			c.setRouter(ctx, site.RouterID(id), site.RouterDown)
		}
	case step == 4:
		if id, ok := c.victim(newest, site.KindOST); ok {
			c.setOST(site.OSTID(id), site.OSTDegraded)
		}
	}
}

func (c *churner) mend(ctx context.Context) {
	for id, state := range c.state.Routers {
		if state != site.RouterUp {
			c.setRouter(ctx, site.RouterID(id), site.RouterUp)
		}
	}
	for id, ost := range c.state.OSTs {
		if ost.Status != site.OSTActive {
			c.setOST(site.OSTID(id), site.OSTActive)
		}
	}
}

// crowd starts traffic that has not asked for advice, from the nodes of a job.
func (c *churner) crowd(j *runningJob) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if score, err := place.EvaluateDefault(c.state, j.spec); err == nil {
		c.machine.SetLoad("others", simnode.Load{Job: "dd.0", Direction: site.Direction(j.spec.Direction), Rates: ratesOf(score, 0.7*score.Rate)})
	}
}
