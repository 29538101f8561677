package integration

import (
	"context"
	"errors"
	"flag"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"ostler.example/ostler/integration/internal/rig"
	"ostler.example/ostler/internal/testenv"
)

var (
	faultCount = flag.Int("faults", 8, "how many faults TestFaults makes")
	faultSeed  = flag.Uint64("fault-seed", 1, "the seed of TestFaults")
)

// faultLease is short, so that a fault of a few seconds outlasts it.
const faultLease = 2 * time.Second

// fault is something that is done to a kind of process for a while.
type fault struct{ action, victim string }

// decks are shuffled and dealt in turn. The first alone has every kind of victim, for a short run.
var decks = [][]fault{{
	{"kill", "leader"}, {"pause", "leader"}, {"partition", "leader"}, {"pause", "follower"},
	{"kill", "member"}, {"partition", "member"}, {"pause", "quorum"}, {"kill", "agent"},
}, {
	{"kill", "leader"}, {"pause", "leader"}, {"partition", "leader"}, {"stop", "leader"},
	{"kill", "follower"}, {"partition", "follower"}, {"pause", "member"}, {"kill", "quorum"}, {"partition", "quorum"},
	{"pause", "agent"}, {"partition", "agent"}, {"kill", "everything"},
}}

// victim is a process, and the way to cut it off.
type victim struct {
	*rig.Process
	isolate func() (mend func())
}

// faultRun is a cluster with agents, under a workload that checks what it is told.
type faultRun struct {
	t *testing.T
	cluster
	agents []victim
	random *rand.Rand
	*workload
}

func newFaultRun(t *testing.T, ostler string) *faultRun {
	r := &faultRun{t: t, random: rand.New(rand.NewPCG(*faultSeed, 0))}
	r.cluster = startCluster(t, rig.ClusterConfig{Ostler: ostler, Partitions: true, ControllerArgs: []string{"--lease", faultLease.String()}})
	for _, name := range faultAgents {
		var proxies []*rig.Proxy
		var addresses []string
		for _, address := range r.Addresses() {
			proxy, err := rig.NewProxy(address)
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(proxy.Close)
			proxies, addresses = append(proxies, proxy), append(addresses, proxy.Address)
		}
		process := start(t, binary(t, "ostler-agent"), "--name", name, "--controller", strings.Join(addresses, ","), "--insecure",
			"--root", t.TempDir(), "--state-dir", t.TempDir(), "--interval", "250ms")
		r.agents = append(r.agents, victim{process, func() func() { return rig.CutAll(proxies) }})
	}
	r.workload = newWorkload(t, r.Addresses())
	return r
}

func (r *faultRun) victims(kind string, leader *rig.Replica) (chosen []victim) {
	var replicas, members []victim
	for _, replica := range append(r.others(leader), leader) {
		replicas = append(replicas, victim{&replica.Process, replica.Isolate})
	}
	for _, i := range r.random.Perm(len(r.Members)) {
		members = append(members, victim{&r.Members[i].Process, r.Members[i].Isolate})
	}
	return map[string][]victim{
		"leader": replicas[2:], "follower": {replicas[r.random.IntN(2)]}, "member": members[:1], "quorum": members[:2],
		"agent": {r.agents[r.random.IntN(len(r.agents))]}, "everything": slices.Concat(replicas, members, r.agents),
	}[kind]
}

func (r *faultRun) strike(action string, v victim) (mend func()) {
	switch action {
	case "pause":
		v.Signal(syscall.SIGSTOP)
		return func() { v.Signal(syscall.SIGCONT) }
	case "partition":
		return v.isolate()
	case "stop":
		v.Stop()
	default:
		v.Kill()
	}
	return func() {
		if !v.Running() { // another fault of the round may have had the same victim
			mustStart(r.t, v.Process)
		}
	}
}

