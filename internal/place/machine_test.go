package place

import (
	"fmt"
	"strings"
	"testing"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitetest"
)

const gib = 1 << 30

func pick[T any](g *random, items ...T) T { return items[g.below(len(items))] }

// randomFabric returns a fabric section, the columns that it adds to nodes.csv, and a way to draw a place.
func randomFabric(g *random) (section, columns string, place func() string) {
	rate := func() string { return pick(g, "1GB/s", "1500MB/s", "3GB/s") }
	switch g.below(6) {
	case 0:
		section = fmt.Sprintf(`tree: [{switches: "s[0-3]", uplinks: "top[0-%d]", bandwidth: %s}]`, 1+g.below(2), rate())
		return section, "switch", func() string { return fmt.Sprint("s", g.below(4)) }
	case 1:
		section = fmt.Sprintf("dragonfly: {groups: 3, slots: 3, slot_bandwidth: %s, global_links: 2, global_bandwidth: %s}", rate(), rate())
		return section, "group,chassis,slot", func() string { return fmt.Sprintf("%d,0,%d", g.below(3), g.below(3)) }
	}
	var axes, labels []string
	var sizes []int
	for i := range 1 + g.below(4) {
		sizes, labels = append(sizes, 2+g.below(4)), append(labels, string(rune('a'+i)))
		axes = append(axes, fmt.Sprintf("{axis: %s, size: %d, wrap: %t, bandwidth: %s}", labels[i], sizes[i], g.below(2) == 0, rate()))
	}
	return "torus: [" + strings.Join(axes, ", ") + "]", strings.Join(labels, ","), func() string {
		var at []string
		for _, size := range sizes {
			at = append(at, fmt.Sprint(g.below(size)))
		}
		return strings.Join(at, ",")
	}
}

// randomMachine builds a loaded site of compute nodes c0, c1 and so on. It is routed or direct, and
// may have uneven OSTs, shared controllers and leaf uplinks. Its file system is fs.
func randomMachine(t testing.TB, g *random, clients, servers, ostsEach int) *site.State {
	section, columns, place := randomFabric(g)
	var yaml, nodes, routes strings.Builder
	fmt.Fprintf(&yaml, "version: 1\nname: random\nnodes: nodes.csv\nfabric: {injection: 4GB/s, %s}\n", section)
	fmt.Fprintf(&yaml, "controllers: [{names: \"k[0-1]\", bandwidth: %s}]\n", pick(g, "1200MB/s", "9GB/s"))
	fmt.Fprintf(&nodes, "name,role,%s\n", columns)
	for c := range clients {
		fmt.Fprintf(&nodes, "c%d,compute,%s\n", c, place())
	}
	nets := pick(g, 0, 1, 2, servers)
	if nets = min(nets, servers); nets > 0 {
		fmt.Fprintf(&yaml, "leaves: [{names: \"leaf[0-1]\", uplink: %s}]\nroutes: routes.csv\nrouters:\n", pick(g, "1GB/s", "20GB/s"))
		routes.WriteString("net,priority,routers,clients\n")
	}
	for net := range nets {
		for i := range 3 {
			fmt.Fprintf(&nodes, "r%d%d,router,%s\n", net, i, place())
			fmt.Fprintf(&yaml, "  - {names: r%d%d, nets: [o2ib%d], leaf: leaf%d, bandwidth: %s}\n", net, i, net+1, g.below(2), pick(g, "900MB/s", "2GB/s"))
		}
		for c := range clients {
			fmt.Fprintf(&routes, "o2ib%d,0,r%d%s,c%d\n", net+1, net, pick(g, "0", "0", "1", "[0-1]", "[0-2]"), c)
		}
	}
	fmt.Fprintf(&yaml, "filesystems:\n  - name: fs\n    ost_bandwidth: 700MB/s\n    osts: [{indices: [0], bandwidth: %s}]\n    servers:\n",
		pick(g, "300MB/s", "700MB/s", "2GB/s"))
	for s := range servers {
		where := fmt.Sprintf("controller: k%d", g.below(2))
		if nets > 0 {
			where += fmt.Sprintf(", net: o2ib%d, leaf: leaf%d", s%nets+1, g.below(2))
		} else {
			fmt.Fprintf(&nodes, "oss%d,server,%s\n", s, place())
		}
		fmt.Fprintf(&yaml, "      - {name: oss%d, %s, bandwidth: %s, osts: [%d-%d]}\n", s, where, pick(g, "1GB/s", "3GB/s"), s*ostsEach, (s+1)*ostsEach-1)
	}
	state := site.NewState(sitetest.Parse(t, yaml.String(), nodes.String(), routes.String()))
	addLoad(state, g, 5)
	return state
}

// reference scores transfers the slow way, with nothing but the site's own tracer and sharing rule.
func reference(t testing.TB, state *site.State, direction string, transfers []Transfer, reading site.Reading) float64 {
	t.Helper()
	tracer, sharing := site.Tracer{State: state}, state.Sharing(site.Direction(direction))
	loads, streams, total := map[site.Resource]float64{}, map[site.Resource]float64{}, 0.0
	talking := map[[2]int32]bool{}
	for _, transfer := range transfers {
		uses, ok := tracer.NetworkPath(nil, transfer.Node, state.OSTs[transfer.OST].Server, site.Direction(direction), transfer.Steered)
		if !ok {
			t.Fatalf("%+v has no route", transfer)
		}
		pair := [2]int32{int32(transfer.Node), int32(transfer.OST)}
		for _, use := range state.StoragePath(uses, transfer.OST) {
			loads[use.Resource] += use.Share * transfer.Bytes * transfer.Slowdown
			if !talking[pair] {
				streams[use.Resource] += use.Share
			}
		}
		talking[pair], total = true, total+transfer.Bytes
	}
	longest := 0.0
	for resource, bytes := range loads {
		longest = max(longest, bytes/sharing.Available(resource, streams[resource], reading))
	}
	return total / longest
}

func small() *site.State { return site.NewState(sitetest.Small()) }

// smallJob is 16 ranks on nodes that use different routers of the small site.
func smallJob() job.Spec {
	return job.Spec{Filesystem: "scratch", Nodes: "nid[000,033,066,099]", RanksPerNode: 4, BytesPerRank: gib}
}

func advise(t testing.TB, state *site.State, spec job.Spec) *job.Advice {
	t.Helper()
	advice, err := Plan(t.Context(), state, spec, Options{})
	if err != nil {
		t.Fatalf("Plan(%+v): %v", spec, err)
	}
	return advice
}

// stripesByOST counts the stripes on each OST.
func stripesByOST(advice *job.Advice) map[int]int {
	counts := map[int]int{}
	for _, file := range advice.Files {
		for _, ost := range file.OSTs {
			counts[ost]++
		}
	}
	return counts
}

func near(a, b float64) bool { return a <= b*(1+1e-6) && b <= a*(1+1e-6) }
