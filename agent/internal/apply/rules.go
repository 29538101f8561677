package apply

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"ostler.example/ostler/internal/lustre/lnetctl"
)

func ruleKeyOf(rule lnetctl.Rule) ruleKey { return ruleKey{rule.Destination, rule.Routers} }

func (a *Applier) ownRules() map[ruleKey]bool {
	own := make(map[ruleKey]bool, len(a.state.rules.Own))
	for _, rule := range a.state.rules.Own {
		own[rule.ruleKey] = true
	}
	return own
}

// indexOf returns a rule's index as of the last reading, or -1.
func (p *pass) indexOf(key ruleKey) int {
	if at := slices.IndexFunc(p.memory.rules, func(r lnetctl.Rule) bool { return r.Source == "" && ruleKeyOf(r) == key }); at >= 0 {
		return p.memory.rules[at].Index
	}
	return -1
}

// errRules ends the work on rules, and not that on routes. Its cause has been noted with fail.
var errRules = errors.New("the rules cannot be changed now")

func exceptRules(err error) error {
	if errors.Is(err, errRules) {
		return nil
	}
	return err
}

func (p *pass) failRules(format string, args ...any) error {
	p.fail(format, args...)
	return errRules
}

func (p *pass) readRules() error {
	rules, err := p.tool.Rules(p.ctx)
	if err != nil && !errors.Is(err, lnetctl.ErrNoUDSP) {
		return p.failRules("cannot read the rules: %v", err)
	}
	p.memory.rules, p.memory.rulesRead, p.memory.udsp = rules, time.Now(), err == nil
	return nil
}

// syncRules deletes ostler's rules that are not wanted, and then adds those that are, so that no two overlap.
// With no desired state to apply, it only deletes what has expired.
func (p *pass) syncRules() error {
	record := &p.state.rules
	concerned := len(record.Own)+len(record.Lingering) > 0 || (p.applying() && len(p.plan.rules) > 0)
	if !concerned {
		if known := len(p.problems); time.Since(p.memory.rulesRead) >= rereadOften && p.readRules() != nil {
			p.problems = p.problems[:known] // rules that ostler has no use for must not hold up its routes
		}
		return nil
	}
	err := p.changeRules()
	if p.state.rulesUnsaved {
		p.state.warn(p.state.saveRules())
	}
	return exceptRules(err)
}

func (p *pass) changeRules() error {
	before := p.memory.rules
	if err := p.readRules(); err != nil {
		return err
	}
	if slices.ContainsFunc(before, func(r lnetctl.Rule) bool { return r.Source == "" && p.indexOf(ruleKeyOf(r)) < 0 }) {
		p.reapplySoon(0) // somebody has deleted a rule, and with it maybe the effect of ours
	}
	p.rulesBegan = time.Now()
	if expired(p.memory.reapplyAt, p.rulesBegan) {
		clear(p.memory.primary) // LNet has met the new gateways by now
	}
	p.forgetAbsentRules()

	own := slices.Clone(p.state.rules.Own)
	var wanted []ownRule
	switch {
	case !p.applying():
		wanted = slices.DeleteFunc(slices.Clone(own), func(r ownRule) bool { return expired(r.Expires, p.began) || r.ruleKey == nudge })
	case !p.memory.udsp && len(p.plan.rules) > 0:
		return p.failRules("%v", lnetctl.ErrNoUDSP)
	default:
		wanted = p.wantedRules()
	}
	isWanted := make(map[ruleKey]bool, len(wanted))
	for _, rule := range wanted {
		isWanted[rule.ruleKey] = true
	}
	for _, rule := range own {
		if !isWanted[rule.ruleKey] {
			if err := p.deleteRule(rule.ruleKey); err != nil {
				return err
			}
		}
	}
	if !slices.Equal(p.state.rules.Own, wanted) {
		if err := p.claim(wanted); err != nil {
			return err
		}
	}
	for _, rule := range wanted {
		if p.indexOf(rule.ruleKey) < 0 {
			if err := p.addRule(rule.ruleKey); err != nil {
				return err
			}
		}
	}
	if err := p.wipeLingering(); err != nil || p.applying() {
		return err
	}
	if len(wanted) < len(own) && len(p.siteRules()) > 0 {
		return p.reapplyRules()
	}
	return nil
}

func (p *pass) forgetAbsentRules() {
	installed := make(map[ruleKey]bool, len(p.memory.rules))
	for _, rule := range p.memory.rules {
		installed[ruleKeyOf(rule)] = true
	}
	p.forget(func(rule ownRule) bool { return !installed[rule.ruleKey] })
}

func (p *pass) forget(gone func(ownRule) bool) {
	before := len(p.state.rules.Own)
	p.state.rules.Own = slices.DeleteFunc(p.state.rules.Own, gone)
	p.state.rulesUnsaved = p.state.rulesUnsaved || len(p.state.rules.Own) < before
}

// claim puts rules on record before they exist. One that was added first would pass for the site's after a crash.
func (p *pass) claim(own []ownRule) error {
	before := p.state.rules.Own
	p.state.rules.Own = slices.Clone(own)
	if err := p.state.saveRules(); err != nil {
		p.state.rules.Own = before
		return p.failRules("no rule is added, since it cannot be put on record: %v", err)
	}
	return nil
}

func (p *pass) addRule(key ruleKey) error {
	if err := p.stopIfSuperseded(); err != nil {
		return err
	}
	failure := p.tool.AddRule(p.ctx, key.Destination, key.Routers)
	if err := p.readRules(); err != nil {
		return err
	}
	if p.indexOf(key) < 0 {
		return p.failRules("cannot add the rule %v: %v", key, orUnchanged(failure))
	}
	if expired(p.memory.reapplyAt, p.rulesBegan) {
		p.memory.reapplyAt = time.Time{} // adding any rule applies them all
	}
	p.log.Info("added a rule", "clients", key.Destination, "routers", key.Routers)
	return nil
}

// deleteRule deletes one of ostler's rules, by the index that it has at that moment.
func (p *pass) deleteRule(key ruleKey) error {
	if err := p.stopIfSuperseded(); err != nil {
		return err
	}
	if key != nudge && !p.namesRoutedGateway(key) {
		p.state.rules.Lingering = appendNew(p.state.rules.Lingering, key)
		p.state.warn(p.state.saveRules())
	}
	if err := p.readRules(); err != nil {
		return err
	}
	if index := p.indexOf(key); index >= 0 {
		failure := p.tool.DeleteRule(p.ctx, index)
		if err := p.readRules(); err != nil {
			return err
		}
		if p.indexOf(key) >= 0 {
			return p.failRules("cannot delete the rule %v: %v", key, orUnchanged(failure))
		}
		p.log.Info("deleted a rule", "clients", key.Destination, "routers", key.Routers)
	}
	p.forget(func(rule ownRule) bool { return rule.ruleKey == key })
	if key != nudge && len(p.siteRules()) > 0 {
		p.reapplySoon(0) // the site may have added a rule for the same peers since
	}
	return nil
}

func (k ruleKey) String() string { return fmt.Sprintf("(dst %s, rte %s)", k.Destination, k.Routers) }
