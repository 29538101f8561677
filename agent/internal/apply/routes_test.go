package apply_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"ostler.example/ostler/internal/lustre"
	"ostler.example/ostler/internal/lustre/lnetctl"
	"ostler.example/ostler/internal/resource"
)

func TestReachesTheShare(t *testing.T) {
	for name, tt := range map[string]struct{ table, desired, want string }{
		"from nothing":               {"", "r1=0 r2=10", "r1=0 r2=10"},
		"swapping priorities":        {"r1=0 r2=10", "r1=10 r2=0", "r1=10 r2=0"},
		"replacing the only gateway": {"r1=0", "r2=0 -r1", "r2=0"},
		"leaving the unlisted alone": {"r1=0 r3=5", "r1=1 r2=10", "r1=1 r2=10 r3=5"},
		"a drain":                    {"r1=0 r2=10 r3=20", "-r1 r2=0 r3=10", "r2=0 r3=10"},
	} {
		for _, version := range []string{"2.12.9", "2.15.8", "2.17.0"} {
			t.Run(name+" on "+version, func(t *testing.T) {
				testOn(t, version, tt.table, func(r *rig) {
					r.give(r.desired(tt.desired))
					r.wantTable(tt.want)
					r.wantApplied()
					if got := r.status().UdspSupported; got != (version != "2.12.9") {
						r.Errorf("udsp_supported is %t", got)
					}
				})
			})
		}
	}
}

func TestTheFirstChangeTakesTrafficOffADeadRouter(t *testing.T) {
	test(t, "r1=0 r2=10", func(r *rig) {
		r.give(r.desired("r1=0 r2=10", rule("11", "r1", 0), rule("13", "r1", time.Hour)))
		r.network.Node("r1").SetSilent(true)
		r.applier.SetDesired(r.desired("r1=100! r2=0 r3=10", rule("11", "r2", 0)))
		r.wait(35 * time.Millisecond) // a reading, a ping and a deletion
		for range 1000 {
			if got := r.carriers(); strings.Contains(got, "r1") {
				r.Fatalf("data goes through %q after %q", got, r.takeChanges())
			}
			r.wait(10 * time.Millisecond)
		}
		r.wantTable("r1=100 r2=0 r3=10")
		r.wantApplied()
	})
}

func TestTheOnlyLiveGatewayKeepsItsPriority(t *testing.T) {
	test(t, "r1=0 r2=100", func(r *rig) {
		r.network.Node("r1").SetSilent(true)
		r.give(r.desired("r1=100! r2=0"))
		r.wantTable("r1=101 r2=100")
		r.wantApplied()
		if got := r.log.String(); !strings.Contains(got, "no other live gateway") {
			r.Errorf("deferred is %q", got)
		}
		r.network.Node("r1").SetSilent(false)
		r.give(r.desired("r1=10 r2=0"))
		r.wantTable("r1=10 r2=0")
	})
}

func TestATrialOfADeadRouterEndsWithNoController(t *testing.T) {
	test(t, "r1=100 r2=10", func(r *rig) {
		r.give(r.desired("r1=0! r2=10"))
		r.wantCarriers("r1 r1 r1 r1")
		r.wantApplied()
		r.restart()
		r.wait(6 * time.Second)
		r.wantCarriers("r2 r2 r2 r2")

		r.give(r.desired("r1=100! r2=10", rule("12", "r1", 15*time.Second)))
		r.wantCarriers("r2 r1 r2 r2")
		r.wait(6 * time.Second)
		r.wantCarriers("r2 r2 r2 r2")
		r.wantTable("r1=100 r2=10")
	})
}

func TestAFreezeEndsATrial(t *testing.T) {
	test(t, "r1=100 r2=10", func(r *rig) {
		r.give(r.desired("r1=0! r2=10"))
		frozen := r.desired("")
		frozen.Apply = false
		r.give(frozen)
		r.wantTable("r1=11 r2=10")
	})
}

