package history

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/osthealth"
	"ostler.example/ostler/internal/site"
)

// The kinds of Event are those of the findings in the status.
const (
	slowOST       = "slow-ost"
	ostMarked     = "ost-marked"
	ostUnusable   = "ost-unusable"
	ostNearlyFull = "ost-nearly-full"
	failover      = "failover"
	routerNotUp   = "router-not-up"
)

const (
	maxHurtNamed   = 10
	maxClientsText = 400
	// settling is how long a new leader may take to hear again of a fault that the last one knew.
	settling = time.Minute
)

// Event is a fault from its start to its end. It is stored as JSON.
type Event struct {
	Kind string `json:"kind"`
	// Subject names an OST, a server or a router.
	Subject string    `json:"subject"`
	Time    time.Time `json:"time"`
	// Ended is zero while it lasts.
	Ended  time.Time `json:"ended,omitzero"`
	Reason string    `json:"reason"`
	// Action says what ostler did about it.
	Action string `json:"action,omitempty"`
	// JobCount is the most jobs that it held back at one time, and Jobs names the first few.
	JobCount int      `json:"job_count,omitempty"`
	Jobs     []string `json:"jobs,omitempty"`
	// Clients is a host list, which may be cut short, of the ClientCount nodes that preferred a lost router.
	ClientCount int    `json:"client_count,omitempty"`
	Clients     string `json:"clients,omitempty"`

	// inherited is set while only an earlier leader has seen it.
	inherited bool
}

type eventKey struct{ kind, subject string }

func (e Event) span() (from, to time.Time) { return e.Time, e.Ended }
func (Event) names() []string              { return nil }

// Events returns up to limit events that lasted into a time, of one subject or of all. A zero time leaves that end open.
// Those that still last come first, the newest first, and then the others, the last to end first.
func (h *History) Events(from, to time.Time, subject string, limit int) (events []Event) {
	take := func(e Event) {
		if len(events) < limit && overlaps(e.Time, e.Ended, from, to) && (subject == "" || e.Subject == subject) {
			events = append(events, e)
		}
	}
	for _, e := range h.lastingEvents() {
		take(e)
	}
	for e := range h.ended.newestFirst(from, to) {
		take(e)
		if len(events) >= limit {
			break
		}
	}
	return events
}

// lastingEvents returns copies, the newest first.
func (h *History) lastingEvents() (events []Event) {
	for e := range maps.Values(h.lasting) {
		events = append(events, *e)
	}
	slices.SortFunc(events, func(a, b Event) int {
		return cmp.Or(b.Time.Compare(a.Time), cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Kind, b.Kind))
	})
	return events
}

// followEvents starts an event for each new fault in a sample, and ends those whose fault is gone.
func (h *History) followEvents(s *Sample, hurt map[string][]string) {
	seen := map[eventKey]bool{}
	saw := func(kind, subject, reason, action string) *Event {
		key := eventKey{kind, subject}
		seen[key] = true
		e := h.lasting[key]
		if e == nil {
			e = &Event{Kind: kind, Subject: subject, Time: s.Time}
			h.lasting[key], h.eventsSaving.soon = e, true
		}
		was := *e
		e.Reason, e.Action, e.inherited = cmp.Or(reason, e.Reason), cmp.Or(action, e.Action), false
		if kind != ostMarked && kind != ostNearlyFull {
			e.addHurt(hurt[subject])
		}
		if e.Reason != was.Reason || e.Action != was.Action || e.JobCount != was.JobCount || len(e.Jobs) != len(was.Jobs) {
			h.eventsSaving.changed = true
		}
		return e
	}
	h.findOSTFaults(s, saw)
	h.findRouterFaults(s, saw)
	for _, e := range slices.Backward(h.lastingEvents()) {
		key := eventKey{e.Kind, e.Subject}
		if seen[key] || e.inherited && h.now.Sub(h.started) < settling {
			continue
		}
		e.Ended = h.now
		if e.inherited {
			e.Ended = h.started
		}
		h.ended.add(e)
		delete(h.lasting, key)
		h.eventsSaving.changed, h.eventsSaving.soon = true, true
	}
}

