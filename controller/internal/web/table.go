package web

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"ostler.example/ostler/internal/units"
)

// unknown is the value of what nobody has measured.
var unknown = math.NaN()

func orUnknown(value float64, known bool) float64 {
	if !known {
		return unknown
	}
	return value
}

func optional(value *float64) float64 {
	if value == nil {
		return unknown
	}
	return *value
}

// cell is a figure, some words or some links.
type cell struct {
	Parts []link
	// Ill marks what is wrong.
	Ill bool
	// Column is filled in by the table.
	Column *column
	// value orders a column of figures.
	value float64
}

func words(text string) cell   { return linked(link{Text: text}) }
func linked(all ...link) cell  { return cell{Parts: all} }
func rate(value float64) cell  { return number(value, units.Rate) }
func share(value float64) cell { return number(value, percent) }
func whole(value float64) cell {
	return number(value, func(value float64) string { return count(int(math.Round(value))) })
}

func number(value float64, format func(float64) string) cell {
	if math.IsNaN(value) {
		return cell{Parts: []link{{Text: "–"}}, value: value}
	}
	return cell{Parts: []link{{Text: format(value)}}, value: value}
}

// listed joins the first links of a list that has so many in all.
func listed(first []link, total int) (c cell) {
	for i, part := range first {
		if i > 0 {
			c.Parts = append(c.Parts, link{Text: ", "})
		}
		c.Parts = append(c.Parts, part)
	}
	if more := total - len(first); more > 0 {
		c.Parts = append(c.Parts, link{Text: " and " + count(more) + " more"})
	}
	return c
}

func (c cell) text() string {
	var text strings.Builder
	for _, part := range c.Parts {
		text.WriteString(part.Text)
	}
	return text.String()
}

// percent keeps a tenth just below 100%, where an OST that is nearly full differs from one that is full.
func percent(share float64) string {
	if share > 0.99 && share < 1 {
		return fmt.Sprintf("%.1f%%", math.Floor(1000*share+1e-6)/10)
	}
	return fmt.Sprintf("%.0f%%", 100*share)
}

func count(n int) string { return message.NewPrinter(language.English).Sprint(n) }

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return count(n) + " " + noun + "s"
}

func lasted(seconds float64) string {
	switch d := time.Duration(seconds * float64(time.Second)); {
	case d < 2*time.Minute:
		return fmt.Sprintf("%.0f s", seconds)
	case d < 2*time.Hour:
		return fmt.Sprintf("%.0f min", d.Minutes())
	default:
		return fmt.Sprintf("%.1f h", d.Hours())
	}
}

// asJSON is for values that hold only strings, bytes and finite numbers, which always have that form.
func asJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

type table struct {
	Columns []*column
	Rows    [][]cell
	// Prose says that the cells hold sentences, which wrap, and stack on a narrow screen.
	Prose bool
	Pages []link
}

type column struct {
	Name, Href string
	Number     bool
	// Sorted is "ascending" or "descending" for the column that orders the rows.
	Sorted string
}

// newTable names the columns. A name that starts with # is a column of figures.
func newTable(names ...string) *table {
	t := &table{}
	for _, name := range names {
		name, number := strings.CutPrefix(name, "#")
		t.Columns = append(t.Columns, &column{Name: name, Number: number})
	}
	return t
}

func (t *table) add(cells ...cell) { t.Rows = append(t.Rows, cells) }

// show gives a panel one page of a table, in the order that the address asks for, or else in the order given.
// The leader sorts and cuts, so that the browser never holds thousands of rows.
func (v *view) show(p *panel, t *table, perPage int, ifEmpty string) {
	if len(t.Rows) == 0 {
		p.Text = append(p.Text, ifEmpty)
		return
	}
	sortKey, fromKey := "sort-"+p.ID, "from-"+p.ID
	by, descending := strings.CutPrefix(v.query.Get(sortKey), "-")
	for i, c := range t.Columns {
		next, nextDescends := strings.ToLower(c.Name), c.Number
		if next == by {
			t.sort(i, descending)
			nextDescends = !descending
		}
		if nextDescends {
			next = "-" + next
		}
		c.Href = v.with(sortKey, next, fromKey, "")
	}
	total := len(t.Rows)
	from, _ := strconv.Atoi(v.query.Get(fromKey))
	from = min(max(from, 0), total-1) / perPage * perPage
	t.Rows = t.Rows[from:min(from+perPage, total)]
	for _, row := range t.Rows {
		for i := range row {
			row[i].Column = t.Columns[i]
		}
	}
	if total > perPage {
		t.Pages = []link{{Text: fmt.Sprintf("%s to %s of %s", count(from+1), count(from+len(t.Rows)), count(total))}}
	}
	if from > 0 {
		t.Pages = append(t.Pages, link{Text: "Previous", Key: "previous", Href: v.with(fromKey, strconv.Itoa(from-perPage))})
	}
	if from+perPage < total {
		t.Pages = append(t.Pages, link{Text: "Next", Key: "next", Href: v.with(fromKey, strconv.Itoa(from+perPage))})
	}
	p.Table = t
}

// sort orders the rows by a column. Unknown figures and empty cells come last either way.
func (t *table) sort(i int, descending bool) {
	sign := 1
	t.Columns[i].Sorted = "ascending"
	if descending {
		sign, t.Columns[i].Sorted = -1, "descending"
	}
	blank := func(c cell) int {
		if math.IsNaN(c.value) || len(c.Parts) == 0 || c.Parts[0].Text == "" {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(t.Rows, func(a, b []cell) int {
		order := cmp.Compare(a[i].value, b[i].value)
		if !t.Columns[i].Number {
			order = cmp.Compare(a[i].text(), b[i].text())
		}
		return cmp.Or(blank(a[i])-blank(b[i]), sign*order)
	})
}
