package apply

import (
	"context"
	"slices"
	"time"

	"ostler.example/ostler/internal/resource"
)

// These bound an orderly stop. Together they stay within the 15 s that the systemd unit allows.
const (
	endTrialWithin = 8 * time.Second
	addBackWithin  = 5 * time.Second
)

// endTrialOnExit keeps an orderly stop from leaving the node on a router that was being tested, since nothing
// else would end the trial. It brings the trial's deadline forward to now, and makes one last pass.
func (a *Applier) endTrialOnExit(ctx context.Context) {
	if !a.config.Enabled || !a.onTrial() {
		return
	}
	now := time.Now()
	for i, rule := range a.state.rules.Own {
		if rule.Job == resource.TrialJob {
			a.state.rules.Own[i].Expires = now
		}
	}
	if a.plan != nil {
		a.plan.trialEnds = earliest(a.plan.trialEnds, now)
		a.plan.rules = slices.DeleteFunc(a.plan.rules, func(s selection) bool { return s.job == resource.TrialJob })
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), endTrialWithin)
	defer cancel()
	p := a.newPass(ctx)
	p.final = true
	if err := p.run(); err != nil {
		p.fail("%v", err)
	}
	if len(p.problems) > 0 {
		a.log.Warn("a router that was being tested may be preferred until the agent runs again", "problem", summary(p.problems))
	} else if p.complete() {
		a.finish() // Otherwise the next process would take the trial up again.
	}
}

// onTrial reports whether the node may prefer a router that is being tested, by a priority or by a rule.
func (a *Applier) onTrial() bool {
	return a.memory.trial != nil || a.plan != nil && !a.plan.trialEnds.IsZero() && !a.plan.finished ||
		slices.ContainsFunc(a.state.rules.Own, func(rule ownRule) bool { return rule.Job == resource.TrialJob })
}

// addBackOnExit adds the routes that were temporarily deleted, so that an orderly stop leaves none out.
func (a *Applier) addBackOnExit(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), addBackWithin)
	defer cancel()
	for _, route := range a.memory.toAddBack {
		if err := a.tool.AddRoute(ctx, route); err != nil {
			a.log.Warn("a route may be missing until the agent runs again", "net", route.Net, "gateway", route.Gateway, "error", err)
		}
	}
}
