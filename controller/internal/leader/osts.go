package leader

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"ostler.example/ostler/controller/internal/store"
	"ostler.example/ostler/internal/osthealth"
	"ostler.example/ostler/internal/resource"
	"ostler.example/ostler/internal/rollout"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/telemetry"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const (
	ostSettingsKey = "osts/settings"
	ostMarksKey    = "osts/marks"
	// leastTrialPause keeps a short --mark-lifetime from having slow OSTs tried all the time.
	leastTrialPause = 30 * time.Second
	// flagPatience is how long a server may take to read a flag back before that is a finding.
	flagPatience = 30 * time.Second
)

// ostsDriver sends servers the flags that their OSTs should have, and records what they read back.
// Unless they say otherwise, its methods are for the loop.
type ostsDriver struct {
	env
	telemetry *telemetryDriver
	routes    *routesDriver
	lifetime  time.Duration
	marks     *osthealth.Marks
	settings  *osthealth.Settings

	// current is the resource that every server was last sent.
	current  *pb.Resource
	sequence uint64
	// problems holds what each server's agent has said against it.
	problems map[string]string
	// pendingSince holds when each OST's flags ceased to be as wanted.
	pendingSince map[site.OSTID]time.Time
	// overdue is the findings about those. Any goroutine may read it.
	overdue atomic.Pointer[[]telemetry.Finding]
}

func openOSTs(ctx context.Context, e env, reports *telemetryDriver, routes *routesDriver) (*ostsDriver, error) {
	d := &ostsDriver{
		env: e, telemetry: reports, routes: routes, lifetime: cmp.Or(e.MarkLifetime, osthealth.DefaultLifetime),
		settings: &osthealth.Settings{}, problems: map[string]string{},
	}
	var marks map[string]osthealth.Mark
	for key, into := range map[string]any{ostSettingsKey: d.settings, ostMarksKey: &marks} {
		text, err := e.Store.Get(ctx, key)
		if err == nil && text != nil {
			err = json.Unmarshal(text, into)
		}
		if err != nil {
			return nil, fmt.Errorf("stored %s: %w", key, err)
		}
	}
	d.marks = osthealth.NewMarks(e.Site, d.lifetime, marks)
	d.overdue.Store(new([]telemetry.Finding))
	reports.tracker.SetFirstTrial(max(d.lifetime, leastTrialPause))
	reports.tracker.SetOrders(time.Now(), d.settings)
	e.Loop.Every(time.Second, d.tick)
	return d, e.Metrics.Register(ostMetrics{d})
}

func (d *ostsDriver) tick(now time.Time) {
	d.telemetry.refresh(now)
	s := d.telemetry.snapshot()
	ready := d.marks.Tick(now, d.settings, d.routes.machine.Frozen(), func(id site.OSTID) (*osthealth.Health, osthealth.Flag) {
		return &s.OSTs[id].Health, s.OSTs[id].Degraded
	})
	if ready.Send != nil {
		d.sequence++
		d.current = resourceToProto(d.Term, now, rollout.Resource{Sequence: d.sequence, Body: ready.Send, Expires: now.Add(d.lifetime)})
		for _, server := range d.Site.Servers {
			d.send(server.Name)
		}
	}
	if ready.Store {
		d.Loop.Write(nil, store.Change{Key: ostMarksKey, Value: must(json.Marshal(d.marks.All()))})
	}
	for _, event := range ready.Events {
		d.happened(event)
	}
	d.watchFlags(now, s)
}

// send gives the current resource to a node, if that is a server which may have OSTs.
func (d *ostsDriver) send(node string) {
	n := d.telemetry.tracker.Node(node)
	if d.current != nil && n != nil && n.Connected && n.Server != site.None && d.Site.Servers[n.Server].Bandwidth > 0 {
		d.Loop.Send(node, &pb.ConnectResponse{Marks: d.current})
	}
}

// happened records a mark that was set or lifted.
func (d *ostsDriver) happened(event osthealth.Event) {
	what := "the mark on %s is lifted: %s"
	if event.Set {
		what = "%s is marked degraded: %s"
	}
	d.routes.machine.Event(event.Time, fmt.Sprintf(what, osthealth.Name(d.Site, event.OST), event.Reason))
	d.routes.carryOut(event.Time)
}

func (d *ostsDriver) report(node string, report *pb.Report) {
	for _, ack := range report.GetAcks() {
		if resource.Kind(ack.GetKind()) == resource.KindMarks {
			d.problems[node] = rollout.Plain(ack.GetProblem(), 300)
		}
	}
}

// pending says why an OST's flags are not as wanted, and is empty if they are.
func (d *ostsDriver) pending(s *telemetry.Snapshot, id site.OSTID) string {
	o := &s.OSTs[id]
	set := func(flag osthealth.Flag) bool { return flag != "" && flag != osthealth.Clear }
	var mark osthealth.Mark
	if len(d.marks.All()) > 0 {
		mark = d.marks.All()[osthealth.Name(d.Site, id)]
	}
	marked := mark.Reason != "" && mark.Lifting == ""
	var what string
	switch {
	case s.State.OSTs[id].Status == site.OSTInactive:
		return "" // It gets its flags when it is mounted.
	case o.Drained.Given() && !set(o.NoCreate):
		what = "no_create is not yet set"
	case !o.Drained.Given() && o.NoCreate == osthealth.Kept:
		what = "no_create is still set"
	case o.Avoided.Given() && (!set(o.Degraded) || o.Degraded == osthealth.Marked), marked && !set(o.Degraded):
		what = "degraded is not yet set"
	case !o.Avoided.Given() && (o.Degraded == osthealth.Kept || o.Degraded == osthealth.Marked && !marked):
		what = "degraded is still set"
	default:
		return ""
	}
	server := d.Site.Servers[s.State.OSTs[id].Server].Name
	switch n := s.Node(server); {
	case n == nil || !n.Connected:
		return fmt.Sprintf("%s: %s has no agent connected", what, server)
	case n.Outdated():
		return fmt.Sprintf("%s: the agent on %s needs an upgrade", what, server)
	case !n.MayApply:
		return fmt.Sprintf("%s: the agent on %s runs without --apply", what, server)
	case d.problems[server] != "":
		return fmt.Sprintf("%s: %s says: %s", what, server, d.problems[server])
	}
	return fmt.Sprintf("%s: waiting for %s to read it back", what, server)
}

func (d *ostsDriver) watchFlags(now time.Time, s *telemetry.Snapshot) {
	since := map[site.OSTID]time.Time{}
	var overdue []telemetry.Finding
	for i := range s.OSTs {
		id := site.OSTID(i)
		why := d.pending(s, id)
		if why == "" {
			continue
		}
		since[id] = cmp.Or(d.pendingSince[id], now)
		if now.Sub(since[id]) >= flagPatience {
			overdue = append(overdue, telemetry.Finding{Kind: "ost-flag-pending", Subject: d.Site.Describe(d.Site.Resource(site.KindOST, i)), Detail: why})
		}
	}
	d.pendingSince = since
	d.overdue.Store(&overdue)
}

// findings lists the OSTs whose flags are overdue. Any goroutine may call it.
func (d *ostsDriver) findings() []telemetry.Finding { return slices.Clone(*d.overdue.Load()) }
