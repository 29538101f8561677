package ledger

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitetest"
	"ostler.example/ostler/internal/telemetry"
)

const (
	step           = TickEvery
	reportInterval = 5 * time.Second
)

// world runs a real ledger and a real tracker on the small site. It stands in for the clock, the store,
// the workers, the owner of routes, and the agents.
type world struct {
	*Ledger
	t       *testing.T
	now     time.Time
	steps   int
	machine *site.Site
	tracker *telemetry.Tracker

	stored                  map[string]Record
	storedEnded             map[string]Status
	storeFails, storeStalls bool
	unwritten               []*Write
	// perRank is how long a task takes for each unit of its size, and working holds the tasks that take any.
	perRank time.Duration
	working []*Task
	reviews int
	// giveUp ends the calls about each job, oldest first.
	giveUp  map[string][]context.CancelFunc
	replies map[string]Reply
	// answered lists the jobs in the order of their replies.
	answered []string

	down  map[site.RouterID]bool
	rules map[string][]job.Steering
	deaf  bool

	// These are what the agents measure and tell.
	serversReport, networkReports, exports bool
	flows                                  map[string]flow
	osts                                   []telemetry.OSTReport // by OSTID
	// thatOST is the index of the OST that a command last picked out.
	thatOST int
}

// flow is some traffic by resource, with its id in job_stats if it has one.
type flow struct {
	statsID string
	load    map[site.Resource]float64
}

func newWorld(t *testing.T) *world {
	w := &world{
		t: t, now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), machine: sitetest.Small(), giveUp: map[string][]context.CancelFunc{},
		stored: map[string]Record{}, storedEnded: map[string]Status{}, replies: map[string]Reply{},
		down: map[site.RouterID]bool{}, flows: map[string]flow{},
	}
	for _, ost := range w.machine.OSTs {
		w.osts = append(w.osts, telemetry.OSTReport{Filesystem: "scratch", Index: ost.Index, Source: telemetry.FromServer, Status: site.OSTActive})
	}
	w.lead(Options{MinGain: job.AnyGain})
	return w
}

// lead starts a new leader, which knows only what is stored.
func (w *world) lead(options Options) {
	w.tracker, w.rules, w.working = telemetry.New(w.now, w.machine), map[string][]job.Steering{}, nil
	for _, node := range w.machine.Nodes {
		_, _, _ = w.tracker.Register(w.now, telemetry.Registration{Name: node.Name})
	}
	for _, server := range w.machine.Servers {
		_, _, _ = w.tracker.Register(w.now, telemetry.Registration{Name: server.Name})
	}
	w.Ledger = New(w.now, w.machine, options, fakeRoutes{w}, Past{Running: slices.Collect(maps.Values(w.stored)), Finished: slices.Collect(maps.Values(w.storedEnded))})
	w.observe()
}

type fakeRoutes struct{ w *world }

func (fakeRoutes) CanSteer() error          { return nil }
func (r fakeRoutes) Steered(id string) bool { return r.w.rules[id] != nil }

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// call returns an administrator's call about a job.
func (w *world) call(id string) *Call {
	delete(w.replies, id)
	ctx, giveUp := context.WithCancel(w.t.Context())
	w.giveUp[id] = append(w.giveUp[id], giveUp)
	return &Call{Caller: admin, Context: ctx, Answer: func(reply Reply) { w.replies[id], w.answered = reply, append(w.answered, id) }}
}

func (w *world) observe() {
	w.Observe(w.tracker.Snapshot(w.now, func(state *site.State) {
		for id := range w.down {
			state.Routers[id] = site.RouterDown
		}
	}))
	w.settle()
}