func TestAnOrderlyStopEndsATrial(t *testing.T) {
	test(t, "r1=100 r2=10", func(r *rig) {
		r.give(r.desired("r1=0! r2=10"))
		r.wantCarriers("r1 r1 r1 r1")
		r.stop()
		r.wantTable("r1=11 r2=10")
		r.start()
		r.wait(time.Second)
		r.wantCarriers("r2 r2 r2 r2")

		// A server tests a router with a rule. The rules of jobs outlast the agent.
		trial := rule("12", "r1", 15*time.Second)
		trial.JobId = resource.TrialJob
		r.give(r.desired("r1=100! r2=10 r3=20", trial, rule("14", "r3", time.Hour)))
		r.wantCarriers("r2 r1 r2 r3")
		r.stop()
		r.wantCarriers("r2 r2 r2 r3")
		r.wantTable("r1=100 r2=10 r3=20")
	})
}

func TestKeepsTheLastLiveRoute(t *testing.T) {
	for name, tt := range map[string]struct {
		table, desired string
		fault          func(r *rig)
	}{
		"with no other":                    {"r1=0", "-r1", func(*rig) {}},
		"when all are to go":               {"r1=0 r2=10", "-r1 -r2", func(*rig) {}},
		"when the other is held dead":      {"r1=0 r2=100", "-r1 r2=100!", func(*rig) {}},
		"when both are held dead":          {"r1=0 r2=0", "r1=100! r2=100!", func(*rig) {}},
		"when the other has just died":     {"r1=0 r2=10", "-r1 r2=10", func(r *rig) { r.network.Node("r2").SetSilent(true) }},
		"when the new one is not there":    {"r1=0", "-r1 r7=0", func(*rig) {}},
		"when the new one has no far side": {"r1=0", "-r1 r2=0", func(r *rig) { r.network.Node("r2").SetLink(primary("r2"), false) }},
		"when no ping can be sent":         {"r1=0 r2=10", "-r1 r2=10", func(r *rig) { r.failing("ping", lustre.ErrTimedOut) }},
	} {
		t.Run(name, func(t *testing.T) {
			test(t, tt.table, func(r *rig) {
				tt.fault(r)
				r.give(r.desired(tt.desired))
				r.wait(3 * time.Minute)
				r.wantCarriers(map[bool]string{false: "r1 r1 r1 r1", true: "r1+r2 r1+r2 r1+r2 r1+r2"}[tt.table == "r1=0 r2=0"])
				r.wantProblem("10.0.0.1@tcp")
			})
		})
	}
}

func TestLeavesADeadRouterEvenWhilePingsHang(t *testing.T) {
	test(t, "r1=0 r2=10", func(r *rig) {
		r.failing("ping", lustre.ErrTimedOut)
		r.give(r.desired("r1=100! r2=10"))
		r.wantTable("r1=100 r2=10")
	})
}

func TestGivesNoTrafficToAGatewayThatDoesNotAnswer(t *testing.T) {
	test(t, "r1=10 r2=20", func(r *rig) {
		r.network.Node("r2").SetSilent(true)
		r.network.Node("r3").SetSilent(true)
		r.give(r.desired("r1=10 r2=0 r3=0"))
		r.wantNoChanges()
		r.wantProblem("no answer")
		r.network.Node("r2").SetSilent(false)
		r.network.Node("r3").SetSilent(false)
		r.wait(time.Minute)
		r.wantTable("r1=10 r2=0 r3=0")
		r.wantApplied()
	})
}

func TestBelievesTheTableAndNotTheTool(t *testing.T) {
	test(t, "r1=0 r2=0 r3=0", func(r *rig) {
		r.failing("route add", errPretend)
		r.give(r.desired("r1=1 r2=2 r3=3"))
		r.wait(5 * time.Minute)
		r.wantTable("r2=0 r3=0") // no second route is risked while adding fails
		r.wantProblem("did not do it")
		r.setIntercept(nil)
		r.wait(time.Minute)
		r.wantTable("r1=1 r2=2 r3=3")
	})
}

