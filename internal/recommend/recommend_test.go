package recommend

import (
	"reflect"
	"strings"
	"testing"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/site/sitetest"
)

func load(t *testing.T, preset string) *site.State {
	t.Helper()
	s, err := sitefile.Load("preset:" + preset)
	if err != nil {
		t.Fatal(err)
	}
	return site.NewState(s)
}

func recommendFor(t *testing.T, state *site.State, pool string) *Recommendation {
	t.Helper()
	r, err := Layout(t.Context(), state, &state.Site.Filesystems[0], pool)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestOneStripeIsWidenedForLargeFilesOnly(t *testing.T) {
	state := load(t, "lumi")
	state.AddOSTLoad(0, 7e9) // A default outlasts any load.
	r := recommendFor(t, state, "")
	if first, last := r.Layout[0], r.Layout[len(r.Layout)-1]; r.Keep || first.StripeCount != 1 || last.StripeCount != 32 || last.End != -1 {
		t.Errorf("got %s, want one stripe first and all 32 OSTs last", r.Command)
	}
	for _, c := range r.Cases {
		large := c.Class == "large" && c.Pattern == job.SharedFile && c.Nodes > 1
		if c.Gain.Low < 1-harm || c.Class == "small" && c.Gain.High != 1 || large && c.Gain.Low < 20 {
			t.Errorf("%s: %+v", r.Command, c)
		}
	}

	// A site that has taken the advice is told to keep it.
	fs := &state.Site.Filesystems[0]
	fs.Layout = nil
	for _, c := range r.Layout {
		fs.Layout = append(fs.Layout, site.Component{End: c.End, StripeCount: c.StripeCount, StripeSize: c.StripeSize})
	}
	if again := recommendFor(t, state, ""); !again.Keep || again.Command != r.Command {
		t.Errorf("after setting %s: keep is %t, with %s", r.Command, again.Keep, again.Command)
	}
}

func TestTheSitesTiersAndRulesAreKept(t *testing.T) {
	state := load(t, "frontier")
	r := recommendFor(t, state, "")
	if r.Keep || !reflect.DeepEqual(r.Layout[:2], r.Current[:2]) {
		t.Fatalf("got %s, want a new layout that starts on the MDT and on flash", r.Command)
	}
	for _, c := range r.Layout[2:] {
		if c.Pool != "capacity" || c.StripeCount > 450 || c.ExtensionSize == 0 {
			t.Errorf("%s breaks the site's rules in %+v", r.Command, c)
		}
	}
	if _, err := Layout(t.Context(), state, &state.Site.Filesystems[0], "performance"); err == nil || !strings.Contains(err.Error(), "in pool capacity") {
		t.Errorf("a pool against the site's rule: %v", err)
	}
}

func TestNoSampleLoses(t *testing.T) {
	for _, state := range []*site.State{load(t, "fat-tree"), load(t, "frontier"), site.NewState(sitetest.Small())} {
		r := recommendFor(t, state, "")
		for _, c := range r.Cases {
			if c.Gain.Low < 1-harm {
				t.Errorf("%s loses in %+v", r.Command, c)
			}
		}
	}
}

func TestAPoolBoundsTheCount(t *testing.T) {
	state := load(t, "fat-tree")
	for _, c := range recommendFor(t, state, "flash").Layout {
		if c.Pool != "flash" || c.StripeCount > 8 {
			t.Errorf("got %+v, want at most the 8 OSTs of flash", c)
		}
	}
	if _, err := Layout(t.Context(), state, &state.Site.Filesystems[0], "flahs"); err == nil || !strings.Contains(err.Error(), `did you mean "flash"`) {
		t.Errorf("an unknown pool: %v", err)
	}
}
