package rollout_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/resource"
	"ostler.example/ostler/internal/rollout"
	"ostler.example/ostler/internal/site/sitefile"
)

const lifetime = 5 * time.Minute

func (r *rig) askToSteer(id, clients string) rollout.Request {
	return r.Steer(r.now, id, []job.Steering{{Net: "o2ib1", Clients: clients, Routers: []string{"nid042", "nid106"}}}, lifetime)
}

// await returns the answer to a request.
func (r *rig) await(request rollout.Request) error {
	for range lifetime / step {
		r.pass(step)
		if err, answered := r.answers[request]; answered {
			return err
		}
	}
	return errors.New("there was no answer")
}

func (r *rig) steer(id, clients string) error { return r.await(r.askToSteer(id, clients)) }

func (r *rig) hasRule(server, jobID string) bool {
	return slices.ContainsFunc(r.agents[server].rules, func(rule resource.Rule) bool { return rule.Job == jobID })
}

func (r *rig) applyCSV(rows string) {
	r.t.Helper()
	table, err := sitefile.ParseRoutes(r.site, "routes.csv", []byte("net,priority,routers,clients\n"+rows))
	r.must(err)
	_, err = r.applyTable(table)
	r.must(err)
	r.settle()
}

func TestSteering(t *testing.T) {
	r := newRig(t)
	r.lead()
	wantError(t, r.CanSteer(), nil, "applying routes is off")
	r.leadAndApply()
	r.must(r.steer("7", "nid[000-003]"))
	if !r.hasRule("oss1", "7") || r.hasRule("oss3", "7") || !r.Steered("7") {
		t.Errorf("the job's server has the rules %v, and a server of the other net %v", r.agents["oss1"].rules, r.agents["oss3"].rules)
	}
	wantError(t, r.steer("8", "nid003"), nil, "steered for another job")

	r.agents["oss2"].stuck = true
	wantError(t, r.steer("9", "nid005"), nil, "oss2 did not read the rules back")
	wantError(t, r.steer("7", "nid[000-003]"), nil, "oss2 did not read the rules back")
	r.pass(time.Second)
	if r.hasRule("oss1", "9") || !r.hasRule("oss1", "7") {
		t.Errorf("after a new job and a renewal have timed out the rules are %v, want the renewed job's alone", r.agents["oss1"].rules)
	}
	r.pass(lifetime)
	if r.hasRule("oss1", "7") {
		t.Error("rules that were not renewed outlived their lifetime")
	}
}

func TestSteeringWaitsForASlowServer(t *testing.T) {
	r := newRig(t)
	r.leadAndApply()
	r.agents["oss2"].stuck = true
	request := r.askToSteer("7", "nid000")
	r.pass(time.Minute)
	if r.Steered("7") {
		t.Error("the job counts as steered before its rules are read back")
	}
	r.agents["oss2"].stuck = false
	r.apply("oss2")
	r.must(r.await(request))
}

func TestAJobThatLosesItsRulesIsNotSteered(t *testing.T) {
	for name, lose := range map[string]func(*rig){
		"they expire":             func(r *rig) { r.pass(lifetime) },
		"routes are frozen":       func(r *rig) { r.setFrozen(true) },
		"a server is disabled":    func(r *rig) { r.must(r.setApplying(false, "oss1")) },
		"a server's agent leaves": func(r *rig) { r.disconnect("oss1") },
		"its routers die":         func(r *rig) { r.setLink("nid042", false); r.setLink("nid106", false) },
		"a new leader comes":      (*rig).lead,
		"a server drops them": func(r *rig) {
			r.agents["oss1"].stuck, r.agents["oss1"].rules = true, nil
			r.apply("oss1")
		},
	} {
		r := newRig(t)
		r.leadAndApply()
		r.must(r.steer("7", "nid000"))
		r.askToSteer("7", "nid000")
		if !r.Steered("7") {
			t.Fatal("a job does not count as steered while its rules are being renewed")
		}
		lose(r)
		r.pass(time.Second)
		if r.Steered("7") {
			t.Errorf("a job still counts as steered after %s", name)
		}
	}
}

func TestSteeringNeedsTheClientToKnowTheRouter(t *testing.T) {
	r := newRig(t)
	r.leadAndApply()
	r.applyCSV("o2ib1,0,\"nid[010,042]\",nid[000-001]\n")
	r.disconnect("nid001")
	r.pass(30 * time.Second)
	wantError(t, r.steer("1", "nid001"), nil, "nid001 has no route through router nid106")
	r.must(r.steer("2", "nid000"))
	if r.priority("nid000", "o2ib1", "nid106") < 0 {
		t.Error("the steered client has no route through the router that it was lent")
	}
	r.agents["oss1"].stuck = true
	r.Unsteer("2")
	r.pass(10 * time.Second)
	if r.priority("nid000", "o2ib1", "nid106") < 0 {
		t.Error("the lent route was deleted while a server still had the job's rule")
	}
	r.agents["oss1"].stuck = false
	r.apply("oss1")
	r.settle()
	if r.priority("nid000", "o2ib1", "nid106") >= 0 {
		t.Error("the lent route outlived the job")
	}
}
