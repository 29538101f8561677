package apply_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"ostler.example/ostler/internal/lustre/lnetctl"
)

const standby = "r1=0 r2=10 r3=10 r4=10"

func TestRulesSteerAndNeverOverlap(t *testing.T) {
	test(t, standby, func(r *rig) {
		r.setIntercept(func(string) error {
			named := map[lnetctl.NID]bool{}
			for _, rule := range r.server.Rules() {
				clients, _ := lnetctl.Expand(rule.Destination)
				for _, client := range clients {
					if named[client] {
						r.Errorf("the rules overlap: %v", r.server.Rules())
					}
					named[client] = true
				}
			}
			return nil
		})
		r.give(r.desired(standby, rule("[11,13]", "r2 r3", 0), rule("12", "r4", 0)))
		r.wantCarriers("r2+r3 r4 r2+r3 r1")
		r.give(r.desired(standby, rule("[11-12]", "r3", 0), rule("[13-14]", "r2", time.Hour)))
		r.wantCarriers("r3 r3 r2 r2")
		r.give(r.desired(standby))
		r.wantCarriers("r1 r1 r1 r1")
		r.wantApplied()
	})
}

func TestRoutersThatNoPatternNamesShareOutTheClients(t *testing.T) {
	test(t, standby, func(r *rig) {
		r.give(r.desired(standby, rule("[11-14]", "r3 r4", 0))) // their hull would name r2 as well
		r.wantCarriers("r3 r3 r4 r4")
	})
}

func TestARuleNamesThePrimaryNID(t *testing.T) {
	test(t, standby, func(r *rig) {
		mistaken := rule("11", "", 0)
		mistaken.RouterNids = []string{near("r2")}
		r.give(r.desired(standby, mistaken))
		r.wantCarriers("r2 r1 r1 r1")
	})
}

func TestARuleTakesEffectWhenItsRouteComesLater(t *testing.T) {
	test(t, "r1=0", func(r *rig) {
		r.network.Node("r2").SetSilent(true)
		r.give(r.desired("r1=0 r2=10", rule("11", "r2", 0)))
		r.network.Node("r2").SetSilent(false)
		r.wait(time.Minute)
		r.wantCarriers("r2 r1 r1 r1")
		r.wantApplied()
	})
}

func TestLeavesTheSitesRulesAlone(t *testing.T) {
	test(t, standby, func(r *rig) {
		r.byHand("udsp add --dst 10.1.0.[12,14]@tcp1 --rte " + primary("r4"))
		r.give(r.desired(standby, rule("[11-13]", "r2", 0)))
		r.wantCarriers("r2 r4 r2 r4")
		r.wantApplied() // The plan gives way to the site's rule, and a job's rule fails.
		r.give(r.desired(standby, rule("[11-13]", "r2", time.Hour)))
		r.wantCarriers("r2 r4 r2 r4")
		r.wantProblem("the site's own rule")

		r.give(r.desired(standby, rule("11", "r2", 0), rule("[12-13]", "r4", time.Hour)))
		r.wantApplied() // the site's rule says the same
		if rules := r.status().Rules; len(rules) != 3 || rules[0].Own || !rules[1].Own {
			r.Errorf("the status has the rules %v", rules)
		}

		// This one shifts ostler's indices, and overlaps a rule whose deletion wipes its effect.
		r.byHand("udsp add --idx 0 --dst 10.1.0.11@tcp1 --rte " + primary("r3"))
		r.give(r.desired(standby))
		r.wantCarriers("r3 r4 r1 r4")
		if rules := r.server.Rules(); len(rules) != 2 {
			r.Errorf("the rules are %v", rules)
		}
	})
}

func TestRestoresAnEffectThatTheSiteWiped(t *testing.T) {
	test(t, standby, func(r *rig) {
		r.byHand("udsp add --dst 10.1.0.[11-14]@tcp1 --rte " + primary("r4"))
		r.give(r.desired(standby, rule("11", "r2", 0)))
		r.byHand("udsp del --idx 0")
		r.wait(2 * time.Minute)
		r.wantCarriers("r2 r1 r1 r1")
		r.byHand("udsp del --all")
		r.wait(2 * time.Minute)
		r.wantCarriers("r2 r1 r1 r1")
	})
}

func TestAJobsRulesExpireWithNoController(t *testing.T) {
	for name, meanwhile := range map[string]func(*rig){
		"while the agent runs": func(*rig) {},
		"across a restart":     (*rig).restart,
		"while frozen": func(r *rig) {
			frozen := r.desired(standby)
			frozen.Apply = false
			r.applier.SetDesired(frozen)
		},
	} {
		t.Run(name, func(t *testing.T) {
			test(t, standby, func(r *rig) {
				r.give(r.desired(standby, rule("11", "r2", 0), rule("12", "r3", time.Minute)))
				r.wait(40 * time.Second)
				r.takeChanges()
				r.give(r.desired(standby, rule("11", "r2", 0), rule("12", "r3", time.Minute)))
				r.wantNoChanges() // a renewal moves only the deadline
				meanwhile(r)
				r.wait(49 * time.Second)
				r.wantCarriers("r2 r3 r1 r1")
				r.wait(2 * time.Second)
				r.wantCarriers("r2 r1 r1 r1")
			})
		})
	}
}

func TestKnowsItsRulesAfterARestart(t *testing.T) {
	test(t, standby, func(r *rig) {
		r.give(r.desired(standby, rule("11", "r2", 0)))
		r.restart()
		r.give(r.desired(standby))
		r.wantCarriers("r1 r1 r1 r1")
	})
}

func TestAddsNoRuleThatItCannotRecord(t *testing.T) {
	test(t, "r1=0 r2=10", func(r *rig) {
		r.config.StateDir = filepath.Join(r.config.StateDir, "a file")
		if err := os.WriteFile(r.config.StateDir, nil, 0o600); err != nil {
			r.Fatal(err)
		}
		r.restart()
		r.give(r.desired("r1=100! r2=10", rule("11", "r2", 0)))
		r.wantTable("r1=100 r2=10")
		r.wantProblem("on record")
		if changes := strings.Join(r.takeChanges(), "\n"); strings.Contains(changes, "udsp") {
			r.Errorf("the changes were:\n%s", changes)
		}
	})
}

func TestSaysThatAnOldServerCannotSteer(t *testing.T) {
	testOn(t, "2.12.9", "r1=0", func(r *rig) {
		r.give(r.desired("r1=0 r2=10", rule("11", "r2", 0)))
		r.wantTable("r1=0 r2=10")
		r.wantProblem("no udsp command")
	})
}
