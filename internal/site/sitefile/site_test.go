package sitefile_test

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/site/sitetest"
)

// full uses every key of the format.
var full = map[string]string{
	"site.yaml": `version: 1
name: full
lustre: {clients: 2.15.8, servers: 2.14.0_ddn145}
return_path: any
fabric:
  injection: 100Gb/s
  torus: [{axis: x, size: 4, wrap: true, bandwidth: 3020 MB/s}]
  links: [{at: [1], direction: x-, bandwidth: 1GB/s}]
nodes: nodes.csv
nids:
  - {nodes: "c[08-10]", nid: "{n}@gni"}
  - {nodes: "r[1-2]", nid: "10.0.0.[1-2]@o2ib1"}
leaves: [{names: "leaf[1-2]", uplink: 10GB/s}]
controllers: [{names: array, bandwidth: 2GB/s}]
routers:
  - {names: "r[1-2]", nets: [o2ib1, tcp0], leaf: leaf1, bandwidth: 2GB/s}
routes: routes.csv
filesystems:
  - name: one
    ost_bandwidth: 500MB/s
    server_bandwidth: 1GB/s
    max_stripes: 160
    overstriping: true
    reserve: 10%
    layout: [{end: 64KiB, on_mdt: true}, {end: 1GiB, pool: fast, extension_size: 128MiB}, {stripe_count: -1, stripe_size: 4MiB}]
    pools: {fast: [0, 10]}
    metadata: [{name: mds, net: tcp, nids: [10.9.0.1@tcp]}]
    servers:
      - {name: oss1, net: o2ib1, leaf: leaf2, controller: array, osts: [0-4/2, 10]}
    osts: [{indices: [0, 10], bandwidth: 1GB/s, capacity: 1TiB}]
  - name: two
    ost_bandwidth: 100MB/s
    ost_capacity: 2TB
    metadata: [{name: oss1}]
    servers:
      - {name: standby, net: o2ib1, bandwidth: 1GB/s}
      - {name: local, bandwidth: 1GB/s, nids: [77@gni], osts: [1]}
      - {name: oss1, bandwidth: 1GB/s, osts: [0]}
    ost_read_bandwidth: 120MB/s
    osts: [{indices: [1], bandwidth: 50MB/s}]
    pools: {disk: [0]}
    plain_pool: disk
ports: [{nodes: "c[09-10]", bandwidth: 50GB/s}]
client_bandwidth: 20GB/s
failover: [{servers: "oss1,standby,local,standby", set_size: 2}]
`,
	"nodes.csv":  "name,role,x,nids\nc[08-10],compute,0\nr1,router,1,1@gni\nr2,router,2,2@gni\nlocal,server,3\n",
	"routes.csv": "net,priority,routers,clients\no2ib1,0,r1,\"c[08-10],r2\"\no2ib1,1,r2,\"c[08-10],r2\"\ntcp,0,r1,c08\n",
}

// edited parses the full site with the first of some text replaced, in whichever file has it.
func edited(t testing.TB, old, replacement string) (*site.Site, error) {
	t.Helper()
	bundle, found := sitefile.Bundle{}, false
	for _, name := range []string{"site.yaml", "nodes.csv", "routes.csv"} {
		text := full[name]
		if !found && strings.Contains(text, old) {
			text, found = strings.Replace(text, old, replacement, 1), true
		}
		bundle[name] = []byte(text)
	}
	if !found {
		t.Fatalf("no file has %q", old)
	}
	return sitefile.Parse(bundle)
}

func fullSite(t testing.TB) *site.Site {
	return sitetest.Parse(t, full["site.yaml"], full["nodes.csv"], full["routes.csv"])
}

