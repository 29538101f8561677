package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"ostler.example/ostler/integration/internal/rig"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
)

// A rank says how far agents must yield. On a real machine each has a node of its own. Here none may take the
// controller's turn, nor that of the routers, whose lateness would pass for a failure.
type rank int

const (
	routerRank rank = iota
	serverRank
	timedRank // clients whose failover should not wait for that of all the others
	idleRank
)

// A thread that is merely nice finishes its slice before the controller may run; an idle one does not.
var usualTurn = map[rank]unix.SchedAttr{serverRank: {Nice: 15}, timedRank: {Policy: unix.SCHED_IDLE}, idleRank: {Policy: unix.SCHED_IDLE}}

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

// schedule gives the shards their usual turns.
func (b *scaleBench) schedule() { b.favour(0, func(*shard) bool { return false }) }

// favour gives the shards that are being timed a niceness instead. Only root may raise a turn.
func (b *scaleBench) favour(nice int32, timed func(*shard) bool) {
	for _, s := range b.shards {
		turn, yields := usualTurn[s.rank]
		if timed(s) {
			turn = unix.SchedAttr{Nice: nice}
		}
		if yields {
			b.setTurn(s.process.Process.Pid, turn)
		}
	}
}

// giveWayTo has the other replicas and the routers, which would have hosts of their own, yield to the leader.
func (b *scaleBench) giveWayTo(leader *rig.Replica) (undo func()) {
	setAll := func(turn unix.SchedAttr) {
		for _, c := range b.controllers {
			if c != leader {
				b.setTurn(c.PID(), turn)
			}
		}
		for _, s := range b.shards {
			if s.rank == routerRank {
				b.setTurn(s.process.Process.Pid, turn)
			}
		}
	}
	setAll(unix.SchedAttr{Nice: 6})
	return func() { setAll(unix.SchedAttr{}) }
}

// setTurn covers the threads that the process starts later, since they inherit it.
func (b *scaleBench) setTurn(pid int, turn unix.SchedAttr) {
	threads, _ := procfs.AllThreads(pid) // a process that has ended fails the run soon enough
	for _, thread := range threads {
		if err := unix.SchedSetAttr(thread.PID, &turn, 0); err != nil && !errors.Is(err, unix.ESRCH) {
			fmt.Fprintf(b.out, "cannot set a process's priority, so the next figures may be worse: %v\n", err)
			return
		}
	}
}
