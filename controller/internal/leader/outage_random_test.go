package leader_test

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"
)

var seeds = flag.Uint64("seeds", 8, "how many random outages to run")

// TestRandomOutages shows that, whatever happens, ostler never takes a node's last live route
// (world.changed watches every command), and that tables converge once all is well again.
// A failure prints its commands, which are those of a scenario file.
func TestRandomOutages(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWorld(t, []string{"2.17.0", "2.15.8"}[seed%2])
				w.must("start controller", "start agents all", "apply on all", "within 1m expect settled")
				random := rand.New(rand.NewPCG(seed, 0))
				for range 40 {
					if err := w.do(randomEvent(random)); err != nil {
						w.note("refused: %v", err)
					}
					// Most pauses are short, to land in the middle of the changes that the last event began.
					w.must(fmt.Sprint("wait ", time.Duration(random.Int64N(10<<random.IntN(12)))*time.Millisecond))
				}

				w.must("start controller", "thaw", "undrain r[1-6]", "delay all by 0s", "let r[1-6] forward", "power on r[1-6]", "start agents all")
				w.must("plug r[1-6] into gni", "plug r[1-6] into o2ib1", "plug r[1-6] into o2ib2")
				converged := func() error { return cmp.Or(w.check("routers r[1-6] up"), w.checkSettled(), w.checkTables()) }
				w.must("wait 1m") // for jobs to expire
				for end := time.Now().Add(20 * time.Minute); converged() != nil && time.Now().Before(end); {
					w.wait(5 * time.Second)
				}
				if err := converged(); err != nil {
					t.Fatalf("the tables did not converge: %v", err)
				}
				w.wait(5 * time.Second)
				w.takeChanges()
				w.must("wait 70s", "expect no changes")
			})
		})
	}
}

func randomEvent(random *rand.Rand) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	router := fmt.Sprint("r", 1+random.IntN(6))
	net := pick("gni", "o2ib1")
	if router >= "r5" {
		net = pick("gni", "o2ib2")
	}
	node := pick(fmt.Sprint("c", 1+random.IntN(8)), fmt.Sprint("oss", 1+random.IntN(3)), router, "c[1-8]", "oss[1-3]")
	return pick(
		"power off "+router, "power off "+router, "power on "+router, "power on "+router, "power on r[1-6]",
		"unplug "+router+" from "+net, "plug "+router+" into "+net, "plug r[1-6] into "+net,
		"stop "+router+" forwarding", "let r[1-6] forward",
		"drain "+router, "drain "+router, "undrain "+router, "undrain r[1-6]",
		"kill agents "+node, "start agents "+node, "start agents all",
		pick("kill controller", "start controller"), "start controller",
		"delay "+node+" by "+pick("0s", "200ms", "3s"),
		pick("freeze", "thaw"), "thaw",
		pick("plan "+pick("leaf", "nearest", "balanced", "round-robin"), "roll back"),
		fmt.Sprintf("steer job%d on %s to o2ib1 through %s for 40s", random.IntN(2), pick("c[1-2]", "c[3-6]"), pick("r3", "r4", "r[1-2]", "r[2-4]")),
	)
}