func TestEveryKeyIsRead(t *testing.T) {
	s := fullSite(t)
	one := s.Filesystem("one")
	ost10, _ := s.OST(one, 10)
	rows := s.Routes.Rows[0]
	for what, ok := range map[string]bool{
		"bits become bytes":            s.Injection == 12.5e9,
		"a link of its own":            s.Bandwidth(3) == 1e9 && s.Bandwidth(2) == 3020e6,
		"NIDs by number":               slices.Equal(s.Nodes[0].NIDs, []string{"8@gni"}),
		"NIDs by column, then rule":    slices.Equal(s.Nodes[4].NIDs, []string{"2@gni", "10.0.0.2@o2ib1"}),
		"a server's NID is its node's": slices.Equal(s.Nodes[5].NIDs, []string{"77@gni"}),
		"only object nets are managed": s.Nets[0].Managed && !s.Nets[1].Managed,
		"shared servers are one":       len(s.Servers) == 4 && s.Servers[0].Metadata && s.Servers[0].Controller == 0,
		"ranges of OSTs":               len(one.OSTs) == 4,
		"an OST of its own":            s.OSTs[ost10].Bandwidth == 1e9 && s.OSTs[ost10].Capacity == 1<<40 && s.OSTs[1].Bandwidth == 500e6,
		"settings":                     one.Reserve == 0.1 && one.MaxStripes == 160 && one.Overstriping && s.ReturnPath == site.ReturnAny,
		"defaults":                     s.Filesystems[1].Reserve == 0.05 && s.Filesystems[1].MaxStripes == 2000,
		"layout": slices.Equal(one.Layout, []site.Component{{End: 64 << 10, OnMDT: true},
			{End: 1 << 30, StripeCount: 1, StripeSize: 1 << 20, Pool: "fast", ExtensionSize: 128 << 20}, {End: -1, StripeCount: -1, StripeSize: 4 << 20}}),
		"ports and clients":     s.Port(0) == 12.5e9 && s.Port(1) == 50e9 && s.ClientRate(0) == 12.5e9 && s.ClientRate(1) == 20e9,
		"reads that differ":     s.OSTs[4].ReadBandwidth == 120e6 && s.OSTs[5].ReadBandwidth == 0,
		"a plain pool":          s.Filesystems[1].PlainPool == "disk",
		"failover":              slices.Equal(s.Partners(0), []site.ServerID{2}) && slices.Equal(s.Partners(2), []site.ServerID{0, 1}),
		"a router is no client": rows[0].Clients.Len() == 3,
		"like lists share":      &rows[0].Clients[0] == &rows[1].Clients[0],
	} {
		if !ok {
			t.Errorf("not so: %s", what)
		}
	}
	roundTrip(t, s)
}

