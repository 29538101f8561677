package budget

import (
	"math"
	"strings"
	"testing"

	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/site/sitetest"
)

func near(got, want float64) bool { return math.Abs(got-want) <= 1e-6*want }

func TestPresetsHaveThePublishedBudgets(t *testing.T) {
	for _, tt := range []struct {
		preset, limit       string
		clients, osts, fill int
		rate                float64
	}{
		{"red-storm", "OSTs", 12960, 320, 57, 62400e6},
		{"lumi", "OSTs", 5026, 32, 10, 240e9},
		{"frontier", "servers", 9856, 1350, 576, 14400e9},
		{"kraken", "servers", 8253, 336, 18, 30e9},
		{"jaguar-direct", "controllers", 18688, 672, 71, 120e9},
	} {
		s, err := sitefile.Load("preset:" + tt.preset)
		if err != nil {
			t.Fatal(err)
		}
		state, _ := sitefile.LoadState(s, "")
		b := Of(state, &s.Filesystems[0])
		if b.Limit != tt.limit || !near(b.Rate, tt.rate) || b.ClientsToFill != tt.fill ||
			b.Tiers[0].Count != tt.clients || b.Tiers[len(b.Tiers)-1].Count != tt.osts {
			t.Errorf("%s: got %+v, want %+v", tt.preset, b, tt)
		}
	}
}

func TestOversubscribedUplinksLimit(t *testing.T) {
	s := sitetest.Parse(t, `version: 1
name: thin
fabric:
  injection: 10GB/s
  tree: [{switches: "leaf[1-2]", uplinks: top, bandwidth: 4GB/s}]
nodes: nodes.csv
filesystems: [{name: fs, ost_bandwidth: 50GB/s, servers: [{name: oss, bandwidth: 20GB/s, osts: [0]}]}]
`, "name,role,switch\nc[1-3],compute,leaf1\nc4,compute,leaf2\noss,server,top\n", "")
	state, _ := sitefile.LoadState(s, "")
	// Three quarters of an even load cross leaf1's uplink.
	if b := Of(state, &s.Filesystems[0]); b.Limit != "fabric" || b.Rate != 8e9 || !near(b.EvenRate, 4e9/0.75) || b.EvenLimit != "link top at leaf1" {
		t.Errorf("got %+v", b)
	}
}

func TestOutages(t *testing.T) {
	s := sitetest.Small()
	budget := func(text string) Budget {
		state, err := sitefile.ParseState(s, "state.yaml", []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		return Of(state, &s.Filesystems[0])
	}
	if b := budget(""); b.Limit != "servers" || b.Rate != 12e9 || len(b.Problems) > 0 {
		t.Errorf("healthy: got %+v", b)
	}
	b := budget("routers: [{name: nid010, state: down}, {name: nid074, state: down}, {name: nid020, state: down}]")
	if b.Limit != "routers" || b.Rate != 10e9 || len(b.Problems) != 1 || !strings.Contains(b.Problems[0], "119 clients, such as nid000, have no live route to o2ib100") {
		t.Errorf("with the MDS's routers and one more down: got %+v", b)
	}
}
