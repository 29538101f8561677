package apply

import (
	"cmp"
	"slices"
	"time"

	"ostler.example/ostler/internal/lustre/lnetctl"
)

// siteRule is a router rule that ostler did not make.
type siteRule struct {
	lnetctl.Rule
	peers, routers lnetctl.Pattern
	unreadable     bool // and so taken to match every peer
}

func (p *pass) siteRules() (rules []siteRule) {
	own := p.ownRules()
	for _, rule := range p.memory.rules {
		if rule.Destination != "" && rule.Routers != "" && !own[ruleKeyOf(rule)] {
			peers, peersErr := lnetctl.ParsePattern(rule.Destination)
			routers, _ := lnetctl.ParsePattern(rule.Routers)
			rules = append(rules, siteRule{rule, peers, routers, peersErr != nil})
		}
	}
	return rules
}

// wantedRules spells the plan's rules as LNet's, those of jobs first, since a launch waits for them.
func (p *pass) wantedRules() (wanted []ownRule) {
	site := p.siteRules()
	for _, s := range p.plan.rules {
		if expired(s.expires, p.began) {
			continue
		}
		routers, others := p.routersOf(s)
		if len(routers) == 0 {
			continue // the table decides for these clients
		}
		clients := p.unclaimed(s, site, routers, others)
		// A rule has one pattern of routers, and only a client's first rule counts. Where no pattern names
		// just these routers, each client gets some of them, and each router still gets an even share.
		done := 0
		for _, group := range groupRouters(routers, others) {
			from := len(clients) * done / len(routers)
			done += group.size
			for _, destination := range lnetctl.Compress(clients[from : len(clients)*done/len(routers)]) {
				wanted = append(wanted, ownRule{ruleKey{destination, group.pattern}, s.job, s.expires})
			}
		}
	}
	slices.SortStableFunc(wanted, func(a, b ownRule) int { return cmp.Compare(b.Job, a.Job) })
	return wanted
}

// routersOf returns the primary NIDs of a rule's routers, and the NIDs of all other gateways.
func (p *pass) routersOf(s selection) (routers, others []lnetctl.NID) {
	for _, net := range p.plan.nets {
		for _, g := range net.gateways {
			if !s.names(g) {
				others = append(others, g.names...)
			}
		}
	}
	for _, router := range s.routers {
		if primary := p.primaryOf(router); primary.FitsRules() {
			routers = appendNew(routers, primary)
		} else {
			p.fail("a rule cannot name the router %s", primary)
		}
	}
	return routers, slices.DeleteFunc(others, func(name lnetctl.NID) bool { return slices.Contains(routers, name) })
}

// primaryOf asks LNet, since a rule with any other of a router's NIDs is accepted and does nothing.
func (p *pass) primaryOf(router lnetctl.NID) lnetctl.NID {
	name := router.String()
	if primary, known := p.memory.primary[name]; known {
		return primary
	}
	text, _ := p.tool.PrimaryNID(p.ctx, name)
	primary, err := lnetctl.ParseNID(text)
	if err != nil {
		return router // LNet has not met it yet, so the controller's word is the best there is
	}
	p.memory.primary[name] = primary
	return primary
}

// unclaimed drops the clients that a rule of the site's matches. The plan gives way to such a rule. For a job it is
// a problem, unless the rule picks the same routers.
func (p *pass) unclaimed(s selection, site []siteRule, routers, others []lnetctl.NID) (free []lnetctl.NID) {
	clients := s.clients
	if len(site) == 0 && !slices.ContainsFunc(clients, func(client lnetctl.NID) bool { return !client.FitsRules() }) {
		return clients
	}
	judged := map[int]bool{}
	for _, client := range clients {
		at := slices.IndexFunc(site, func(r siteRule) bool { return r.unreadable || r.peers.Matches(client) })
		switch {
		case !client.FitsRules():
			p.fail("a rule cannot name a client with an IPv6 address")
		case at < 0:
			free = append(free, client)
		case s.job != "" && !judged[at]:
			judged[at] = true
			rule := site[at]
			if slices.ContainsFunc(others, rule.routers.Matches) ||
				slices.ContainsFunc(routers, func(router lnetctl.NID) bool { return !rule.routers.Matches(router) }) {
				p.fail("the site's own rule (dst %s, rte %s) picks other routers for %s", rule.Destination, rule.Routers, client)
			}
		}
	}
	return free
}

type routerGroup struct {
	pattern string
	size    int
}

// groupRouters splits routers into few groups, each with a pattern that names none of the others.
func groupRouters(routers, others []lnetctl.NID) (groups []routerGroup) {
	if text, ok := lnetctl.Hull(routers); ok {
		if pattern, _ := lnetctl.ParsePattern(text); !slices.ContainsFunc(others, pattern.Matches) {
			return []routerGroup{{text, len(routers)}}
		}
	}
	for _, text := range lnetctl.Compress(routers) {
		members, _ := lnetctl.Expand(text)
		groups = append(groups, routerGroup{text, len(members)})
	}
	return groups
}

func expired(deadline, now time.Time) bool { return !deadline.IsZero() && !now.Before(deadline) }

// renewRules gives installed rules their jobs' new deadlines. That goes on during a freeze, so rules lapse only when
// the controller stops renewing them.
func (a *Applier) renewRules() {
	deadlines := map[string]time.Time{}
	for _, s := range a.plan.rules {
		deadlines[s.job] = s.expires
	}
	for i, rule := range a.state.rules.Own {
		if deadline, listed := deadlines[rule.Job]; listed && rule.Job != "" {
			a.state.rules.Own[i].Expires, a.state.rulesUnsaved = deadline, true
		}
	}
}

// nextExpiry returns the first deadline of a rule or a trial after a time, or zero.
func (a *Applier) nextExpiry(after time.Time) (next time.Time) {
	if a.plan != nil && a.plan.trialEnds.After(after) {
		next = a.plan.trialEnds
	}
	for _, rule := range a.state.rules.Own {
		if rule.Expires.After(after) {
			next = earliest(next, rule.Expires)
		}
	}
	return next
}