func TestFaultsNameTheLineAndTheFix(t *testing.T) {
	for _, tt := range [][3]string{
		{"version: 1", "version: 2\nnovelty: 1", "site.yaml:1: the file has version 2"},
		{"return_path", "retrun_path", `site.yaml:4: the file has the unknown key "retrun_path"; did you mean "return_path"?`},
		{"return_path: any", "return_path: some", "site.yaml:4: return_path is \"some\"; choose pinned or any"},
		{"3020 MB/s", "3020", `site.yaml:7: bandwidth: "3020" has no unit`},
		{"clients: 2.15.8", "clients: new", "site.yaml:3: \"new\" is no Lustre release"},
		{"nodes: nodes.csv", "nodes: node.csv", "site.yaml:9: node.csv: file does not exist"},
		{"r2,router,2", "r2,router,4", "nodes.csv:4: r2: x=4 is outside 0-3"},
		{"r2,router,2", "r2,ruoter,2", `nodes.csv:4: r2: "ruoter" is no role; did you mean "router"?`},
		{"local,server", "c09,server", "nodes.csv:5: c09 is already on line 2"},
		{"local,server", "=cmd(),server", `nodes.csv:5: the name "=cmd()" has '='`},
		{"local,server", "n[1-999999],server", "nodes.csv:5: the site has more than 1000000 nodes"},
		{"10.0.0.[1-2]", "10.0.0.[1-3]", "site.yaml:12: \"10.0.0.[1-3]@o2ib1\" holds 3 NIDs for 2 nodes"},
		{"10.9.0.1@tcp", "10.9.0.1@tcp, 10.0.0.1@o2ib1", "site.yaml:27: both r1 and mds have the NID"},
		{"2@gni", "9@gni", "both c09 and r2 have the NID 9@gni"},
		{`names: "r[1-2]"`, `names: "r[1-3]"`, `site.yaml:16: "r3" is not in the nodes file`},
		{`names: "r[1-2]"`, `names: "r[1-2],r1"`, "site.yaml:16: router r1 is already listed"},
		{"leaf: leaf2", "leaf: leaf22", `site.yaml:29: leaves has no "leaf22"; did you mean "leaf2"?`},
		{"controller: array", "controller: arrey", `site.yaml:29: controllers has no "arrey"`},
		{"net: o2ib1, leaf", "net: o2ib2, leaf", `site.yaml:29: no router serves net "o2ib2"`},
		{"10.9.0.1@tcp", "10.9.0.1@tcp1", "site.yaml:27: server mds has no NID on its net"},
		{"name: local", "name: remote", "site.yaml:37: server remote has no net and is not in the nodes file"},
		{"oss1, bandwidth: 1GB/s", "oss1, bandwidth: 2GB/s", "site.yaml:38: server oss1 is described differently on line 29"},
		{"osts: [1]", "osts: [0]", "site.yaml:38: OST 0 is already on local"},
		{"osts: [1]", "osts: [OST000a]", "site.yaml:37: osts: \"OST000a\" is no OST index"},
		{"fast: [0, 10]", "fast: [0, 11]", "site.yaml:26: pool fast has OST 11"},
		{"name: two", "name: one", "site.yaml:31: file system one is listed twice"},
		{"reserve: 10%", "reserve: 10", "site.yaml:24: reserve: \"10\" is no share"},
		{"4MiB", "4MB", "site.yaml:25: stripe_size must be a multiple of 64KiB"},
		{"plain_pool: disk", "plain_pool: tape", `site.yaml:42: file system two has no pool "tape"`},
		{`"c[09-10]", band`, `"c[09-10],c09", band`, "site.yaml:43: the ports of c09 are already given"},
		{"set_size: 2", "set_size: 3", "site.yaml:45: 4 servers do not make whole sets of 3"},
		{"oss1,standby", "oss1,mds", "site.yaml:45: only one of oss1 and mds is an object server"},
		{"oss1,standby", "oss1,oss2", `site.yaml:45: the site has no server "oss2"`},
		{"tcp,0,r1,c08", "tcp1,0,r1,c08", `routes.csv:4: no router of the site serves net "tcp1"`},
		{"tcp,0,r1,c08", "tcp,0,c09,c08", `routes.csv:4: "c09" is not among the site's routers`},
		{"tcp,0,r1,c08", "tcp,0,r1,c8", `routes.csv:4: "c8" is not in the nodes file`},
		{"tcp,0,r1,c08", "tcp,best,r1,c08", "routes.csv:4: priority"},
	} {
		if _, err := edited(t, tt[0], tt[1]); err == nil || !strings.Contains(err.Error(), tt[2]) {
			t.Errorf("with %q for %q: got %v, want %q", tt[1], tt[0], err, tt[2])
		}
	}
}

