package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"ostler.example/ostler/integration/internal/rig"
	"ostler.example/ostler/internal/launch/remote"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/wire"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// measureDeaths cuts the power of routers on different nets, one after another.
func (b *scaleBench) measureDeaths(ctx context.Context) error {
	b.favour(4, func(s *shard) bool { return s.rank != idleRank })
	defer b.schedule()
	var times, timed []time.Duration
	for _, id := range b.doomed() {
		router := b.site.Routers[id].Name
		b.dead = append(b.dead, router)
		departures, err := b.shards.kill(router, true, 5*time.Second)
		if err != nil {
			return err
		}
		if err := until(ctx, func() (bool, error) { return slices.Contains(b.routersOut(ctx), router), nil }); err != nil {
			return fmt.Errorf("%s was never found dead: %w", router, err)
		}
		if err := errors.Join(pause(ctx, 3*time.Second), b.waitSettled(ctx)); err != nil {
			return err
		}
		err = until(ctx, func() (bool, error) {
			departures, err = b.shards.ask(request{})
			return !slices.ContainsFunc(departures, func(d departure) bool { return !d.Off }), err
		})
		if err != nil {
			return fmt.Errorf("some nodes are still on %s: %w", router, err)
		}
		var own []time.Duration
		for _, d := range departures {
			if own = append(own, d.After); !d.Idle {
				timed = append(timed, d.After)
			}
		}
		if times = append(times, own...); len(own) > 0 {
			fmt.Fprintf(b.out, "%s was left by %d nodes, from %.2f to %.2f s after its death\n", router, len(own), slices.Min(own).Seconds(), slices.Max(own).Seconds())
		}
	}
	show := func(which string, times []time.Duration) {
		b.figure(fmt.Sprintf("dead router: left by %s %d, median", which, len(times)), percentile(times, 0.5).Seconds(), "s", noTarget)
		b.figure(fmt.Sprintf("dead router: left by %s, 99th percentile", which), percentile(times, 0.99).Seconds(), "s", 3)
	}
	if len(times) > 0 {
		show("all", times)
	}
	if 0 < len(timed) && len(timed) < len(times) {
		show("the sample", timed)
	}
	return nil
}

// routersOut names the routers that the leader has taken out of service.
func (b *scaleBench) routersOut(ctx context.Context) (names []string) {
	listed, _ := pb.NewRouteServiceClient(b.conn).ListRouters(ctx, &pb.ListRoutersRequest{}) // none, without a leader
	for _, router := range listed.GetRouters() {
		if site.RouterState(router.GetState()) == site.RouterDown {
			names = append(names, router.GetName())
		}
	}
	return names
}

// measureRecovery kills the leader with SIGKILL, and starts it again if it has no replicas.
func (b *scaleBench) measureRecovery(ctx context.Context) error {
	leader, err := b.leader(ctx)
	if err != nil {
		return err
	}
	b.figure("until now: leader's peak memory", usageOf(leader.PID()).peak/mebibyte, "MiB", 1536)
	b.figure("until now: a compute node's agent, CPU", 100*b.loneCores(), "% of a core", 0.1)
	b.figure("until now: a compute node's agent, peak memory", usageOf(b.lone.PID()).peak/1e6, "MB", 25)
	wrong := map[string]bool{}
	watch := func() {
		for _, router := range b.routersOut(ctx) {
			if !slices.Contains(b.dead, router) {
				wrong[router] = true
			}
		}
	}
	// Those that must return run before the other nodes, but behind the controllers. Some servers are always among them.
	returning := func(s *shard) bool {
		return s.rank == serverRank || s.favourite == leader.Address || b.replicas == 1 && s.rank >= timedRank
	}
	b.favour(14, returning)
	defer b.schedule()
	if _, err := slices.DeleteFunc(slices.Clone(b.shards), func(s *shard) bool { return !returning(s) }).ask(request{Collect: true}); err != nil {
		return err
	}
	// The simulated nodes first catch up with what they have been kept from.
	if err := pause(ctx, b.window/2); err != nil {
		return err
	}
	// A dead router's stream to a follower would otherwise be counted for an agent that is missing.
	all := len(b.names) - len(b.dead)
	if err := until(ctx, func() (bool, error) { return b.replicas == 1 || b.connected(ctx) <= all, b.rest(ctx) }); err != nil {
		return err
	}
	began := time.Now()
	leader.Kill()
	target := 5.0
	if b.replicas == 1 {
		if target, err = noTarget, leader.Start(); err != nil {
			return err
		}
	}
	for answered := false; !answered && ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		launcher := remote.New(b.conn)
		launcher.Once = true
		b.conn.ResetConnectBackoff()
		_, err := launcher.Advise(ctx, &pb.AdviseRequest{JobId: "first", Spec: wire.SpecToProto(b.jobAt(0, 0, 1))})
		answered = err == nil
	}
	b.figure("recovery: advice flows again after", time.Since(began).Seconds(), "s", target)
	b.favour(9, returning)
	meters := b.meterAll()
	nearlyAll := sync.OnceFunc(func() { b.figure("recovery: 99% of the agents back after", time.Since(began).Seconds(), "s", noTarget) })
	err = until(ctx, func() (bool, error) {
		if err := b.rest(ctx); err != nil {
			return false, err
		}
		watch()
		back := b.connected(ctx)
		if 100*back >= 99*all {
			nearlyAll()
		}
		return back >= all, nil
	})
	if err != nil {
		return fmt.Errorf("not every agent came back: %w", err)
	}
	b.figure("recovery: every agent back after", time.Since(began).Seconds(), "s", 60)
	controllers, nodes := meters()
	b.figure("recovery: meanwhile, the controllers' CPU", controllers, "cores", noTarget)
	b.figure("recovery: meanwhile, the simulated nodes' CPU", nodes, "cores", noTarget)
	next, err := b.leader(ctx)
	if err != nil {
		return err
	}
	b.figure("recovery: meanwhile, reports", rig.Scrape(next.HTTP).Sum("ostler_reports_total")/time.Since(began).Seconds(), "a second", noTarget)
	// A new leader gives absent routers a grace period, so a wrong verdict could come late.
	err = until(ctx, func() (bool, error) { watch(); return time.Since(began) > b.window*4/3, nil })
	b.figure("recovery: routers wrongly declared down", float64(len(wrong)), "", 0)
	b.figure("recovery: jobs that were given new advice", rig.Scrape(next.HTTP).Sum("ostler_advice_pushed_total"), "", noTarget)
	for _, c := range b.controllers {
		if c.Running() {
			b.figure("recovery: a controller's peak memory", usageOf(c.PID()).peak/mebibyte, "MiB", 1536)
		}
	}
	return err
}
