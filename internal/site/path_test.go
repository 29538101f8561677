package site_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/site/sitetest"
)

const (
	siteYAML = `version: 1
name: line
fabric: {injection: 1GB/s, torus: [{axis: x, size: 3, wrap: false, bandwidth: 1GB/s}]}
nodes: nodes.csv
leaves: [{names: "near,far", uplink: 1GB/s}]
controllers: [{names: array, bandwidth: 1GB/s}]
routers:
  - {names: "r[1-2]", nets: [o2ib0], leaf: near, bandwidth: 1GB/s}
  - {names: r3, nets: [o2ib0], leaf: far, bandwidth: 1GB/s}
routes: routes.csv
filesystems:
  - name: fs
    ost_bandwidth: 1GB/s
    server_bandwidth: 1GB/s
    servers:
      - {name: oss, net: o2ib, leaf: near, controller: array, osts: [0]}
      - {name: local, osts: [1]}
`
	nodesCSV  = "name,role,x\nc[1-2],compute,0\nr1,router,0\nr2,router,1\nr3,router,0\nlocal,server,2\n"
	routesCSV = "net,priority,routers,clients\no2ib,0,r1,c1\no2ib,1,r3,c1\no2ib,0,r2,c2\n"
)

func TestPaths(t *testing.T) {
	const (
		storage = "server oss; storage controller array; OST 0 of fs"
		viaR1   = "the sending port of c1; the receiving port of r1; router r1; " + storage
		viaBoth = "0.5 the sending port of c1; 0.5 the receiving port of r1; 0.5 router r1; " +
			"0.5 the sending port of c1; 0.5 link x+ at (0); 0.5 the receiving port of r2; 0.5 router r2; " + storage
	)
	for name, tt := range map[string]struct {
		extra, state string
		ost          site.OSTID
		direction    site.Direction
		steered      []site.RouterID
		want         string
	}{
		"the best priority": {want: viaR1},
		"a backup on another leaf": {state: "routers: [{name: r1, state: down}]",
			want: "the sending port of c1; the receiving port of r3; router r3; the uplinks out of far; the uplinks into near; " + storage},
		"a read from there": {state: "routers: [{name: r1, state: draining}]", direction: site.Read,
			want: "the sending port of r3; the receiving port of c1; router r3; the uplinks out of near; the uplinks into far; " + storage},
		"no live route":                {state: "routers: [{name: r1, state: down}, {name: r3, state: down}]"},
		"servers rotate":               {extra: "return_path: any", want: viaBoth},
		"one server rotates":           {state: "servers: [{name: oss, routers: 'r[1-2]'}]", want: viaBoth},
		"one server is pinned":         {extra: "return_path: any", state: "servers: [{name: oss, pinned: true}]", want: viaR1},
		"steered":                      {steered: []site.RouterID{0, 1}, want: viaBoth},
		"steered to a router now down": {steered: []site.RouterID{1}, state: "routers: [{name: r2, state: down}]", want: viaR1},
		"a server on the fabric": {ost: 1, direction: site.Read,
			want: "the sending port of local; link x- at (2); link x- at (1); the receiving port of c1; server local; OST 1 of fs"},
		"failed over": {ost: 1, state: "osts: [{filesystem: fs, index: 1, server: oss}]", want: strings.Replace(viaR1, "OST 0", "OST 1", 1)},
	} {
		s := sitetest.Parse(t, siteYAML+tt.extra, nodesCSV, routesCSV)
		state, err := sitefile.ParseState(s, "state.yaml", []byte(tt.state))
		if err != nil {
			t.Fatal(err)
		}
		uses, ok := (&site.Tracer{State: state}).NetworkPath(nil, 0, state.OSTs[tt.ost].Server, tt.direction, tt.steered)
		if ok {
			uses = state.StoragePath(uses, tt.ost)
		}
		var words []string
		for _, use := range uses {
			words = append(words, strings.TrimPrefix(fmt.Sprint(use.Share, " ", s.Describe(use.Resource)), "1 "))
		}
		if got := strings.Join(words, "; "); got != tt.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, tt.want)
		}
	}
}

func TestAnOSTsLoadIsItsServersAndLeavesATwentieth(t *testing.T) {
	s := sitetest.Parse(t, siteYAML, nodesCSV, routesCSV)
	state := site.NewState(s)
	for _, want := range []float64{400e6, 50e6} {
		state.AddOSTLoad(0, 600e6)
		for _, use := range state.StoragePath(nil, 0) {
			if got := state.Available(use.Resource); got != want {
				t.Errorf("Available(%s) = %g, want %g", s.Describe(use.Resource), got, want)
			}
		}
	}
}

func TestNodeSet(t *testing.T) {
	set := site.NewNodeSet(130)
	for _, id := range []site.NodeID{129, 0, 64, 63} {
		set.Add(id)
	}
	set.Remove(64)
	if got := slices.Collect(set.All()); !slices.Equal(got, []site.NodeID{0, 63, 129}) || set.Len() != 3 || set.Has(64) || set.Has(500) {
		t.Errorf("the set holds %v, want 0, 63 and 129", got)
	}
}
