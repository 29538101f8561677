package web

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"html/template"
	"image/color"
	"slices"
	"strings"
	"time"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
	"google.golang.org/protobuf/types/known/timestamppb"

	"ostler.example/ostler/internal/units"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// picture is a plot, drawn on the leader.
type picture struct {
	Image template.URL
	// Label describes it to a reader who cannot see it.
	Label string
	// Data is what the script needs to give the figures under the pointer, and to go to the time that is clicked.
	Data string
	Key  []string
}

type series struct {
	name  string
	value func(*pb.LoadPoint) float64
}

// chart is what a plot shows. Its first series is a filled line and its second a dashed one, so that neither rests on colour.
type chart struct {
	from, to time.Time
	points   []*pb.LoadPoint
	series   []series
	format   func(float64) string
	events   []*pb.Event
}

var (
	readsAndWrites = []series{{"write", (*pb.LoadPoint).GetWriteBytesPerSecond}, {"read", (*pb.LoadPoint).GetReadBytesPerSecond}}

	// These colours are also in style.css, for the key.
	blue, paleBlue = color.NRGBA{11, 92, 173, 255}, color.NRGBA{11, 92, 173, 40}
	ink, soft      = color.NRGBA{27, 36, 48, 255}, color.NRGBA{86, 98, 116, 255}
	rule, orange   = color.NRGBA{223, 228, 234, 255}, color.NRGBA{255, 171, 64, 255}
)

const plotHeight = 190

func (v *view) addLoadPlot(s subject, title string) *panel {
	c := chart{series: readsAndWrites, format: units.Rate}
	if s.kind == "router" {
		c.series = []series{{"forwarded", (*pb.LoadPoint).GetBytesPerSecond}}
	}
	return v.addPlot(&panel{ID: "load", Title: title}, s, c)
}

func (v *view) addMetadataPlot() {
	perSecond := func(ops float64) string { return whole(ops).text() + "/s" }
	c := chart{series: []series{{"operations", (*pb.LoadPoint).GetMetadataOpsPerSecond}}, format: perSecond}
	v.addPlot(&panel{ID: "metadata", Title: "Metadata operations"}, subject{kind: "total"}, c)
}

// addPlot plots a span of time that ends now, or has the time that is shown in its middle.
func (v *view) addPlot(p *panel, s subject, c chart) *panel {
	choices, chosen := v.choices("span", "span", "1h", "5m", "6h", "24h")
	choices[1], choices[2] = choices[2], choices[1] // The default is not the shortest.
	span, _ := time.ParseDuration(chosen)
	p.Choices = choices
	c.to = slices.MinFunc([]time.Time{v.time, v.when.Add(span / 2)}, time.Time.Compare)
	c.from = c.to.Add(-span)
	load, err := v.history.GetLoad(v.ctx, &pb.GetLoadRequest{Kind: s.kind, Name: s.name, From: timestamppb.New(c.from), To: timestamppb.New(c.to)})
	if p.failed(err) {
		return v.add(p)
	}
	c.points, c.events = load.GetPoints(), v.eventsBetween(s.name, c.from, c.to)
	if len(c.points) == 0 {
		p.Text = []string{"Unknown: no load is on record for this time."}
		return v.add(p)
	}
	// A leader that has just started would show a sliver at the right edge.
	if first := c.points[0].GetFrom().AsTime(); !v.query.Has("span") && !v.past && first.After(c.from) {
		c.from = slices.MinFunc([]time.Time{first, c.to.Add(-time.Minute)}, time.Time.Compare)
	}
	p.chart = &c
	return v.add(p)
}

func seconds(t time.Time) float64 { return float64(t.UnixMilli()) / 1000 }