// round makes faults that overlap while the workload runs, mends them, and checks the state that all settle in.
func (r *faultRun) round(faults []fault) {
	leader := r.leader(r.t)
	ctx, stop := context.WithCancel(r.t.Context())
	var working sync.WaitGroup
	working.Go(func() { r.work(ctx) })
	defer working.Wait()
	defer stop()
	wait := func(least, most time.Duration) { time.Sleep(least + time.Duration(r.random.Int64N(int64(most-least)))) }

	var mends []func()
	for _, f := range faults {
		wait(300*time.Millisecond, 700*time.Millisecond)
		for _, v := range r.victims(f.victim, leader) {
			mends = append(mends, r.strike(f.action, v))
		}
	}
	wait(faultLease/2, 2*faultLease)
	r.random.Shuffle(len(mends), func(i, j int) { mends[i], mends[j] = mends[j], mends[i] })
	for _, mend := range mends {
		mend()
	}
	for patience := time.Now().Add(10 * time.Second); r.Leader() == nil && time.Now().Before(patience); {
		time.Sleep(100 * time.Millisecond)
	}
	wait(300*time.Millisecond, 700*time.Millisecond)
	stop()
	working.Wait()
	r.settle()
}

// settle gives the cluster as long as the most loaded machine could need to converge, and then audits it.
func (r *faultRun) settle() {
	var err error
	for deadline := time.Now().Add(90 * time.Second); time.Now().Before(deadline) && len(r.violations()) == 0; time.Sleep(100 * time.Millisecond) {
		if r.Leader() == nil {
			err = errors.New("the replicas do not all follow one leader")
		} else if err = r.audit(); err == nil {
			return
		}
	}
	if err != nil {
		r.violate("no convergence: %v", err)
	}
}

// TestFaults kills, pauses and partitions controllers, etcd members and agents while jobs, drains and sites change.
func TestFaults(t *testing.T) {
	t.Parallel()
	r := newFaultRun(t, binary(t, "ostler"))
	var plan []fault
	for turn := 0; len(plan) < *faultCount; turn++ {
		deck := decks[turn%len(decks)]
		for _, i := range r.random.Perm(len(deck)) {
			plan = append(plan, deck[i])
		}
	}
	made := map[string]int{}
	for faults := range slices.Chunk(plan[:*faultCount], 2) {
		began := time.Now()
		r.round(faults)
		t.Logf("%v: %s", faults, time.Since(began).Round(100*time.Millisecond))
		if found := r.violations(); len(found) > 0 {
			t.Fatalf("with -fault-seed %d:\n%s", *faultSeed, strings.Join(found, "\n"))
		}
		for _, f := range faults {
			made[f.action+" "+f.victim]++
		}
	}
	r.releaseAll()
	r.settle()
	if found := r.violations(); len(found) > 0 {
		t.Fatalf("at the end, with -fault-seed %d:\n%s", *faultSeed, strings.Join(found, "\n"))
	}
	for _, name := range slices.Sorted(maps.Keys(made)) {
		t.Logf("%3d × %s", made[name], name)
	}
	t.Logf("checked: %v", r.tally())
}

// TestFaultCheckerNeedsFencing shows that the checker can fail: without fencing, a leader that wakes from a pause carries on.
func TestFaultCheckerNeedsFencing(t *testing.T) {
	t.Parallel()
	r := newFaultRun(t, built(t, "cmd/ostler", "ostler_unfenced"))
	// On a loaded machine this build may well have two leaders already.
	var paused *rig.Replica
	testenv.Eventually(t, "a replica leads", func() bool {
		for _, paused = range r.Replicas {
			if rig.Scrape(paused.HTTP)["ostler_leader"] == 1 {
				return true
			}
		}
		return false
	})
	paused.Signal(syscall.SIGSTOP)
	bookSmallJob(t, "proof-of-a-new-leader", r.others(paused)[0].Address)
	paused.Signal(syscall.SIGCONT)

	ctx, stop := context.WithCancel(t.Context())
	var working sync.WaitGroup
	working.Go(func() { r.work(ctx) })
	defer working.Wait()
	defer stop()
	for _, kind := range []string{"was lost", "went back"} {
		testenv.Eventually(t, "the checker finds that something "+kind, func() bool {
			at := slices.IndexFunc(r.violations(), func(found string) bool { return strings.Contains(found, kind) })
			if at >= 0 {
				t.Log(r.violations()[at])
			}
			return at >= 0
		})
	}
}
