package route_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitetest"
)

func brief(findings []route.Finding) (lines []string) {
	for _, f := range findings {
		lines = append(lines, fmt.Sprint(f.Kind, " ", strings.Join(f.Nets, ","), " ", f.Nodes))
	}
	return lines
}

func TestAudit(t *testing.T) {
	const second = "o2ib2,0,r[3-4],c[1-4]\n"
	const pinned = "o2ib1,0,r1,c[1-2]\no2ib1,0,r2,c[3-4]\no2ib1,1,r[1-2],c[1-4]\n" + second
	for name, tt := range map[string]struct {
		extra, routes string
		down          []string
		want          []string
	}{
		"sound":               {routes: soundRing},
		"pinned":              {routes: pinned},
		"no route":            {routes: "o2ib1,0,r[1-2],c[1-3]\no2ib2,0,r[3-4],c[1-3]\n", want: []string{"no-route o2ib1,o2ib2 c4"}},
		"no backup":           {routes: "o2ib1,0,r1,c[1-2]\no2ib1,0,r2,c[3-4]\no2ib1,1,r1,c3\n" + second, want: []string{"no-backup o2ib1 c[1-2,4]"}},
		"the backup is down":  {routes: soundRing, down: []string{"r1"}, want: []string{"no-backup o2ib1 c[1-4]"}},
		"all routers down":    {routes: soundRing, down: []string{"r1", "r2"}, want: []string{"no-route o2ib1 c[1-4]"}},
		"servers rotate":      {extra: "return_path: any\n", routes: pinned, want: []string{"disagree o2ib1 oss1"}},
		"servers lack UDSP":   {extra: "lustre: {servers: 2.12.9}\n", routes: pinned, want: []string{"disagree o2ib1 oss1"}},
		"rotating does agree": {extra: "return_path: any\n", routes: soundRing},
		"off the leaf":        {routes: "o2ib1,0,r[1-2],c[1-3]\no2ib1,0,r[3-4],c4\n" + second, want: []string{"off-leaf o2ib1 c4"}},
		"uneven":              {routes: "o2ib1,0,r1,c[1-4]\no2ib1,1,r2,c[1-4]\n" + second, want: []string{"uneven o2ib1 r1"}},
	} {
		s := ring(t, tt.extra, tt.routes)
		state := site.NewState(s)
		for _, router := range tt.down {
			id, _ := s.Router(router)
			state.Routers[id] = site.RouterDown
		}
		if diff := cmp.Diff(tt.want, brief(route.Audit(state, route.Observed{}))); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestAuditCoversTheMetadataNet(t *testing.T) {
	s := sitetest.Small()
	state := site.NewState(s)
	for _, router := range []string{"nid010", "nid074"} {
		id, _ := s.Router(router)
		state.Routers[id] = site.RouterDown
	}
	if got := brief(route.Audit(state, route.Observed{})); len(got) == 0 || !strings.HasPrefix(got[0], "no-route o2ib100 nid[000-009,") {
		t.Errorf("findings are %q, want every client cut off from o2ib100 first", got)
	}
}

func TestIndexAgreesWithTheSitesOwnLookUp(t *testing.T) {
	s := sitetest.Small()
	for _, policy := range route.Policies {
		state := site.NewState(s)
		x := plan(t, state, policy)
		state.Routes, state.Routers[1] = x.Table, site.RouterDown
		for net := range s.Nets {
			for _, client := range route.Clients(s) {
				want := slices.Sorted(slices.Values(state.ClientGateways(nil, client, site.NetID(net))))
				if got := x.List(site.NetID(net), client).Best(state.Routers); !slices.Equal(got, want) {
					t.Fatalf("%s: %s uses %v for %s, want %v", policy, s.Nodes[client].Name, got, s.Nets[net].Name, want)
				}
			}
		}
	}
}

func TestFollowLevelsPrioritiesForALoanThatSpansThem(t *testing.T) {
	states := []site.RouterState{site.RouterUp, site.RouterUp, site.RouterDown}
	server := route.List{{Router: 0, Priority: 0}, {Router: 1, Priority: 1}, {Router: 2, Priority: 300}}
	everyone := []route.Group{{Routes: server, Clients: []site.NodeID{5, 6}}}
	if routes, pins := route.Follow(states, server, nil, everyone, []route.Pin{{Routers: []site.RouterID{1}}}); !slices.Equal(routes, server) || pins != nil {
		t.Errorf("a loan of one router gives %v and rules %v, want no change", routes, pins)
	}
	routes, pins := route.Follow(states, server, nil, everyone, []route.Pin{{Routers: []site.RouterID{0, 1}}})
	if got, want := fmt.Sprint(routes, pins), "[{0 0} {1 0} {2 300}] [{[0] [5 6]}]"; got != want {
		t.Errorf("a loan of both gives %s, want equal priorities, and a rule that keeps the others where they were: %s", got, want)
	}
}