func TestFaultyStates(t *testing.T) {
	s := fullSite(t)
	for text, want := range map[string]string{
		"links: [{at: [1, 2], direction: x+, load: 1MB/s}]":            "has 1 coordinates, not 2",
		"links: [{at: [1], direction: y+, load: 1MB/s}]":               `(1) has no link "y+"`,
		"routers:\n- {name: r1}\n- {name: r1, state: down}":            "state.yaml:3: this is already listed on line 2",
		"routers: [{name: r1, state: donw}]":                           `did you mean "down"?`,
		"osts: [{filesystem: one, index: 0, bandwidth: 0MB/s}]":        "must be above zero",
		"routers: [{name: r1, load: 1GB/s, streams: -1}]":              "no number of streams",
		"osts: [{filesystem: one, index: 1}]":                          "one has no OST 1",
		"osts: [{filesystem: one, index: 0, server: mds}]":             "is no object server",
		"servers: [{name: oss1, pinned: true, routers: r1}]":           "either pinned or",
		"routes: [{net: tcp, priority: 0, routers: r9, clients: c08}]": "not among the site's routers",
	} {
		if _, err := sitefile.ParseState(s, "state.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}

func TestAnyStateRoundTrips(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 5))
	for _, s := range []*site.Site{fullSite(t), sitetest.Small(), load(t, "preset:fat-tree"), load(t, "preset:lumi")} {
		for range 4 {
			state := site.NewState(s)
			for r := range state.Load {
				state.Load[r] = float64(random.IntN(2)) * random.Float64() * 1e10
				if state.Load[r] > 0 {
					state.Streams[r] = []site.Streams{{}, {Count: 3}, {Count: 1.25, AtLeast: true}}[random.IntN(3)]
				}
			}
			state.OSTs[0] = site.OSTState{Status: site.OSTReadOnly, Server: 1, Capacity: random.Int64N(2), Free: random.Int64N(2), Promised: random.Int64N(1 << 40),
				Bandwidth: float64(random.IntN(2)) * 1e8, ReadBandwidth: float64(random.IntN(2)) * 2e8}
			state.Pools[site.Pool{Filesystem: s.Filesystems[0].Name, Name: "new"}] = []int{4, 0, 1, 2}
			state.ServerRouters[0] = nil
			if len(s.Routers) > 0 {
				state.Routers[1], state.ServerRouters[1] = site.RouterSuspect, []site.RouterID{1, 0}
				state.Routes = site.NewTable(len(s.Nets))
				state.Routes.Rows[0] = append(state.Routes.Rows[0], s.Routes.Rows[0][:random.IntN(3)]...)
			}
			roundTripState(t, state)
		}
	}
}

func TestDiff(t *testing.T) {
	for _, tt := range [][3]string{
		{"name: full", "name: full # a comment", ""},
		{"o2ib1,0,r1,\"c[08-10],r2\"", "o2ib1,0,r1,c10\no2ib1,0,r1,\"c[08-09]\"", ""},
		{"leaf1, bandwidth: 2GB/s", "leaf1, bandwidth: 3GB/s", "~ router r[1-2]: bandwidth 2000MB/s -> 3000MB/s"},
		{"local,server,3", "local,server,3\nc[11-12],compute,0", "+ node c[11-12]"},
		{"local,server,3", "local,server,2", "~ node local: place (3) -> (2)"},
		{"0-4/2", "0", "- one OST [2,4]"},
		{"tcp,0,r1,c08", "tcp,0,r1,c09", "~ routes to tcp0 change for c[08-09]"},
		{"100Gb/s", "200Gb/s", "- fabric injection: 12500MB/s\n+ fabric injection: 25000MB/s"},
		{"oss1,standby,local,standby", "oss1,standby", "~ server local: failover standby -> none\n~ server standby: failover local,oss1 -> oss1"},
		{"return_path: any", "", "~ site settings: return_path any -> pinned"},
	} {
		changed, err := edited(t, tt[0], tt[1])
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(sitefile.Diff(fullSite(t), changed), "\n"); got != tt[2] {
			t.Errorf("with %q for %q: got %q, want %q", tt[1], tt[0], got, tt[2])
		}
	}
}

func TestWriteBundleLosesNothing(t *testing.T) {
	folder := t.TempDir()
	if err := os.WriteFile(filepath.Join(folder, "nodes.csv"), []byte("mine"), 0o600); err != nil {
		t.Fatal(err)
	}
	err := sitefile.WriteBundle(folder, sitetest.SmallBundle(), false)
	if entries, _ := os.ReadDir(folder); !errors.Is(err, fs.ErrExist) || len(entries) != 1 {
		t.Errorf("over an existing file: error %v and %d files, want a refusal and 1", err, len(entries))
	}
	if err := sitefile.WriteBundle(folder, sitefile.Bundle{"../nodes.csv": nil}, true); err == nil {
		t.Error("a file outside the folder was written")
	}
	if err := sitefile.WriteBundle(folder, sitetest.SmallBundle(), true); err != nil || load(t, folder).Name != "small" {
		t.Errorf("replacing: %v", err)
	}
}

func FuzzSite(f *testing.F) {
	f.Add(full["site.yaml"], full["nodes.csv"], full["routes.csv"])
	f.Fuzz(func(t *testing.T, siteYAML, nodes, routes string) {
		if s, err := sitefile.Parse(sitefile.Bundle{"site.yaml": []byte(siteYAML), "nodes.csv": []byte(nodes), "routes.csv": []byte(routes)}); err == nil {
			roundTrip(t, s)
		}
	})
}

func FuzzState(f *testing.F) {
	s := fullSite(f)
	f.Add("links: [{at: [1], direction: x+, load: 1MB/s}]\nosts: [{filesystem: one, index: 2, load: 5MB/s, free: 1GB, server: standby}]\n" +
		"servers: [{name: oss1, routers: r1}]\npools: [{filesystem: one, name: p, osts: [0-2]}]\nroutes: [{net: tcp, priority: 1, routers: r2, clients: c09}]")
	f.Fuzz(func(t *testing.T, text string) {
		if state, err := sitefile.ParseState(s, "state.yaml", []byte(text)); err == nil {
			roundTripState(t, state)
		}
	})
}
