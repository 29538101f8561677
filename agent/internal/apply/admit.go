package apply

import (
	"cmp"
	"fmt"
	"time"

	pb "ostler.example/ostler/proto/ostler/v1"
)

// resumeWithin is how old an unfinished share may be for a restarted agent to finish it without a controller.
const resumeWithin = 10 * time.Minute

// refusal is why the latest share was not taken.
type refusal struct {
	reason string
	// foreign is kept, to be taken once an administrator allows its installation.
	foreign *offer
}

// newer reports whether a is of another installation than b, or later.
func newer(a, b *pb.Version) bool {
	return a.GetInstallation() != b.GetInstallation() || cmp.Or(cmp.Compare(a.GetEpoch(), b.GetEpoch()),
		cmp.Compare(a.GetTerm(), b.GetTerm()), cmp.Compare(a.GetSequence(), b.GetSequence())) > 0
}

func versionText(v *pb.Version) string {
	return fmt.Sprintf("%d.%d.%d", v.GetEpoch(), v.GetTerm(), v.GetSequence())
}

// restore takes up what an earlier process left.
func (a *Applier) restore() {
	dir := a.config.StateDir
	if !a.config.Enabled {
		dir = ""
	}
	a.state = loadState(dir, a.log)
	if len(a.state.rules.Own) > 0 {
		a.memory.reapplyAt = time.Now() // that process may have ended between a route and its rules
	}
	saved := a.state.loadShare()
	a.accepted = saved.share.GetVersion()
	if age := time.Since(saved.received); saved.share.GetApply() && age < resumeWithin {
		a.admit(saved)
	}
}

func (a *Applier) admitOffers() {
	a.mu.Lock()
	offers := a.offers
	a.offers = nil
	select {
	case <-a.offered:
	default:
	}
	a.mu.Unlock()
	for _, o := range offers {
		a.admit(o)
	}
}

func (a *Applier) superseded() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.offers) > 0
}

// readmit reports whether a share that was foreign has now been dealt with.
func (a *Applier) readmit() bool {
	if a.refusal.foreign == nil {
		return false
	}
	a.admit(*a.refusal.foreign)
	return a.refusal.foreign == nil
}

// admit makes a share the plan, or says why not. The same version may come again, to renew its rules.
func (a *Applier) admit(o offer) {
	version := o.share.GetVersion()
	installation := version.GetInstallation()
	switch {
	case installation == "":
		a.refusal = refusal{reason: "refused a share without a version"}
		return
	case !a.state.allows(installation):
		a.refusal = refusal{foreign: &o, reason: fmt.Sprintf(
			"refused a share of installation %q, since this node follows %q; to follow the new one, %s",
			installation, a.state.installation, a.state.howToForget())}
		return
	case installation == a.accepted.GetInstallation() && newer(a.accepted, version):
		a.refusal = refusal{reason: fmt.Sprintf("refused version %s, which is older than %s; "+
			"a controller whose data has gone back in time must be set up with ostler restore", versionText(version), versionText(a.accepted))}
		return
	}
	nets, lacking, err := findNets(o.share, a.held)
	if lacking != nil {
		a.outbox.setLacking(&pb.LackingNets{Version: version, Digests: lacking})
		a.refusal = refusal{}
		return
	}
	var plan *plan
	if err == nil {
		plan, err = newPlan(o, nets)
	}
	if err != nil {
		a.refusal = refusal{reason: fmt.Sprintf("refused version %s: %v", versionText(version), err)}
		return
	}
	if plan.apply {
		a.memory.trial, a.held = nil, nets
	} else if old := a.plan; old != nil && old.apply && a.config.Enabled && !old.trialEnds.IsZero() {
		a.memory.trial, old.trialEnds = old, time.Now()
	}
	a.refusal, a.accepted, a.plan, a.pause = refusal{}, version, plan, 0
	a.renewRules()
	if !plan.apply || !a.config.Enabled {
		a.finish()
		return
	}
	a.state.follow(installation)
	a.state.saveShare(o, nets)
}

// finish leaves only the share's version on disk: a restarted agent has nothing to resume.
func (a *Applier) finish() {
	if !a.plan.finished {
		a.plan.finished = true
		a.state.saveShare(offer{share: &pb.RouteShare{Version: a.accepted}}, nil)
	}
}
