package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/procfs"

	"ostler.example/ostler/integration/internal/rig"
	"ostler.example/ostler/internal/launch/remote"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/wire"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const mebibyte = 1 << 20

// usage is what a process has taken so far.
type usage struct {
	at             time.Time
	cpu            float64 // seconds
	resident, peak float64 // bytes
}

func usageOf(pid int) (u usage) {
	u.at = time.Now()
	// A process that has ended shows as zero, and fails the run by its absence.
	threads, _ := procfs.AllThreads(pid)
	for _, thread := range threads {
		if stat, err := thread.Schedstat(); err == nil {
			u.cpu += float64(stat.RunningNanoseconds) / 1e9
		}
	}
	if process, err := procfs.NewProc(pid); err == nil {
		status, _ := process.NewStatus()
		u.resident, u.peak = float64(status.VmRSS), float64(status.VmHWM)
	}
	return u
}

// meter returns a function that gives the cores that a process has used since.
func meter(pid int) func() float64 {
	before := usageOf(pid)
	return func() float64 {
		now := usageOf(pid)
		return (now.cpu - before.cpu) / now.at.Sub(before.at).Seconds()
	}
}

// meterAll is meter for all running controllers together, and for all simulated nodes.
func (b *scaleBench) meterAll() func() (controllers, nodes float64) {
	var ours, theirs []func() float64
	for _, c := range b.controllers {
		if c.Running() {
			ours = append(ours, meter(c.PID()))
		}
	}
	for _, s := range b.shards {
		theirs = append(theirs, meter(s.process.Process.Pid))
	}
	sum := func(meters []func() float64) (cores float64) {
		for _, read := range meters {
			cores += read()
		}
		return cores
	}
	return func() (float64, float64) { return sum(ours), sum(theirs) }
}

func percentile(times []time.Duration, share float64) time.Duration {
	slices.Sort(times)
	return times[int(math.Ceil(share*float64(len(times))))-1]
}

func (b *scaleBench) measureSteady(ctx context.Context) error {
	leader, err := b.leader(ctx)
	if err != nil {
		return err
	}
	meters := map[*rig.Replica]func() float64{}
	for _, c := range b.controllers {
		meters[c] = meter(c.PID())
	}
	all := b.meterAll()
	b.loneCores = meter(b.lone.PID())
	before := rig.Scrape(leader.HTTP)
	if err := pause(ctx, b.window); err != nil {
		return err
	}
	after := rig.Scrape(leader.HTTP)
	rate := func(name string) float64 { return (after.Sum(name) - before.Sum(name)) / b.window.Seconds() }
	b.figure("steady: reports", rate("ostler_reports_total"), "a second", noTarget)
	b.figure("steady: etcd writes", rate("ostler_etcd_writes_total"), "a second", noTarget)
	b.figure("steady: written to etcd", rate("ostler_etcd_written_bytes_total")/1000, "kB/s", noTarget)
	for _, c := range b.controllers {
		role := map[bool]string{true: "leader", false: "follower"}[c == leader]
		b.figure("steady: "+role+"'s CPU", meters[c](), "cores", 1)
		b.figure("steady: "+role+"'s memory", usageOf(c.PID()).resident/mebibyte, "MiB", 1536)
	}
	b.figure("steady: of the leader's memory, stacks", after["go_memstats_stack_inuse_bytes"]/mebibyte, "MiB", noTarget)
	_, generating := all()
	b.figure("steady: the simulated nodes' CPU", generating, "cores", noTarget)
	return nil
}

// series is launches of one kind.
type series struct {
	name           string
	count, stripes int
	every          time.Duration
}

// launchSteadily starts each launch on time, whether or not the earlier ones have their answers.
func (b *scaleBench) launchSteadily(ctx context.Context, s series) ([]time.Duration, error) {
	times, failures := make([]time.Duration, s.count), make([]error, s.count)
	var launches sync.WaitGroup
	for i := 0; i < s.count && pause(ctx, s.every) == nil; i++ {
		launches.Go(func() { times[i], failures[i] = b.launch(ctx, fmt.Sprint(s.name, "-", i), s.stripes) })
	}
	launches.Wait()
	return times, cmp.Or(append(failures, ctx.Err())...)
}

func (b *scaleBench) measureLaunches(ctx context.Context) error {
	leader, err := b.leader(ctx)
	if err != nil {
		return err
	}
	for _, s := range []series{{"one-stripe", b.launches, 1, 100 * time.Millisecond}, {"any-stripes", (b.launches + 1) / 2, 0, 330 * time.Millisecond}} {
		cores := meter(leader.PID())
		times, err := b.launchSteadily(ctx, s)
		if err != nil {
			return err
		}
		title := fmt.Sprintf("%s launches, %.0f a second: ", s.name, 1/s.every.Seconds())
		b.figure(title+"median", percentile(times, 0.5).Seconds()*1000, "ms", noTarget)
		b.figure(title+"90th percentile", percentile(times, 0.9).Seconds()*1000, "ms", noTarget)
		b.figure(title+"99th percentile", percentile(times, 0.99).Seconds()*1000, "ms", 100)
		b.figure(title+"leader's CPU", cores(), "cores", noTarget)
	}
	return nil
}

func (b *scaleBench) measureSoak(ctx context.Context) error {
	const step = 30 * time.Second
	for elapsed := step; elapsed <= b.soak; elapsed += step {
		if _, err := b.launchSteadily(ctx, series{fmt.Sprint("soak", elapsed.Seconds()), int(10 * step.Seconds()), 1, 100 * time.Millisecond}); err != nil {
			return err
		}
		b.figure(fmt.Sprint("soak: etcd's file after ", elapsed), rig.Scrape(b.controllers[0].HTTP)["ostler_etcd_size_bytes"]/mebibyte, "MiB", noTarget)
	}
	return nil
}

// measureDeaths cuts the power of routers on different nets, one after another.
func (b *scaleBench) measureDeaths(ctx context.Context) error {
	b.schedule(true)
	defer b.schedule(false)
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
	meters := b.meterAll()
	err = until(ctx, func() (bool, error) {
		if err := b.rest(ctx); err != nil {
			return false, err
		}
		watch()
		return b.connected(ctx) >= len(b.names)-len(b.dead), nil
	})
	if err != nil {
		return fmt.Errorf("not every agent came back: %w", err)
	}
	b.figure("recovery: every agent back after", time.Since(began).Seconds(), "s", 60)
	controllers, nodes := meters()
	b.figure("recovery: meanwhile, the controllers' CPU", controllers, "cores", noTarget)
	b.figure("recovery: meanwhile, the simulated nodes' CPU", nodes, "cores", noTarget)
	// A new leader gives absent routers a grace period, so a wrong verdict could come late.
	err = until(ctx, func() (bool, error) { watch(); return time.Since(began) > b.window*4/3, nil })
	b.figure("recovery: routers wrongly declared down", float64(len(wrong)), "", 0)
	if leader := b.cluster.Leader(); leader != nil {
		b.figure("recovery: jobs that were given new advice", rig.Scrape(leader.HTTP).Sum("ostler_advice_pushed_total"), "", noTarget)
	}
	for _, c := range b.controllers {
		if c.Running() {
			b.figure("recovery: a controller's peak memory", usageOf(c.PID()).peak/mebibyte, "MiB", 1536)
		}
	}
	return err
}
