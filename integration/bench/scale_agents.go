package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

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

// startAgents returns when all are connected and have applied their routes.
func (b *scaleBench) startAgents(ctx context.Context) error {
	if _, err := pb.NewRouteServiceClient(b.conn).SetApplying(ctx, &pb.SetApplyingRequest{On: true}); err != nil {
		return err
	}
	alone, began := b.compute[0], time.Now()
	groups := b.byRank(slices.DeleteFunc(slices.Clone(b.names), func(name string) bool { return name == alone }))
	// A process of clients runs a little before the others until it has connected. Were it far before them,
	// the controllers would drop their silent agents, and the return of those would keep the cores full for good.
	running := 0
	for r := range idleRank + 1 {
		processes := 1 + len(groups[r])/agentsPerProcess
		if r == idleRank {
			processes = (processes + b.replicas - 1) / b.replicas * b.replicas
		}
		for i, names := range slices.Collect(slices.Chunk(groups[r], 1+len(groups[r])/processes)) {
			config := shardConfig{Site: b.sitePath, Controller: strings.Join(b.addresses(), ","), Agents: names, Certificates: b.dir}
			// Those that run already must be left enough of the cores.
			config.CommandTime, config.StartEvery = 10*time.Millisecond, 3*time.Millisecond+time.Duration(running)*250*time.Nanosecond
			if r == idleRank && b.replicas > 1 {
				config.Favourite = b.controllers[i%b.replicas].Address
			}
			started, err := startShards(config, 1)
			b.shards, b.undo, running = append(b.shards, started...), append(b.undo, started.stop), running+len(names)
			if err == nil && r >= timedRank {
				b.setTurn(started[0].process.Process.Pid, unix.SchedAttr{Nice: 17})
			}
			if err == nil {
				err = b.waitConnected(ctx, running)
			}
			if err != nil {
				return err
			}
			started[0].rank = r
			b.schedule()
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
