package sitefile_test

import (
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/preset"
	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/testenv"
)

func load(t testing.TB, path string) *site.Site {
	t.Helper()
	s, err := sitefile.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// roundTrip checks that a site comes back from Marshal with everything in the same place.
func roundTrip(t testing.TB, s *site.Site) {
	t.Helper()
	bundle, err := sitefile.Marshal(s)
	if err != nil {
		t.Fatal(err)
	}
	back, err := sitefile.Parse(bundle)
	if err != nil {
		t.Fatalf("%v\n%.3000s", err, bundle["site.yaml"])
	}
	if diff := sitefile.Diff(s, back); len(diff) > 0 {
		t.Errorf("%s changed: %q", s.Name, diff)
	}
	back.Fabric = s.Fabric // Diff has compared them, and they differ in their line numbers
	if !reflect.DeepEqual(s, back) {
		t.Errorf("%s does not come back the same from\n%.3000s", s.Name, bundle["site.yaml"])
	}
}

func roundTripState(t testing.TB, state *site.State) {
	t.Helper()
	text, err := sitefile.MarshalState(state)
	if err != nil {
		t.Fatal(err)
	}
	back, err := sitefile.ParseState(state.Site, "state.yaml", text)
	if err != nil || !reflect.DeepEqual(state, back) {
		t.Errorf("the state does not come back the same (error %v) from\n%.3000s", err, text)
	}
}

func TestSharedSitesAndStatesRoundTrip(t *testing.T) {
	sites := map[string]*site.Site{}
	for name, nodes := range map[string]int{"titan": 19200, "titan-leaf": 19200, "jaguar-direct": 18944, "jaguar-projection": 18944} {
		sites[name] = load(t, testenv.Shared(t, "sites", name, "site.yaml"))
		if got := len(sites[name].Nodes); got != nodes {
			t.Errorf("%s has %d nodes, want %d", name, got, nodes)
		}
		roundTrip(t, sites[name])
	}
	paths, _ := filepath.Glob(testenv.Shared(t, "cases", "*", "state.yaml"))
	for _, path := range paths {
		s := sites["titan"]
		if strings.Contains(path, "jaguar") {
			s = sites["jaguar-projection"]
		}
		state, err := sitefile.LoadState(s, path)
		if err != nil {
			t.Fatal(err)
		}
		roundTripState(t, state)
	}
}

func TestExampleAndPresetsRoundTrip(t *testing.T) {
	small := load(t, "../../../examples/small")
	roundTrip(t, small)
	state, err := sitefile.LoadState(small, "../../../examples/small/state.yaml")
	if err != nil {
		t.Fatal(err)
	}
	roundTripState(t, state)
	for _, p := range preset.All() {
		roundTrip(t, load(t, "preset:"+p.Name))
	}
}

func BenchmarkLoad(b *testing.B) {
	for _, name := range []string{"titan", "titan-leaf", "jaguar-projection", "preset:blue-waters"} {
		b.Run(name, func(b *testing.B) {
			path := name
			if !strings.HasPrefix(name, "preset:") {
				path = testenv.Shared(b, "sites", name, "site.yaml")
			}
			b.ReportAllocs()
			for b.Loop() {
				load(b, path)
			}
		})
	}
}
