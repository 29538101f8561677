package grafana_test

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/grafana/grafana-foundation-sdk/go/bargauge"
	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
	"github.com/grafana/grafana-foundation-sdk/go/stat"
	"github.com/grafana/grafana-foundation-sdk/go/timeseries"
)

func TestDashboardsMatchGrafanasSchema(t *testing.T) {
	// Only the plug-ins in use, since all of them take a minute to compile.
	cog.NewRuntime().RegisterPanelcfgVariant(bargauge.VariantConfig())
	cog.NewRuntime().RegisterPanelcfgVariant(stat.VariantConfig())
	cog.NewRuntime().RegisterPanelcfgVariant(timeseries.VariantConfig())
	cog.NewRuntime().RegisterDataqueryVariant(prometheus.VariantConfig())
	files, err := filepath.Glob("*.json")
	if err != nil || len(files) < 3 {
		t.Fatalf("found dashboards %v, %v; want at least three", files, err)
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		if complaints := strictly(text); complaints != "" {
			t.Errorf("%s: %s", file, complaints)
		}
		for _, key := range []string{`"gridPos`, `"legendFormat`, `"unit`} {
			if strictly(bytes.Replace(text, []byte(key), []byte(key+"x"), 1)) == "" {
				t.Errorf("%s: a misspelt %s passes the check", file, key)
			}
		}
		var board dashboard.Dashboard //nolint:staticcheck // the classic schema is the one that every Grafana imports
		if err := json.Unmarshal(text, &board); err != nil {
			t.Fatalf("%s: %v", file, err)
		}
		if err := board.Validate(); err != nil && err.Error() != "" {
			t.Errorf("%s: %v", file, err)
		}
		taken := map[[2]uint32]bool{}
		for _, entry := range board.Panels {
			panel, at := entry.Panel, entry.Panel.GridPos
			if _, ok := panel.Targets[0].(*prometheus.Dataquery); !ok {
				t.Errorf("%s: %s has a query of type %T, want one for Prometheus", file, *panel.Title, panel.Targets[0])
			}
			for cell := range at.W * at.H {
				x, y := at.X+cell%at.W, at.Y+cell/at.W
				if x >= 24 || taken[[2]uint32{x, y}] {
					t.Fatalf("%s: %s overlaps another panel or the grid's edge", file, *panel.Title)
				}
				taken[[2]uint32{x, y}] = true
			}
		}
	}
}

// strictly returns the SDK's complaints. On success the SDK returns an empty list of them, and not nil.
func strictly(text []byte) (complaints string) {
	// The SDK reads a panel's fieldConfig and targets leniently unless it is asked about each alone.
	var parts struct {
		Panels []struct {
			FieldConfig json.RawMessage
			Targets     []json.RawMessage
		}
	}
	errs := []error{json.Unmarshal(text, &parts), new(dashboard.Dashboard).UnmarshalJSONStrict(text)} //nolint:staticcheck // as above
	for _, panel := range parts.Panels {
		errs = append(errs, new(dashboard.FieldConfigSource).UnmarshalJSONStrict(panel.FieldConfig))
		for _, target := range panel.Targets {
			errs = append(errs, new(prometheus.Dataquery).UnmarshalJSONStrict(target))
		}
	}
	for _, err := range errs {
		if err != nil {
			complaints += err.Error()
		}
	}
	return complaints
}
