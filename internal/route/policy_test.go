package route_test

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/site/sitetest"
	"ostler.example/ostler/internal/testenv"
)

func plan(t testing.TB, state *site.State, policy route.Policy) *route.Index {
	t.Helper()
	table, err := route.Plan(t.Context(), state, policy)
	if err != nil {
		t.Fatal(err)
	}
	return route.NewIndex(state.Site, table)
}

func routesOf(s *site.Site, x *route.Index, client, net string) string {
	node, _ := s.Node(client)
	id, _ := s.Net(net)
	return x.List(id, node).Describe(s)
}

func titan(t testing.TB) *site.State {
	t.Helper()
	s, err := sitefile.Load(testenv.Shared(t, "sites", "titan", "site.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	return site.NewState(s)
}

// ring is a line of eight places. r1 and r2 are on the leaf of net o2ib1's server, r3 and r4 on that of o2ib2's,
// and all four serve both nets.
func ring(t testing.TB, extra, routes string) *site.Site {
	t.Helper()
	return sitetest.Parse(t, `
version: 1
name: ring
fabric:
  injection: 5GB/s
  torus: [{axis: x, size: 8, wrap: true, bandwidth: 4GB/s}]
nodes: nodes.csv
routes: routes.csv
routers:
  - {names: "r[1-2]", nets: [o2ib1, o2ib2], leaf: a, bandwidth: 2GB/s}
  - {names: "r[3-4]", nets: [o2ib2, o2ib1], leaf: b, bandwidth: 2GB/s}
filesystems:
  - name: fs
    ost_bandwidth: 1GB/s
    server_bandwidth: 3GB/s
    servers:
      - {name: oss1, net: o2ib1, leaf: a, osts: [0]}
      - {name: oss2, net: o2ib2, leaf: b, osts: [1]}
`+extra, "name,role,x\nr1,router,0\nr2,router,4\nr3,router,1\nr4,router,5\nc1,compute,1\nc2,compute,2\nc3,compute,3\nc4,compute,6\n",
		"net,priority,routers,clients\n"+routes)
}

const soundRing = "o2ib1,0,r[1-2],c[1-4]\no2ib2,0,r[3-4],c[1-4]\n"

func TestPoliciesGiveTheirRoutes(t *testing.T) {
	s := ring(t, "", soundRing)
	for policy, want := range map[route.Policy]string{
		route.Flat:       "r[1-4] at 0",
		route.Leaf:       "r[1-2] at 0, r[3-4] at 1",
		route.Groups:     "r[1-2] at 0, r[3-4] at 1",
		route.Projection: "r1 at 0, r2 at 1, r[3-4] at 2",
		route.RoundRobin: "r1 at 0, r2 at 1, r3 at 2",
		route.Nearest:    "r2 at 0, r1 at 1, r3 at 2",
		route.Balanced:   "r2 at 0, r1 at 1, r3 at 2",
	} {
		if got := routesOf(s, plan(t, site.NewState(s), policy), "c3", "o2ib1"); got != want {
			t.Errorf("%s gives c3 %s, want %s", policy, got, want)
		}
	}
}

func TestEveryPolicyGivesBackupsAndLeavesMetadataAlone(t *testing.T) {
	s := sitetest.Small()
	for _, policy := range route.Policies {
		state := site.NewState(s)
		x := plan(t, state, policy)
		state.Routes = x.Table
		for _, f := range route.Audit(state, route.Observed{}) {
			if f.Kind != route.KindUneven {
				t.Errorf("%s: the audit finds %+v", policy, f)
			}
		}
		metadata, _ := s.Net("o2ib100")
		if diff := cmp.Diff(s.Routes.Rows[metadata], x.Table.Rows[metadata]); diff != "" {
			t.Errorf("%s changes the metadata net:\n%s", policy, diff)
		}
	}
}

func TestGroupsRebuildsBlueWatersTable(t *testing.T) {
	s, err := sitefile.Load("preset:blue-waters")
	if err != nil {
		t.Fatal(err)
	}
	if changes := route.Diff(s, route.NewIndex(s, s.Routes), plan(t, site.NewState(s), route.Groups)); len(changes) > 0 {
		t.Errorf("groups differs from the preset's primary and secondary groups: %s", route.Summarize(s, changes))
	}
}

func TestBalancedAvoidsABusyLinkAmongEquals(t *testing.T) {
	// c2 and c4 are each two hops from both r1 and r2, which have room for one of them each.
	s := ring(t, "", soundRing)
	for direction, want := range map[string]string{"x+": "r1 at 0, r2 at 1, r3 at 2", "x-": "r2 at 0, r1 at 1, r3 at 2"} {
		state := site.NewState(s)
		c2, _ := s.Node("c2")
		link, _ := s.Fabric.LinkFrom(s.Nodes[c2].Place, direction)
		state.Load[link] = 3e9
		if got := routesOf(s, plan(t, state, route.Balanced), "c2", "o2ib1"); got != want {
			t.Errorf("with c2's link %s busy, c2 gets %s, want %s", direction, got, want)
		}
	}
}

func TestALostRouterMovesOnlyItsOwnClients(t *testing.T) {
	s := sitetest.Small()
	lost, _ := s.Router("nid042")
	net, _ := s.Net("o2ib1")
	for _, policy := range []route.Policy{route.Balanced, route.RoundRobin, route.Nearest} {
		healthy, hurt := site.NewState(s), site.NewState(s)
		hurt.Routers[lost] = site.RouterDown
		before, after := plan(t, healthy, policy), plan(t, hurt, policy)
		gained := make([]int, len(s.Routers))
		for _, client := range route.Clients(s) {
			was, is := before.List(net, client)[0].Router, after.List(net, client)[0].Router
			if was == lost {
				gained[is]++
			} else if is != was {
				t.Errorf("%s moves %s, whose router is up", policy, s.Nodes[client].Name)
			}
			if live := after.List(net, client).Live(hurt.Routers); live != 3 {
				t.Errorf("%s leaves %s %d live routes, want 3", policy, s.Nodes[client].Name, live)
			}
		}
		gained = slices.DeleteFunc(gained, func(n int) bool { return n == 0 })
		if len(gained) != 3 || slices.Max(gained)-slices.Min(gained) > 1 {
			t.Errorf("%s spreads the lost router's clients as %v, want evenly over 3", policy, gained)
		}
	}
}

func TestClientNetsNeedNoRules(t *testing.T) {
	const nids = `
nids:
  - {nodes: "c[1-2],r1,r3", nid: "10.1.0.[1-4]@tcp1"}
  - {nodes: "c[3-4],r2,r4", nid: "10.2.0.[1-4]@tcp2"}
`
	s := ring(t, nids, soundRing)
	state := site.NewState(s)
	x := plan(t, state, route.Balanced)
	if got, want := routesOf(s, x, "c4", "o2ib1"), "r2 at 0, r4 at 1"; got != want {
		t.Errorf("c4 gets %s, want only routers on its own net: %s", got, want)
	}
	if got := route.Measure(state, x).NetsNeedingRules; got != 0 {
		t.Errorf("%d nets need UDSP rules, want none", got)
	}
}

func TestBalancedOnTitan(t *testing.T) {
	state := titan(t)
	if f := route.Measure(state, plan(t, state, route.Balanced)); f.OverEven > 0.02 || f.MeanHops > 6.8 {
		t.Errorf("balanced gives %+v, want at most 2%% over even and 6.8 hops", f)
	}
}

func BenchmarkPlanTitan(b *testing.B) {
	state := titan(b)
	for _, policy := range route.Policies {
		b.Run(string(policy), func(b *testing.B) {
			for b.Loop() {
				if _, err := route.Plan(b.Context(), state, policy); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
