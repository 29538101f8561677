package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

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

// byNiceness sorts agents by how much they must yield. On a real machine each has a node of its own.
// Here none may take the controller's turn, nor that of the routers, whose lateness would pass for a failure;
// and the nodes whose failover is timed should not wait for the others.
func (b *scaleBench) byNiceness(names []string) map[int][]string {
	index, states, doomed := route.NewIndex(b.site, b.site.Routes), site.NewState(b.site).Routers, b.doomed()
	groups := map[int][]string{}
	for _, name := range names {
		id, _ := b.site.Node(name)
		uses := func(router site.RouterID) bool {
			return slices.Contains(index.List(b.site.Routers[router].Nets[0], id).Best(states), router)
		}
		nice := 19
		if _, isRouter := b.site.Router(name); isRouter {
			nice = 0
		} else if !isCompute(b.site, name) {
			nice = 8
		} else if slices.ContainsFunc(doomed, uses) {
			nice = 4
		}
		groups[nice] = append(groups[nice], name)
	}
	return groups
}

// startAgents returns when all are connected and have applied their routes.
func (b *scaleBench) startAgents(ctx context.Context) error {
	alone, began := b.compute[0], time.Now()
	for nice, names := range b.byNiceness(slices.DeleteFunc(slices.Clone(b.names), func(name string) bool { return name == alone })) {
		started, err := startShards(shardConfig{
			Site: b.sitePath, Controller: strings.Join(b.addresses(), ","), Agents: names, Certificates: b.dir,
			CommandTime: 10 * time.Millisecond, StartEvery: 6 * time.Millisecond, ReportOnly: b.reportOnly,
		}, 1+len(names)/agentsPerProcess)
		b.shards, b.undo = append(b.shards, started...), append(b.undo, started.stop)
		if err != nil {
			return err
		}
		for _, s := range started {
			threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", s.process.Process.Pid))
			for _, thread := range threads {
				id, _ := strconv.Atoi(thread.Name())
				_ = syscall.Setpriority(syscall.PRIO_PROCESS, id, nice) // it may have ended; new threads inherit this
			}
		}
	}
	// The first nodes to connect are chosen to survey the file systems, which the one that is measured must not be.
	if err := b.waitConnected(ctx, len(b.names)-1); err != nil {
		return err
	}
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
		return rollout.GetRollout().GetSettled(), nil
	})
	if err != nil {
		return fmt.Errorf("the roll-out stopped at %v: %w", rollout, err)
	}
	return nil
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
	if err := until(ctx, func() (bool, error) { count = b.connected(ctx); return count >= want, nil }); err != nil {
		return fmt.Errorf("%d of %d agents connected: %w", count, len(b.names), err)
	}
	return nil
}
