package routing_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	pb "ostler.example/ostler/proto/ostler/v1"
)

// traffic counts, and forgets, the nets and tables that have been spelt out.
func (r *rig) traffic() (nets, tables int) {
	for _, a := range r.agents {
		nets, tables = nets+a.netsSent, tables+a.tablesSent
		a.netsSent, a.tablesSent = 0, 0
	}
	return nets, tables
}

func TestANewLeaderSendsNoNetAgainAndAsksForEachTableOnce(t *testing.T) {
	onSmall(t, func(t *testing.T, r *rig) {
		r.leadAndApply()
		r.traffic()
		r.largeTables = true
		r.lead()
		r.settle()
		distinct := map[string]bool{}
		for _, a := range r.agents {
			if a.router == nil {
				distinct[fmt.Sprint(a.routes)] = true
			}
		}
		if nets, tables := r.traffic(); nets != 0 || tables != len(distinct) {
			t.Errorf("%d nets and %d tables were sent, want none and %d", nets, tables, len(distinct))
		}
	})
}

func TestAnAgentThatLacksANetGetsIt(t *testing.T) {
	onSmall(t, func(t *testing.T, r *rig) {
		r.leadAndApply()
		r.traffic()
		restarted, behind := r.agents["nid000"], r.agents["nid001"]
		restarted.held, behind.held = nil, behind.held[:1]
		r.lead()
		r.settle()
		if restarted.netsSent != 2 || behind.netsSent != 1 {
			t.Errorf("agents that lacked two nets and one got %d and %d", restarted.netsSent, behind.netsSent)
		}
	})
}

func TestAgentsThatDoNotSendTheirTableHoldUpNoOther(t *testing.T) {
	onSmall(t, func(t *testing.T, r *rig) {
		r.leadAndApply()
		r.largeTables = true
		r.lead()
		r.agents["oss1"].dead = true // after it has named the table that oss2 has too
		r.Report("nid000", &pb.Report{Routes: &pb.RouteStatus{Readable: true, TableDigest: []byte("of no table")}})
		r.agents["nid000"].dead = true
		r.agents["oss2"].dead = true
		r.pass(time.Second)
		r.agents["oss2"].dead = false
		r.Register(&pb.Registration{Name: "oss2", Nids: r.agents["oss2"].nids, MayApply: true})
		r.report("oss2")
		r.pass(15 * time.Second)
		rollout, err := r.GetRollout(t.Context(), &pb.GetRolloutRequest{})
		if counts := rollout.GetRollout(); err != nil || counts.GetServers().GetApplied() < 3 || counts.GetClients().GetApplied() < 119 {
			t.Errorf("the roll-out is at %v, %v", counts, err)
		}
	})
}

func TestAnAgentThatAlwaysLacksItsNetsIsGivenUp(t *testing.T) {
	onSmall(t, func(t *testing.T, r *rig) {
		r.leadAndApply()
		r.traffic()
		r.agents["nid000"].forgetful = true
		r.lead()
		r.pass(time.Minute)
		if nets, _ := r.traffic(); nets > 20 || !strings.Contains(r.Summary().Rollout.String(), "keeps asking") {
			t.Errorf("it was sent %d nets, and the roll-out is at %v", nets, r.Summary().Rollout)
		}
	})
}