// settle does what the ledger has ready, and finishes the tasks whose time is up.
func (w *world) settle() {
	for {
		ready, ok := w.Ready()
		w.working = append(w.working, ready.Tasks...)
		w.unwritten = append(w.unwritten, ready.Writes...)
		for len(w.unwritten) > 0 && !w.storeStalls {
			w.Stored(w.now, w.unwritten[0], w.apply(w.unwritten[0]))
			w.unwritten, ok = w.unwritten[1:], true
		}
		for _, s := range ready.Steering {
			if s.Rules == nil {
				delete(w.rules, s.ID)
			} else if !w.deaf {
				w.rules[s.ID] = s.Rules
				w.Steered(w.now, s, nil)
			}
		}
		for _, reply := range ready.Replies {
			reply.Call.Answer(reply)
		}
		at := slices.IndexFunc(w.working, func(t *Task) bool { return w.now.Sub(t.started) >= w.perRank*time.Duration(t.Size) })
		if at < 0 && !ok {
			return
		}
		if at >= 0 {
			task := w.working[at]
			w.working = slices.Delete(w.working, at, at+1)
			if task.review != nil {
				w.reviews++
			}
			w.Done(w.now, task, task.Run(w.t.Context()))
		}
	}
}

// apply makes a write even if it then fails, which is the harder case.
func (w *world) apply(write *Write) error {
	switch record, running := w.stored[write.ID]; {
	case write.Record != nil:
		w.stored[write.ID] = *write.Record
	case write.Delete:
		delete(w.stored, write.ID)
	case write.Progress != nil && !running:
		w.t.Errorf("progress was stored for %s, which is not running", write.ID)
	case write.Progress != nil:
		record.Progress = *write.Progress
		w.stored[write.ID] = record
	}
	if write.Finished != nil {
		w.storedEnded[write.ID] = *write.Finished
	} else if write.Forget {
		delete(w.storedEnded, write.ID)
	}
	if w.storeFails {
		return errors.New("etcd is away")
	}
	return nil
}

// wait lets time pass. As real agents do, servers report together and the other nodes spread over the interval.
func (w *world) wait(span time.Duration) {
	const stepsPerReport = int(reportInterval / step)
	for end := w.now.Add(span); w.now.Before(end); w.steps++ {
		if w.serversReport && w.steps%stepsPerReport == 0 {
			w.reportOSTs()
		}
		for id := w.steps % stepsPerReport; w.networkReports && id < len(w.machine.Nodes); id += stepsPerReport {
			w.reportNode(site.NodeID(id))
		}
		w.now = w.now.Add(step)
		w.tracker.Tick(w.now)
		if w.tracker.SnapshotDue(w.now) {
			w.observe()
		}
		w.Tick(w.now)
		w.settle()
	}
}

func (w *world) load(kind site.Kind, id int) (sum float64) {
	for _, f := range w.flows {
		sum += f.load[w.machine.Resource(kind, id)]
	}
	return sum
}

func (w *world) reportOSTs() {
	for id, report := range w.osts {
		report.Write = new(w.load(site.KindOST, id))
		for _, f := range w.flows {
			rate := f.load[w.machine.Resource(site.KindOST, id)]
			if rate > 0 && f.statsID != "" {
				report.Jobs = append(report.Jobs, telemetry.JobRate{ID: f.statsID, Write: rate, Bytes: uint64(rate * reportInterval.Seconds())})
			}
			if rate > 0 && w.exports {
				report.Streams++
			}
		}
		w.reportOST(id, report)
	}
}

func (w *world) reportOST(id int, report telemetry.OSTReport) {
	w.check(w.tracker.Report(w.now, w.machine.Servers[w.machine.OSTs[id].Server].Name, &telemetry.Report{OSTs: []telemetry.OSTReport{report}}))
}

func (w *world) reportNode(id site.NodeID) {
	node, f := w.machine.Nodes[id], w.machine.Fabric
	report := &telemetry.Report{Sent: new(w.load(site.KindInject, int(id))), Received: new(w.load(site.KindEject, int(id)))}
	for _, direction := range []string{"x+", "x-", "y+", "y-", "z+", "z-"} {
		out, _ := f.LinkFrom(node.Place, direction)
		_, neighbour := f.Ends(out)
		in, _ := f.LinkFrom(neighbour, strings.NewReplacer("+", "-", "-", "+").Replace(direction))
		report.Links = append(report.Links, telemetry.LinkRate{Direction: direction, Arriving: w.load(site.KindLink, int(in))})
	}
	if router, ok := w.machine.Router(node.Name); ok {
		report.Forwarded = new(w.load(site.KindRouter, int(router)))
	}
	w.check(w.tracker.Report(w.now, node.Name, report))
}
