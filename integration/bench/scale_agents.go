package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// agentsPerProcess keeps each process of agents far from any usual limit on open files.
const agentsPerProcess = 7000

// doomed returns the routers that will lose power, each of another net.
func (b *scaleBench) doomed() (routers []site.RouterID) {
	for _, net := range b.site.Nets {
		if len(routers) < b.deaths && net.Managed && len(net.Routers) > 1 && !slices.Contains(routers, net.Routers[0]) {
			routers = append(routers, net.Routers[0])
		}
	}
	return routers
}

// A rank says how far agents must yield. On a real machine each has a node of its own. Here none may take the
// controller's turn, nor that of the routers, whose lateness would pass for a failure.
type rank int

const (
	routerRank rank = iota
	serverRank
	timedRank // clients whose failover should not wait for that of all the others
	idleRank
)

// scheduling gives each rank its turn, as a rule and while routers die.
// A thread that is merely nice finishes its slice before the controller may run; an idle one does not.
var scheduling = map[rank]struct{ usual, failover unix.SchedAttr }{
	serverRank: {unix.SchedAttr{Nice: 15}, unix.SchedAttr{Nice: 4}},
	timedRank:  {unix.SchedAttr{Policy: unix.SCHED_IDLE}, unix.SchedAttr{Nice: 4}},
	idleRank:   {unix.SchedAttr{Policy: unix.SCHED_IDLE}, unix.SchedAttr{Policy: unix.SCHED_IDLE}},
}

// byRank draws the timed clients evenly from those that use a router that will die.
func (b *scaleBench) byRank(names []string) map[rank][]string {
	index, states, doomed := route.NewIndex(b.site, b.site.Routes), site.NewState(b.site).Routers, b.doomed()
	groups, users := map[rank][]string{}, []string{}
	for _, name := range names {
		id, _ := b.site.Node(name)
		uses := func(router site.RouterID) bool {
			return slices.Contains(index.List(b.site.Routers[router].Nets[0], id).Best(states), router)
		}
		switch _, isRouter := b.site.Router(name); {
		case isRouter:
			groups[routerRank] = append(groups[routerRank], name)
		case !isCompute(b.site, name):
			groups[serverRank] = append(groups[serverRank], name)
		case slices.ContainsFunc(doomed, uses):
			users = append(users, name)
		default:
			groups[idleRank] = append(groups[idleRank], name)
		}
	}
	for i, name := range users {
		r := idleRank
		if b.timed == 0 || i*b.timed%len(users) < b.timed {
			r = timedRank
		}
		groups[r] = append(groups[r], name)
	}
	return groups
}

// schedule gives every thread of the shards its turn, which new threads inherit. Only root may raise one.
func (all shards) schedule(failover bool) error {
	for _, s := range all {
		turn, yields := scheduling[s.rank]
		if failover {
			turn.usual = turn.failover
		}
		threads, _ := procfs.AllThreads(s.process.Process.Pid) // one that has ended fails the run soon enough
		for _, thread := range threads {
			if !yields {
				break
			}
			if err := unix.SchedSetAttr(thread.PID, &turn.usual, 0); err != nil && !errors.Is(err, unix.ESRCH) {
				return err
			}
		}
	}
	return nil
}

func (b *scaleBench) schedule(failover bool) {
	if err := b.shards.schedule(failover); err != nil {
		fmt.Fprintf(b.out, "cannot set the simulated nodes' priority, so the next figures may be worse: %v\n", err)
	}
}

// startAgents returns when all are connected and have applied their routes.
func (b *scaleBench) startAgents(ctx context.Context) error {
	alone, began := b.compute[0], time.Now()
	groups := b.byRank(slices.DeleteFunc(slices.Clone(b.names), func(name string) bool { return name == alone }))
	// Each process connects before it yields: among thousands that are reporting, a handshake would wait for seconds.
	running := 0
	for r := range idleRank + 1 {
		processes := 1 + len(groups[r])/agentsPerProcess
		for names := range slices.Chunk(groups[r], 1+len(groups[r])/processes) {
			started, err := startShards(shardConfig{
				Site: b.sitePath, Controller: strings.Join(b.addresses(), ","), Agents: names, Certificates: b.dir,
				CommandTime: 10 * time.Millisecond, StartEvery: 3 * time.Millisecond,
			}, 1)
			b.shards, b.undo, running = append(b.shards, started...), append(b.undo, started.stop), running+len(names)
			if err == nil {
				err = b.waitConnected(ctx, running)
			}
			if err != nil {
				return err
			}
			started[0].rank = r
			b.schedule(false)
		}
	}
	// The first nodes to connect are chosen to survey the file systems, which the one that is measured must not be.
	if err := b.startLoneAgent(ctx, alone); err != nil {
		return err
	}
	if err := b.waitConnected(ctx, len(b.names)); err != nil {
		return err
	}
	b.figure("start: every agent connected after", time.Since(began).Seconds(), "s", noTarget)
	began = time.Now()
	routes := pb.NewRouteServiceClient(b.conn)
	if _, err := routes.SetApplying(ctx, &pb.SetApplyingRequest{On: true}); err != nil {
		return err
	}
	err := b.waitSettled(ctx)
	b.figure("start: routes applied everywhere after", time.Since(began).Seconds(), "s", noTarget)
	return err
}

func (b *scaleBench) waitSettled(ctx context.Context) error {
	var rollout *pb.GetRolloutResponse
	err := until(ctx, func() (bool, error) {
		rollout, _ = pb.NewRouteServiceClient(b.conn).GetRollout(ctx, &pb.GetRolloutRequest{}) // asked again if it fails
		return rollout.GetRollout().GetSettled(), b.rest(ctx)
	})
	if err != nil {
		return fmt.Errorf("the roll-out stopped at %v: %w", rollout, err)
	}
	return nil
}

// rest keeps the benchmark's own questions, each of which looks over all agents, from being much of the load.
func (b *scaleBench) rest(ctx context.Context) error {
	return pause(ctx, time.Duration(len(b.names))*40*time.Microsecond)
}

// connected counts the agents that the leader has registered.
func (b *scaleBench) connected(ctx context.Context) (count int) {
	status, _ := pb.NewStatusServiceClient(b.conn).GetStatus(ctx, &pb.GetStatusRequest{}) // none, without a leader
	for _, role := range status.GetAgents() {
		count += int(role.GetConnected())
	}
	return count
}

func (b *scaleBench) waitConnected(ctx context.Context, want int) error {
	count := 0
	if err := until(ctx, func() (bool, error) { count = b.connected(ctx); return count >= want, b.rest(ctx) }); err != nil {
		return fmt.Errorf("%d of %d agents connected: %w", count, len(b.names), err)
	}
	return nil
}