func (e *Event) addHurt(jobs []string) {
	slices.Sort(jobs)
	for _, id := range jobs {
		if len(e.Jobs) < maxHurtNamed && !slices.Contains(e.Jobs, id) {
			e.Jobs = append(slices.Clip(e.Jobs), id) // Copies of the event share the old list.
		}
	}
	e.JobCount = max(e.JobCount, len(jobs), len(e.Jobs))
}

// sighting reports a fault. An empty reason or action leaves the event's as it is.
type sighting func(kind, subject, reason, action string) *Event

func (h *History) findOSTFaults(s *Sample, saw sighting) {
	guests := map[site.ServerID][]site.OSTID{}
	for i, name := range h.ostNames {
		id, o, state := site.OSTID(i), &s.OSTs[i], s.State.OSTs[i]
		lasts := func(kind string) bool { return h.lasting[eventKey{kind, name}] != nil }
		switch {
		case o.Health.Verdict == osthealth.Slow:
			saw(slowOST, name, o.Health.Reason, "advice counts on its measured speed"+marking(o.Degraded, &o.Health))
		case o.Health.Verdict == osthealth.OnTrial && lasts(slowOST):
			saw(slowOST, name, "", "")
		}
		if o.Degraded == osthealth.Marked {
			saw(ostMarked, name, o.Health.Avoid, "ostler marked it degraded, so that Lustre gives it no new files")
		}
		if why, _ := s.WhyUnusable(id); why != "" {
			saw(ostUnusable, name, why, "advice keeps off it")
		}
		// An OST that hovers at the limit makes one event.
		used, _ := osthealth.Used(state)
		if o.Health.Overfull || used >= osthealth.NearlyFull || used >= osthealth.NearlyFull-0.02 && lasts(ostNearlyFull) {
			saw(ostNearlyFull, name, fmt.Sprintf("it is %.0f%% full", 100*used), "advice allows for its free space"+marking(o.Degraded, &o.Health))
		}
		if state.Server != h.site.OSTs[id].Server {
			guests[state.Server] = append(guests[state.Server], id)
		}
	}
	for server, osts := range guests {
		names := h.ostNames[osts[0]]
		if len(osts) > 1 {
			names += fmt.Sprintf(" and %d more", len(osts)-1)
		}
		saw(failover, h.site.Servers[server].Name, fmt.Sprintf("it has taken over %s from %s", names, h.site.Servers[h.site.OSTs[osts[0]].Server].Name),
			"advice counts those OSTs on this server")
	}
}

// marking ends a sentence with what has been done about an OST's degraded flag.
func marking(flag osthealth.Flag, health *osthealth.Health) string {
	switch {
	case flag == osthealth.Marked:
		return ", and ostler marked it degraded"
	case flag == osthealth.Kept || flag == osthealth.Foreign:
		return ", and the site has marked it degraded"
	case health.Spared != "":
		return "; it is not marked: " + health.Spared
	}
	return "; it is not marked in Lustre"
}

func (h *History) findRouterFaults(s *Sample, saw sighting) {
	for i, state := range s.State.Routers {
		if state == site.RouterUp {
			continue
		}
		action := "advice keeps off it, and agents that may apply routes move their clients to other routers"
		if s.Frozen {
			action = "advice keeps off it, but routes are frozen, so no client is moved"
		}
		e := saw(routerNotUp, h.site.Routers[i].Name, h.routerReason(s, site.RouterID(i)), action)
		if clients := h.routers[i].clients; e.ClientCount == 0 && clients.Len() > 0 {
			var names []string
			for node := range clients.All() {
				names = append(names, h.site.Nodes[node].Name)
			}
			e.ClientCount, e.Clients = len(names), hostlist.Compress(names)
			if len(e.Clients) > maxClientsText {
				e.Clients = strings.Clone(e.Clients[:maxClientsText]) + "..."
			}
		}
	}
}
