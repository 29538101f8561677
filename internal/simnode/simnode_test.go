package simnode

import (
	"io/fs"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"ostler.example/ostler/internal/lustre"
	"ostler.example/ostler/internal/lustre/lnetsim"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/site/sitetest"
	"ostler.example/ostler/internal/testenv"
)

func TestCountersFollowLoads(t *testing.T) {
	s := sitetest.Small()
	synctest.Test(t, func(t *testing.T) {
		m := New(s, lnetsim.Options{})
		load := func(rate float64) Load {
			return Load{Rates: []site.Use{{Resource: s.Resource(site.KindRouter, 0), Share: rate}}}
		}
		m.SetLoad("a", load(100))
		m.SetLoad("b", load(10))
		time.Sleep(2 * time.Second)
		m.SetLoad("a", load(1000))
		m.SetLoad("b", Load{})
		time.Sleep(time.Second)
		m.SetLoad("a", Load{})
		time.Sleep(time.Hour)
		text, _ := fs.ReadFile(m.Node(s.Routers[0].Name), "sys/kernel/debug/lnet/stats")
		if stats, err := lustre.ParseLNetStats(text); err != nil || stats.RoutedBytes != 1220 {
			t.Errorf("the router has forwarded %d bytes (%v), want 1220", stats.RoutedBytes, err)
		}
	})
}

func TestClientsSeeEveryOSTState(t *testing.T) {
	m := New(sitetest.Small(), lnetsim.Options{})
	id := m.Site.Filesystem("scratch").OSTs[0]
	for _, status := range []site.OSTStatus{site.OSTActive, site.OSTDegraded, site.OSTInactive, site.OSTReadOnly, site.OSTClosed, site.OSTFull} {
		m.SetOST(id, status)
		output, _ := m.Node("nid000").Run(t.Context(), "lfs", "df", "/lustre/scratch")
		if rows, err := lustre.ParseDF(output.Stdout); err != nil || string(rows[0].Condition()) != string(status) {
			t.Errorf("an OST that is %s shows as:\n%s", status, output.Stdout)
		}
	}
}

// The paths of the site's model are those that LNet would take, by the servers' tables and rules.
func TestServersFollowClients(t *testing.T) {
	for name, load := range map[string]func(*testing.T) string{
		"small": func(t *testing.T) string { return testenv.Root(t) + "/examples/small/site.yaml" },
		"titan": func(t *testing.T) string { return testenv.Shared(t, "sites/titan/site.yaml") },
	} {
		t.Run(name, func(t *testing.T) {
			s, err := sitefile.Load(load(t))
			if err != nil {
				t.Fatal(err)
			}
			m, state := New(s, lnetsim.Options{}), site.NewState(s)
			t.Log(m.FollowClients(t.Context()), "rules")
			for id := 0; id < len(s.Nodes); id += len(s.Nodes)/50 + 1 {
				if s.Nodes[id].Role != site.RoleCompute {
					continue
				}
				server := s.OSTs[id%len(s.OSTs)].Server
				var got, want []string
				for _, router := range m.LNet.Carriers(m.Node(s.Nodes[id].Name).LNet, m.Node(s.Servers[server].Name).LNet) {
					got = append(got, router.Name)
				}
				for _, router := range state.Gateways(nil, site.NodeID(id), server) {
					want = append(want, s.Routers[router].Name)
				}
				if slices.Sort(want); !slices.Equal(got, want) {
					t.Errorf("%s reaches %s through %s, want %s", s.Nodes[id].Name, s.Servers[server].Name, got, strings.Join(want, " "))
				}
			}
		})
	}
}
