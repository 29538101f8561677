package report

import (
	"strings"
	"testing"

	"ostler.example/ostler/internal/sim"
)

func TestHTMLStandsAloneAndKeepsTextAsText(t *testing.T) {
	run := sim.Run{Rate: 2e9, Bytes: 8e9, Completion: []float64{1, 2, 4}, Slowest: sim.Writer{Node: "<script>", Seconds: 4}}
	var page strings.Builder
	if err := OfJob(&sim.Comparison{Site: "<script>", Results: []sim.Result{{Run: run, Runs: []float64{2e9}}}}, false).WriteHTML(&page); err != nil {
		t.Fatal(err)
	}
	// The axis runs to 4.5 s over 880 units from 56, and to 100% over 340 units up from 352.
	for text, want := range map[string]bool{
		`points="251.6,352.0 447.1,182.0 838.2,12.0 "`: true, "4.00 s on &lt;script&gt;": true, "<script": false, "http": false, "ZgotmplZ": false,
	} {
		if strings.Contains(page.String(), text) != want {
			t.Errorf("the report holds %s: %t, want %t\n%s", text, !want, want, &page)
		}
	}
}
