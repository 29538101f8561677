package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/procfs"
	"gonum.org/v1/gonum/stat"

	"ostler.example/ostler/integration/internal/rig"
	"ostler.example/ostler/internal/hostlist"
)

const mebibyte = 1 << 20

// meter returns a function that gives the CPU time that a process has used since, and the time that has passed.
// Both are in seconds. It reads the scheduler's counts, since those in /proc/PID/stat go by 10 ms.
func meter(pid int) func() (used, took float64) {
	read := func() (seconds float64) {
		threads, _ := procfs.AllThreads(pid) // A process that has ended fails the run by its absence.
		for _, thread := range threads {
			if counts, err := thread.Schedstat(); err == nil {
				seconds += float64(counts.RunningNanoseconds) / 1e9
			}
		}
		return seconds
	}
	before, began := read(), time.Now()
	return func() (float64, float64) { return read() - before, time.Since(began).Seconds() }
}

// peakMemory returns the most resident memory that a process has ever had, in MiB.
func peakMemory(pid int) float64 {
	process, _ := procfs.NewProc(pid)
	status, _ := process.NewStatus()
	return float64(status.VmHWM) / mebibyte
}

func (b *scaleBench) role(r *rig.Replica) string {
	if r == b.leader {
		return "leader"
	}
	return "follower"
}

func (b *scaleBench) measureSteady(ctx context.Context) error {
	before := rig.Scrape(b.leader.HTTP)
	var meters []func() (float64, float64)
	for _, r := range b.cluster.Replicas {
		meters = append(meters, meter(r.PID()))
	}
	if err := pause(ctx, b.window); err != nil {
		return err
	}
	for i, r := range b.cluster.Replicas {
		used, took := meters[i]()
		b.figure("steady: "+b.role(r)+"'s CPU", used/took, "cores", 0.5)
		b.figure("steady: "+b.role(r)+"'s peak memory", peakMemory(r.PID()), "MiB", 1536)
	}
	after := rig.Scrape(b.leader.HTTP)
	if after["ostler_term"] == 0 || after["ostler_term"] != before["ostler_term"] {
		return errors.New("the leader changed during the run; on a busy machine, raise -lease")
	}
	for _, counter := range [][2]string{
		{"reports", "ostler_reports_total"}, {"writes to etcd", "ostler_etcd_writes_total"}, {"advice pushed", "ostler_advice_pushed_total"},
	} {
		b.figure("steady: "+counter[0], (after.Sum(counter[1])-before.Sum(counter[1]))/b.window.Seconds(), "a second", noTarget)
	}
	b.figure("steady: routers that are not up", float64(len(b.site.Routers))-after.Sum("ostler_routers", `state="up"`), "", 0)
	return nil
}

// quieten pauses the compute nodes' reports, whose bursts would drown the cost of one event.
func (b *scaleBench) quieten(ctx context.Context) error {
	b.conditions.Quiet = true
	if _, err := exchange(b.generators, &b.conditions); err != nil {
		return err
	}
	return pause(ctx, time.Second)
}

// measureAdvice launches one job at a time. A process's CPU time includes whatever else it does meanwhile, such as
// a garbage collection. So each job is launched in three separate rounds, and its cost is the middle figure.
func (b *scaleBench) measureAdvice(ctx context.Context) error {
	const rounds = 3
	var all, waits []float64
	byJob := make([][]float64, b.launches)
	for i := range rounds * b.launches {
		n := i % b.launches
		used, took, err := b.launch(ctx, fmt.Sprint("small-", i), b.smallJob(7*n, []int{8, 32, 128}[n/len(b.site.Filesystems)%3]))
		if err != nil {
			return err
		}
		all, byJob[n], waits = append(all, 1000*used), append(byJob[n], 1000*used), append(waits, 1000*took)
	}
	var costs []float64
	for _, figures := range byJob {
		costs = append(costs, percentile(figures, 0.5))
	}
	b.figure("advice: leader's CPU for a job, median", percentile(costs, 0.5), "ms", noTarget)
	b.figure("advice: leader's CPU for a job, 99th percentile", percentile(costs, 0.99), "ms", 50)
	b.figure("advice: all of its CPU in a single launch, mean", stat.Mean(all, nil), "ms", noTarget)
	b.figure("advice: all of its CPU in a single launch, 99th percentile", percentile(all, 0.99), "ms", noTarget)
	b.figure("advice: time to the answer, median", percentile(waits, 0.5), "ms", noTarget)
	b.figure("advice: time to the answer, 99th percentile", percentile(waits, 0.99), "ms", noTarget)
	return nil
}