func TestChangesNothingWithoutTheTable(t *testing.T) {
	test(t, "r1=0 r2=10", func(r *rig) {
		r.failing("route show", errors.New("no such luck"))
		r.give(r.desired("r1=100! r2=0 r3=0", rule("11", "r2", 0)))
		r.wantNoChanges()
		r.wantProblem("no such luck")
		if s := r.status(); !s.Unreadable || len(s.Differences) > 0 {
			r.Errorf("the status is %v", s)
		}
	})
}

func TestKeepsARoutesHops(t *testing.T) {
	test(t, "", func(r *rig) {
		r.server.Install(lnetctl.Route{Net: "tcp1", Gateway: near("r1"), Hops: 3}, lnetctl.Route{Net: "tcp1", Gateway: near("r2")})
		r.give(r.desired("r1=1 r2=2"))
		for _, route := range r.server.Routes() {
			if want := map[uint32]int{1: 3, 2: 0}; route.Priority == 0 || route.Hops != want[route.Priority] {
				r.Errorf("the route is %+v", route)
			}
		}
	})
}

func TestMendsDriftAndOtherwiseStartsNoProcess(t *testing.T) {
	test(t, "r1=0 r2=10", func(r *rig) {
		r.give(r.desired("r1=0 r2=10"))
		r.status()
		before := r.server.Commands()
		r.wait(9 * time.Minute)
		if status := r.applier.Take(); status != nil || r.server.Commands() != before {
			r.Errorf("an idle agent ran %d commands and reported %v", r.server.Commands()-before, status)
		}
		r.byHand("route del --net tcp1 --gateway " + near("r2"))
		r.wait(6 * time.Second)
		r.wantTable("r1=0 r2=10")
	})
}

func TestAFreezeInMidChangeLeavesNoRouteOut(t *testing.T) {
	test(t, "r1=0 r2=10", func(r *rig) {
		first, frozen := r.desired("r1=100! r2=0 r3=10"), r.desired("r1=100! r2=0 r3=10")
		frozen.Apply = false
		r.setIntercept(func(command string) error {
			if strings.HasPrefix(command, "route del") {
				r.applier.SetDesired(frozen)
			}
			return nil
		})
		r.give(first)
		r.wantTable("r1=100 r2=10")
	})
}

func TestAnOrderlyStopLeavesNoRouteOut(t *testing.T) {
	test(t, "r1=0 r2=10", func(r *rig) {
		r.applier.SetDesired(r.desired("r1=100! r2=10"))
		r.wait(35 * time.Millisecond)
		r.wantTable("r2=10")
		r.stop()
		r.wantTable("r1=100 r2=10")
	})
}

func TestFinishesAfterBeingKilledAtAnyPoint(t *testing.T) {
	for allowed, finished := 0, false; !finished && !t.Failed(); allowed++ {
		testOn(t, "2.17.0", "r1=0 r2=10 r4=20", func(r *rig) {
			r.give(r.desired("r1=0 r2=10 r4=20", rule("[11-12]", "r1", 0), rule("14", "r4", time.Hour)))
			r.network.Node("r1").SetSilent(true)
			left := allowed
			r.setIntercept(func(string) error {
				if left--; left < 0 {
					return errors.New("killed")
				}
				return nil
			})
			r.give(r.desired("r1=100! r2=0 r3=10 -r4", rule("11", "r3", 0)))
			finished = r.status().GetApplied().GetSequence() == r.sequence
			r.restart() // and no controller
			r.wait(15 * time.Second)
			r.wantTable("r1=100 r2=0 r3=10")
			r.wantCarriers("r3 r2 r2 r2")
			if rules := r.server.Rules(); len(rules) != 1 || r.Failed() {
				r.Errorf("killed after %d commands; the rules are %v", allowed, rules)
			}
		})
	}
}
