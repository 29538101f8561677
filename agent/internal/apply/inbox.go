package apply

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	"ostler.example/ostler/internal/resource"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// inbox holds the newest resource of each kind. It checks versions and asks for bodies alike for all kinds,
// so what applies a kind sees only resources that are whole and current.
type inbox struct {
	outbox *outbox

	mu       sync.Mutex
	arrivals [resource.KindLimit]*arrival
	// welcomed says that a controller has welcomed the agent since the arrivals were last admitted.
	welcomed bool
	arrived  chan struct{}

	// The rest belongs to the goroutine that calls admit.
	state *state
	// newest is the latest version of any kind. Nothing of an earlier term is taken.
	newest *pb.Version
	held   [resource.KindLimit]*held
	// foreign keeps what another installation has sent, to be taken once an administrator allows that one.
	foreign [resource.KindLimit]*arrival
}

type arrival struct {
	*pb.Resource
	received time.Time
}

// held is a resource with its body. It is replaced, never changed.
type held struct {
	kind    resource.Kind
	version *pb.Version
	body    *resource.Body
	// expires is zero for a resource that lasts.
	received, expires time.Time
	// superseded says that a newer one is on its way. The body is kept, since that may have the same hash.
	superseded bool
}

func (in *inbox) receive(directive *pb.ConnectResponse) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if directive.GetWelcome() != nil {
		clear(in.arrivals[:])
		in.welcomed = true
	}
	for kind, r := range map[resource.Kind]*pb.Resource{
		resource.KindRouters: directive.GetRouters(), resource.KindHealth: directive.GetHealth(),
		resource.KindPlan: directive.GetPlan(), resource.KindOrders: directive.GetOrders(), resource.KindMarks: directive.GetMarks(),
	} {
		if r != nil {
			in.arrivals[kind] = &arrival{r, time.Now()}
			signal(in.arrived)
		}
	}
}

// admit takes in what has arrived, and reports whether any resource is new.
func (in *inbox) admit() (changed bool) {
	in.mu.Lock()
	arrivals, welcomed := in.arrivals, in.welcomed
	clear(in.arrivals[:])
	in.welcomed = false
	in.mu.Unlock()
	if welcomed {
		// A controller sends every kind after its welcome. Until then, what it said before may no longer hold.
		in.outbox.forgetAcks()
		clear(in.foreign[:])
		for kind := range resource.KindLimit {
			in.supersede(kind)
		}
	}
	for kind := range resource.KindLimit {
		if a := cmp.Or(arrivals[kind], in.foreign[kind]); a != nil {
			changed = in.admitOne(kind, a) || changed
		}
	}
	return changed
}

func (in *inbox) supersede(kind resource.Kind) {
	if old := in.held[kind]; old != nil {
		in.held[kind] = &held{version: old.version, body: old.body, superseded: true}
	}
}

func (in *inbox) admitOne(kind resource.Kind, a *arrival) (taken bool) {
	in.foreign[kind] = nil
	if refusal := in.check(kind, a); refusal != "" {
		in.outbox.setReceipt(kind, nil, refusal)
		return false
	}
	if newer(a.GetVersion(), in.newest) {
		in.newest = a.GetVersion()
	}
	body := resource.NewBody(a.GetBody())
	if old := in.held[kind]; old != nil && len(a.GetBody()) == 0 {
		body = old.body
	}
	if !bytes.Equal(body.Hash[:], a.GetHash()) {
		in.supersede(kind)
		in.outbox.setReceipt(kind, a.GetVersion(), "")
		return false
	}
	h := &held{kind: kind, version: a.GetVersion(), body: body, received: a.received}
	if seconds := a.GetLifetimeSeconds(); seconds > 0 {
		h.expires = a.received.Add(time.Duration(seconds) * time.Second)
	}
	in.held[kind] = h
	in.outbox.setReceipt(kind, nil, "")
	return true
}

// check says why a resource must be refused, or returns "". The same version may come again, with its body.
func (in *inbox) check(kind resource.Kind, a *arrival) (refusal string) {
	version := a.GetVersion()
	installation := version.GetInstallation()
	if installation == "" {
		return "refused a resource without a version"
	}
	if !in.state.allows(installation) {
		in.foreign[kind] = a
		return fmt.Sprintf("refused a resource of installation %q, since this node follows %q; to follow the new one, %s",
			installation, in.state.installation, in.state.howToForget())
	}
	// Kinds are numbered together but change apart, so within a term each is compared only with its own last.
	least := &pb.Version{Installation: in.newest.GetInstallation(), Epoch: in.newest.GetEpoch(), Term: in.newest.GetTerm()}
	if old := in.held[kind]; old != nil && old.version.GetInstallation() == least.Installation && newer(old.version, least) {
		least = old.version
	}
	if installation == least.Installation && newer(least, version) {
		return fmt.Sprintf("refused version %s, which is older than %s; a controller whose data has gone back in time "+
			"must be set up with ostler restore", versionText(version), versionText(in.newest))
	}
	return ""
}

// current returns the resources of some kinds, or nil unless all of them are here.
func (in *inbox) current(kinds []resource.Kind) (all []*held) {
	for _, kind := range kinds {
		if h := in.held[kind]; h == nil || h.superseded {
			return nil
		}
		all = append(all, in.held[kind])
	}
	return all
}

// waiting reports whether something of the routes has arrived that is yet to be admitted.
func (in *inbox) waiting() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.ContainsFunc(resource.RouteKinds, func(kind resource.Kind) bool { return in.arrivals[kind] != nil })
}

func (in *inbox) hasForeign() bool { return in.foreign != [resource.KindLimit]*arrival{} }

// newer reports whether a is of another installation than b, or later.
func newer(a, b *pb.Version) bool {
	return a.GetInstallation() != b.GetInstallation() || cmp.Or(cmp.Compare(a.GetEpoch(), b.GetEpoch()),
		cmp.Compare(a.GetTerm(), b.GetTerm()), cmp.Compare(a.GetSequence(), b.GetSequence())) > 0
}

func versionText(v *pb.Version) string {
	return fmt.Sprintf("%d.%d.%d", v.GetEpoch(), v.GetTerm(), v.GetSequence())
}
