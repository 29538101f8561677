package report

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"strings"
)

//go:embed report.html
var source string

// The plot's area within the drawing.
const plotLeft, plotTop, plotWidth, plotHeight = 56.0, 12.0, 880.0, 340.0

// colors are Okabe and Ito's, which colour-blind readers can tell apart. Dashes tell curves apart too.
var (
	colors = []string{"#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"}
	dashes = []string{"9 5", "none", "2 4", "12 4 2 4", "5 3"}
)

type line struct{ Name, Points, Color, Dash string }

type tick struct {
	At    float64
	Label string
}

// WriteHTML writes a page with the conclusion and its basis, the tables, the completion curves and the busiest resources.
func (r *Report) WriteHTML(w io.Writer) error {
	page, err := template.New("report").Parse(source)
	if err != nil {
		return err
	}
	longest := math.SmallestNonzeroFloat32
	for _, c := range r.curves {
		longest = max(longest, c.seconds[len(c.seconds)-1])
	}
	step := roundStep(longest / 8)
	steps := math.Floor(longest/step) + 1
	var across, up []tick
	for i := 0.0; i <= steps; i++ {
		across = append(across, tick{plotLeft + plotWidth*i/steps, fmt.Sprintf("%.6g", i*step)})
	}
	for share := 0.0; share <= 1; share += 0.25 {
		up = append(up, tick{plotTop + plotHeight*(1-share), fmt.Sprintf("%.0f%%", 100*share)})
	}
	var lines []line
	for i, c := range r.curves {
		var points strings.Builder
		for k, at := range c.seconds {
			fmt.Fprintf(&points, "%.1f,%.1f ", plotLeft+plotWidth*at/(steps*step), plotTop+plotHeight*(1-float64(k)/float64(len(c.seconds)-1)))
		}
		lines = append(lines, line{c.name, points.String(), colors[i%len(colors)], dashes[i%len(dashes)]})
	}
	return page.Execute(w, map[string]any{
		"Title": r.title, "Summary": r.summary, "Conclusion": r.conclusion, "Basis": r.basis, "Tables": r.tables, "Notes": r.notes, "Busy": r.busy,
		"Subject": r.subject, "Lines": lines, "Across": across, "Up": up,
		"Left": plotLeft, "Right": plotLeft + plotWidth, "Top": plotTop, "Bottom": plotTop + plotHeight,
	})
}

// roundStep returns the least of 1, 2 or 5 times a power of ten that is at least step.
func roundStep(step float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(step)))
	for _, factor := range []float64{1, 2, 5} {
		if factor*power >= step {
			return factor * power
		}
	}
	return 10 * power
}
