package impact

import (
	"reflect"
	"testing"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/site/sitetest"
)

const pairs = `version: 1
name: pairs
fabric: {injection: 50GB/s, flat: true}
nodes: nodes.csv
failover: [{servers: "oss[1-2],mds[1-2]", set_size: 2}]
filesystems:
  - name: fs
    ost_bandwidth: 1GB/s
    server_bandwidth: 2GB/s
    metadata: [{name: mds1}, {name: mds2}]
    servers: [{name: oss1, osts: [0, 1]}, {name: oss2, osts: [2, 3]}, {name: oss3, osts: [4, 5]}]
`

func whatIf(t *testing.T, stateText, servers string) *Report {
	t.Helper()
	s := sitetest.Parse(t, pairs, "name,role\nn[1-6],compute\noss[1-3],server\nmds[1-2],server\n", "")
	state, err := sitefile.ParseState(s, "state.yaml", []byte(stateText))
	if err != nil {
		t.Fatal(err)
	}
	spec := job.Spec{Filesystem: "fs", Nodes: "n[1-6]", BytesPerRank: 1 << 30, StripeCount: 1}
	advice := &job.Advice{Filesystem: "fs", Pattern: job.FilePerProcess, Ranks: 6}
	for rank, node := range s.Nodes[:6] {
		advice.Files = append(advice.Files, job.File{Rank: rank, Node: node.Name, OSTs: []int{rank}, StripeSize: 1 << 20})
	}
	report, err := WhatIf(t.Context(), state, Outage{Servers: []string{servers}}, []Job{{Name: "even", Spec: spec, Advice: advice}})
	if err != nil {
		t.Fatal(err)
	}
	return report
}

func TestAPartnerTakesOver(t *testing.T) {
	const failedOver = "osts: [{filesystem: fs, index: 0, server: oss2}, {filesystem: fs, index: 1, server: oss2}]"
	moved := []Failover{{Filesystem: "fs", Indices: []int{0, 1}, From: "oss1", To: "oss2"}}
	for name, tt := range map[string]struct {
		state, out string
		failovers  []Failover
		lost       int
		after      float64
	}{
		"one of a pair":           {"", "oss1", moved, 0, 3e9},
		"its load moves too":      {"osts: [{filesystem: fs, index: 0, load: 500MB/s}]", "oss1", moved, 0, 2.25e9},
		"both of a pair":          {"", "oss[1-2]", nil, 4, 0},
		"a server with none":      {"", "oss3", nil, 2, 0},
		"the last of a pair":      {failedOver, "oss2", nil, 4, 0},
		"one MDS of a pair":       {"", "mds1", nil, 0, 6e9},
		"both MDSs stop the rest": {"", "mds[1-2]", nil, 0, 0},
	} {
		r, lost := whatIf(t, tt.state, tt.out), 0
		for _, osts := range r.OSTs {
			lost += len(osts.Indices)
		}
		if !reflect.DeepEqual(r.Failovers, append([]Failover{}, tt.failovers...)) || lost != tt.lost || r.Jobs[0].After != tt.after || r.CutsOff() != (tt.after == 0) {
			t.Errorf("%s: got %+v; want failovers %v, %d OSTs lost and %g after", name, r, tt.failovers, tt.lost, tt.after)
		}
	}
}

func TestALossIsARangeWhereStreamsAreUnknown(t *testing.T) {
	// Firm, the job has 0.1 GB/s of OST 0 both before and after. Yielding, it has half of that OST,
	// and then four fifths of a server for four files.
	for state, want := range map[string]job.Gain{
		"osts: [{filesystem: fs, index: 0, load: 900MB/s}]":             {Low: 0.8, High: 1},
		"osts: [{filesystem: fs, index: 0, load: 900MB/s, streams: 1}]": {Low: 0.8, High: 0.8},
	} {
		if got := whatIf(t, state, "oss1").Jobs[0].Kept; got.String() != want.String() {
			t.Errorf("with %s the job keeps %s, want %s", state, got, want)
		}
	}
}