// draw makes a panel's picture, once it is known how wide the panel is.
func (v *view) draw(p *panel) {
	c, g := p.chart, plot.New()
	g.BackgroundColor = nil
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = nil, rule
	g.Add(grid)
	picture, peak := &picture{}, 0.0
	for i, s := range c.series {
		for _, run := range c.runs(s) {
			line := &plotter.Line{XYs: run, LineStyle: draw.LineStyle{Color: blue, Width: 1.5}, FillColor: paleBlue}
			if i > 0 {
				line.LineStyle, line.FillColor = draw.LineStyle{Color: ink, Width: 1.2, Dashes: []vg.Length{4, 3}}, nil
			}
			g.Add(line)
			_, _, _, top := line.DataRange()
			peak = max(peak, top)
		}
		picture.Key = append(picture.Key, s.name)
	}
	g.Add(marks{v, c})
	width := v.width - 30
	if p.Half && v.width > 900 {
		width = v.width/2 - 36
	}
	g.X.Min, g.X.Max, g.Y.Min, g.Y.Max = seconds(c.from), seconds(c.to), 0, max(1.15*peak, 4)
	g.X.Tick.Marker = plot.TickerFunc(func(_, _ float64) []plot.Tick { return v.timeTicks(c.from, c.to, width/90) })
	g.Y.Tick.Marker = plot.TickerFunc(func(low, high float64) []plot.Tick {
		ticks := slices.DeleteFunc(plot.DefaultTicks{}.Ticks(low, high), plot.Tick.IsMinor)
		for i := range ticks {
			ticks[i].Label = c.format(ticks[i].Value) + " "
		}
		return ticks
	})
	for _, axis := range []*plot.Axis{&g.X, &g.Y} {
		axis.Padding, axis.Color, axis.Tick.Color, axis.Tick.Length = 0, rule, rule, 4
		axis.Tick.Label.Color, axis.Tick.Label.Font = soft, font.Font{Typeface: "Liberation", Variant: "Sans", Size: 11}
	}
	canvas := vgsvg.New(vg.Length(width), plotHeight)
	area := draw.Crop(draw.New(canvas), 0, -4, 2, -4)
	g.Draw(area)
	var svg bytes.Buffer
	_, _ = canvas.WriteTo(&svg) // A buffer takes all.
	// Not every reader has the font with which the labels were measured, and Arial has the same widths.
	image := bytes.ReplaceAll(svg.Bytes(), []byte("font-family:Liberation Sans"), []byte("font-family:Liberation Sans,Arial,sans-serif"))
	picture.Image = template.URL("data:image/svg+xml;base64," + base64.StdEncoding.EncodeToString(image)) //nolint:gosec // It holds no text of a user's.
	picture.Label = fmt.Sprintf("%s from %s to %s; the peak is %s", p.Title, v.clock(c.from), v.clock(c.to), c.format(peak))
	data := g.DataCanvas(area)
	picture.Data = asJSON(map[string]any{
		"from": seconds(c.from), "to": seconds(c.to), "left": float64(data.Min.X) / float64(width), "right": float64(data.Max.X) / float64(width), "points": c.tips(),
	})
	p.Plot = picture
}

// runs returns a series as steps, with a break wherever the load is unknown.
func (c *chart) runs(s series) (runs []plotter.XYs) {
	var last time.Time
	for _, point := range c.points {
		from, to := point.GetFrom().AsTime(), point.GetTo().AsTime()
		if runs == nil || from.Sub(last) > time.Second {
			runs = append(runs, nil)
		}
		run := &runs[len(runs)-1]
		*run = append(*run, plotter.XY{X: max(seconds(from), seconds(c.from)), Y: s.value(point)}, plotter.XY{X: min(seconds(to), seconds(c.to)), Y: s.value(point)})
		last = to
	}
	return runs
}

// tips returns each point's start, end and figures.
func (c *chart) tips() (tips [][3]any) {
	for _, point := range c.points {
		var figures []string
		for _, s := range c.series {
			figures = append(figures, s.name+" "+c.format(s.value(point)))
		}
		tips = append(tips, [3]any{seconds(point.GetFrom().AsTime()), seconds(point.GetTo().AsTime()), strings.Join(figures, ", ")})
	}
	return tips
}

// timeTicks returns at most so many ticks, at round times of the reader's zone.
func (v *view) timeTicks(from, to time.Time, most int) (ticks []plot.Tick) {
	step, format := 7*day, "Jan 2"
	for _, round := range []time.Duration{
		day, 12 * time.Hour, 6 * time.Hour, 3 * time.Hour, time.Hour, 30 * time.Minute, 15 * time.Minute, 5 * time.Minute, 2 * time.Minute, time.Minute,
		30 * time.Second, 15 * time.Second, 5 * time.Second,
	} {
		if to.Sub(from) <= round*time.Duration(most) {
			step = round
		}
	}
	if step < time.Minute {
		format = time.TimeOnly
	} else if step < day {
		format = "15:04"
	}
	_, offset := from.In(v.zone).Zone()
	shift := time.Duration(offset) * time.Second
	last := to.Add(-to.Sub(from) / time.Duration(3*most)) // A later label would be cut off at the edge.
	for t := from.Add(shift).Truncate(step).Add(step - shift); t.Before(last); t = t.Add(step) {
		ticks = append(ticks, plot.Tick{Value: seconds(t), Label: t.In(v.zone).Format(format)})
	}
	return ticks
}

// marks draws a bar along the top of a plot while a fault lasts, and a line at the time that is shown.
type marks struct {
	view  *view
	chart *chart
}

// Plot implements plot.Plotter.
func (m marks) Plot(c draw.Canvas, p *plot.Plot) {
	transform, _ := p.Transforms(&c)
	x := func(t time.Time) vg.Length { return min(max(transform(seconds(t)), c.Min.X), c.Max.X) }
	for _, e := range m.chart.events {
		start := x(e.GetTime().AsTime())
		c.StrokeLine2(draw.LineStyle{Color: orange, Width: 6}, start, c.Max.Y-3, max(x(m.view.end(e)), start+2), c.Max.Y-3)
	}
	if when := m.view.when; m.view.past && when.After(m.chart.from) && when.Before(m.chart.to) {
		c.StrokeLine2(draw.LineStyle{Color: ink, Width: 1.5}, x(when), c.Min.Y, x(when), c.Max.Y)
	}
}