// measureLargePlan launches small jobs for as long as a plan for the whole machine takes.
func (b *scaleBench) measureLargePlan(ctx context.Context) (err error) {
	var beside []float64
	large, largeTook, ended := b.smallJob(0, 32), 0.0, make(chan error, 1)
	large.Nodes, large.RanksPerNode, large.BytesPerRank = hostlist.Compress(b.compute), 16, 16<<20
	go func() {
		var err error
		_, largeTook, err = b.launch(ctx, "large", large)
		ended <- err
	}()
	for i := 0; err == nil && (i == 0 || len(ended) == 0); i++ {
		var took float64
		_, took, err = b.launch(ctx, fmt.Sprint("beside-", i), b.smallJob(7*i, 32))
		beside = append(beside, 1000*took)
	}
	if err := cmp.Or(err, <-ended); err != nil {
		return err
	}
	b.figure(fmt.Sprintf("advice: time to the answer for %d ranks", 16*len(b.compute)), 1000*largeTook, "ms", noTarget)
	b.figure("advice: time to the answer beside that plan, median", percentile(beside, 0.5), "ms", noTarget)
	b.figure("advice: time to the answer beside that plan, longest", percentile(beside, 1), "ms", noTarget)
	return nil
}

// measureDeaths cuts the power of one router after another, each of another net.
func (b *scaleBench) measureDeaths(ctx context.Context) error {
	var costs, totals, waits []float64
	for _, net := range b.site.Nets {
		if len(costs) == b.deaths || !net.Managed || len(net.Routers) < 2 {
			continue
		}
		name := b.site.Routers[net.Routers[0]].Name
		if slices.Contains(b.conditions.Dead, name) {
			continue
		}
		cores, err := b.otherWork(ctx)
		if err != nil {
			return err
		}
		used, took, err := b.killRouter(ctx, name)
		if err != nil {
			return fmt.Errorf("after the death of %s: %w", name, err)
		}
		costs, totals, waits = append(costs, used-cores*took), append(totals, used), append(waits, took)
	}
	if len(costs) == 0 {
		return errors.New("the site has no net that can lose a router")
	}
	b.figure("dead router: every agent has been told after, median", percentile(waits, 0.5), "s", noTarget)
	b.figure("dead router: its cost to the leader until then, median", percentile(costs, 0.5), "s", 0.5)
	b.figure("dead router: its cost to the leader until then, most", percentile(costs, 1), "s", noTarget)
	b.figure("dead router: all of the leader's CPU until then, median", percentile(totals, 0.5), "s", noTarget)
	return nil
}

// otherWork returns the cores that the leader uses with no event. It takes the least of three rounds of reports,
// since a garbage collection or the rest of the last event would make the next one look cheaper than it is.
func (b *scaleBench) otherWork(ctx context.Context) (cores float64, err error) {
	var samples []float64
	for range 3 {
		leaderCPU := meter(b.leader.PID())
		err = pause(ctx, min(b.window, reportEvery))
		used, took := leaderCPU()
		samples = append(samples, used/took)
	}
	return slices.Min(samples), err
}

// killRouter returns the leader's CPU time, and the time that passed, from a router's death until every agent was told.
func (b *scaleBench) killRouter(ctx context.Context, name string) (used, took float64, err error) {
	b.conditions.Dead = append(b.conditions.Dead, name)
	leaderCPU, next := meter(b.leader.PID()), &b.conditions
	err = until(ctx, 50*time.Millisecond, func() (bool, error) {
		sum, err := exchange(b.generators, next)
		next = nil
		return sum.Uninformed == 0, err
	})
	used, took = leaderCPU()
	if err != nil {
		return 0, 0, err
	}
	return used, took, b.waitSettled(ctx)
}

// measureRecovery kills the leader. Its agents move to the other two replicas.
func (b *scaleBench) measureRecovery(ctx context.Context) error {
	b.conditions.Quiet = false
	if _, err := exchange(b.generators, &b.conditions); err != nil {
		return err
	}
	b.figure("all of the above: leader's peak memory", peakMemory(b.leader.PID()), "MiB", noTarget)
	b.leader.Kill()
	killed := time.Now()
	if err := b.findLeader(ctx); err != nil {
		return err
	}
	if _, _, err := b.launch(ctx, "after", b.smallJob(0, 32)); err != nil {
		return err
	}
	b.figure("leader killed: advice flows after", time.Since(killed).Seconds(), "s", noTarget)
	if err := b.waitSettled(ctx); err != nil {
		return err
	}
	b.figure("leader killed: every agent is back after", time.Since(killed).Seconds(), "s", noTarget)
	b.figure("leader killed: next leader's peak memory", peakMemory(b.leader.PID()), "MiB", noTarget)
	return nil
}
