package apply

import (
	"slices"
	"time"

	"ostler.example/ostler/internal/lustre/lnetctl"
)

// LNet keeps preferred routers with each peer. It sets them for all rules whenever one is added, from the
// routes of that moment, and clears them for a rule that is deleted, if one of its routers has a route.
// So the list of rules can be right while the preferences are wrong. This file keeps the two together.

// nudge is a rule that matches nothing. Adding it makes LNet apply the others again.
var nudge = ruleKey{Destination: "0.0.0.0@tcp65534", Routers: "0.0.0.0@tcp65534"}

func (p *pass) reapplySoon(delay time.Duration) {
	if at := time.Now().Add(max(delay, 0)); at.After(p.memory.reapplyAt) {
		p.memory.reapplyAt = at
	}
}

func (p *pass) reapplyRules() error {
	switch due := p.memory.reapplyAt; {
	case due.IsZero():
		return nil
	case len(p.state.rules.Own) == 0 && len(p.siteRules()) == 0:
	case time.Now().Before(due):
		p.resume = earliest(p.resume, due)
		return nil
	default:
		if err := p.addAndDelete(nudge); err != nil {
			return exceptRules(err)
		}
	}
	p.memory.reapplyAt = time.Time{}
	return nil
}

func (p *pass) addAndDelete(key ruleKey) error {
	if err := p.claim(append(slices.Clone(p.state.rules.Own), ownRule{ruleKey: key, Expires: time.Now()})); err != nil {
		return err
	}
	if err := p.addRule(key); err != nil {
		return err
	}
	if err := p.deleteRule(key); err != nil {
		return err
	}
	p.state.warn(p.state.saveRules())
	return nil
}

// preferredByOldRule reports whether a route through a gateway would draw traffic whatever its priority,
// though the desired state has no rule for it.
func (p *pass) preferredByOldRule(g *gateway) bool {
	if slices.ContainsFunc(p.plan.rules, func(s selection) bool { return s.names(g) && !expired(s.expires, p.began) }) {
		return false
	}
	checked := map[string]bool{}
	names := func(key ruleKey) bool {
		if checked[key.Routers] {
			return false
		}
		checked[key.Routers] = true
		pattern, _ := lnetctl.ParsePattern(key.Routers)
		return g.namedBy(pattern)
	}
	return slices.ContainsFunc(p.state.rules.Lingering, names) ||
		slices.ContainsFunc(p.state.rules.Own, func(rule ownRule) bool { return names(rule.ruleKey) })
}

// routedNames returns the primary NIDs of the table's gateways: first, for speed, those that are known already.
func (p *pass) routedNames(yield func(lnetctl.NID) bool) {
	for _, known := range []bool{true, false} {
		for _, route := range p.table.Routes {
			if _, cached := p.memory.primary[route.Gateway]; cached != known {
				continue
			}
			if gateway, err := lnetctl.ParseNID(route.Gateway); err == nil && !yield(p.primaryOf(gateway)) {
				return
			}
		}
	}
}

// namesRoutedGateway reports whether deleting a rule now would clear its peers' preference.
func (p *pass) namesRoutedGateway(key ruleKey) bool {
	pattern, _ := lnetctl.ParsePattern(key.Routers)
	for name := range p.routedNames {
		if pattern.Matches(name) {
			return true
		}
	}
	return false
}

// wipeLingering clears the preferences that deleted rules have left behind, where no other rule has
// replaced them. It adds and deletes a rule for those peers that names a gateway with a route.
func (p *pass) wipeLingering() error {
	record := &p.state.rules
	if len(record.Lingering) == 0 {
		return nil
	}
	var inForce []lnetctl.Pattern
	for _, rule := range p.memory.rules {
		if peers, err := lnetctl.ParsePattern(rule.Destination); err == nil && rule.Routers != "" && p.namesRoutedGateway(ruleKeyOf(rule)) {
			inForce = append(inForce, peers)
		}
	}
	var orphans []lnetctl.NID
	for _, key := range record.Lingering {
		peers, _ := lnetctl.Expand(key.Destination)
		orphans = append(orphans, slices.DeleteFunc(peers, func(peer lnetctl.NID) bool {
			return slices.ContainsFunc(inForce, func(pattern lnetctl.Pattern) bool { return pattern.Matches(peer) })
		})...)
	}
	for _, destination := range lnetctl.Compress(orphans) {
		router, found := p.liveRouter()
		if !found {
			return p.failRules("some clients may still prefer the routers of a deleted rule, and no route is up to clear that with")
		}
		if err := p.addAndDelete(ruleKey{destination, router.String()}); err != nil {
			return err
		}
	}
	record.Lingering, p.state.rulesUnsaved = nil, true
	return nil
}

// liveRouter returns the primary NID of a gateway that can safely be preferred for a moment.
func (p *pass) liveRouter() (lnetctl.NID, bool) {
	for _, route := range p.table.Routes {
		if p.plan != nil && p.plan.net(route.Net) != nil && p.plan.net(route.Net).isDead(route) {
			continue
		}
		if gateway, err := lnetctl.ParseNID(route.Gateway); err == nil && route.Up && p.primaryOf(gateway).FitsRules() {
			return p.primaryOf(gateway), true
		}
	}
	return lnetctl.NID{}, false
}
