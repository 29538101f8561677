package site_test

import (
	"math"
	"testing"

	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/site/sitetest"
)

const sharedSite = `version: 1
name: shared
fabric: {injection: 25GB/s, flat: true}
nodes: nodes.csv
ports: [{nodes: "gpu,oss", bandwidth: 100GB/s}]
client_bandwidth: 30GB/s
filesystems:
  - name: fs
    ost_bandwidth: 10GB/s
    ost_read_bandwidth: 12GB/s
    servers: [{name: oss, bandwidth: 20GB/s, osts: [0, 1]}]
`

func TestSharingRule(t *testing.T) {
	s := sitetest.Parse(t, sharedSite, "name,role\ncpu,compute\ngpu,compute\noss,server\n", "")
	ost, server := s.Resource(site.KindOST, 0), s.Resource(site.KindServer, 0)
	port := func(node int) site.Resource { return s.Resource(site.KindInject, node) }
	const first, second = "{filesystem: fs, index: 0, ", "{filesystem: fs, index: 1, "
	for name, tt := range map[string]struct {
		state                   string
		resource                site.Resource
		direction               site.Direction
		streams, firm, yielding float64
	}{
		"idle":                         {"", ost, site.Write, 1, 10, 10},
		"reads that differ":            {"", ost, site.Read, 1, 12, 12},
		"what is left":                 {"osts: [" + first + "load: 2GB/s}]", ost, site.Write, 1, 8, 8},
		"streams unknown":              {"osts: [" + first + "load: 9GB/s}]", ost, site.Write, 3, 1, 7.5},
		"streams given":                {"osts: [" + first + "load: 9GB/s, streams: 7}]", ost, site.Write, 3, 3, 3},
		"at least so many":             {"osts: [" + first + "load: 9GB/s, streams: 7+}]", ost, site.Write, 3, 1, 3},
		"a twentieth":                  {"osts: [" + first + "load: 10GB/s, streams: 999}]", ost, site.Write, 1, 0.5, 0.5},
		"measured":                     {"osts: [" + first + "bandwidth: 1GB/s}]", ost, site.Read, 1, 1, 1},
		"measured reads":               {"osts: [" + first + "bandwidth: 1GB/s, read_bandwidth: 3GB/s}]", ost, site.Read, 1, 3, 3},
		"a server has its OSTs'":       {"osts: [" + first + "load: 9GB/s, streams: 2}, " + second + "load: 9GB/s, streams: 4}]", server, site.Write, 2, 5, 5},
		"one of its OSTs gives none":   {"osts: [" + first + "load: 9GB/s, streams: 2}, " + second + "load: 9GB/s}]", server, site.Write, 2, 2, 8},
		"more load than its OSTs have": {"osts: [" + first + "load: 9GB/s, streams: 2}]\nservers: [{name: oss, load: 18GB/s}]", server, site.Write, 2, 2, 8},
		"the site's port":              {"", port(0), site.Write, 1, 25, 25},
		"a client's limit":             {"nodes: [{name: gpu, out: 50GB/s}]", port(1), site.Write, 1, 30, 30},
		"a server is no client":        {"", port(2), site.Write, 1, 100, 100},
	} {
		state, err := sitefile.ParseState(s, "state.yaml", []byte(tt.state))
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		for reading, want := range map[site.Reading]float64{site.Firm: tt.firm, site.Yielding: tt.yielding} {
			if got := state.Sharing(tt.direction).Available(tt.resource, tt.streams, reading) / 1e9; math.Abs(got-want) > 1e-9 {
				t.Errorf("%s, %s: got %g GB/s, want %g", name, reading, got, want)
			}
		}
	}
}
