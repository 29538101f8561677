package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/procfs"

	"ostler.example/ostler/integration/internal/rig"
	"ostler.example/ostler/internal/launch/remote"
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
func (b *scaleBench) launchSteadily(ctx context.Context, launcher *remote.Controller, s series) ([]time.Duration, error) {
	times, failures := make([]time.Duration, s.count), make([]error, s.count)
	var launches sync.WaitGroup
	for i := 0; i < s.count && pause(ctx, s.every) == nil; i++ {
		launches.Go(func() { times[i], failures[i] = b.launch(ctx, launcher, fmt.Sprint(s.name, "-", i), s.stripes) })
	}
	launches.Wait()
	return times, cmp.Or(append(failures, ctx.Err())...)
}

func (b *scaleBench) measureLaunches(ctx context.Context) error {
	leader, err := b.leader(ctx)
	if err != nil {
		return err
	}
	defer b.giveWayTo(leader)()
	// Through a follower that yields, a launch would wait for that follower's turn.
	conn, err := b.dial(leader.Address)
	if err != nil {
		return err
	}
	launcher := remote.New(conn)
	if _, err := b.launch(ctx, launcher, "handshake", 1); err != nil {
		return err
	}
	for _, s := range []series{{"one-stripe", b.launches, 1, 100 * time.Millisecond}, {"any-stripes", (b.launches + 1) / 2, 0, 330 * time.Millisecond}} {
		cores := meter(leader.PID())
		times, err := b.launchSteadily(ctx, launcher, s)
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
		if _, err := b.launchSteadily(ctx, remote.New(b.conn), series{fmt.Sprint("soak", elapsed.Seconds()), int(10 * step.Seconds()), 1, 100 * time.Millisecond}); err != nil {
			return err
		}
		b.figure(fmt.Sprint("soak: etcd's file after ", elapsed), rig.Scrape(b.controllers[0].HTTP)["ostler_etcd_size_bytes"]/mebibyte, "MiB", noTarget)
	}
	return nil
}
