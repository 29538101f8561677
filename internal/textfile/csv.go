package textfile

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// maxTitles is how many lines of titles and notes may stand before a CSV's header.
const maxTitles = 19

// ReadCSV calls visit with each row's line and its trimmed cells, those of the required columns and then
// those of the optional ones. The slice is reused. An error from visit gains the file and the line.
//
// Columns may come in any order and case, parted by commas, semicolons, tabs or bars. Other columns,
// titles, repeats of the header, blank rows and comments are skipped. Sorting a file moves rows above its
// header, so visit also sees the lines there, and must keep nothing of one that it refuses.
func ReadCSV(name string, data []byte, required, optional []string, visit func(line int, cells []string) error) error {
	data, err := Clean(name, data)
	if err != nil {
		return err
	}
	h, err := findHeader(name, data, required)
	if err != nil {
		return err
	}
	t := &table{header: h, file: name, data: data, required: len(required), visit: visit}
	for _, column := range slices.Concat(required, optional) {
		at := slices.Index(h.names, strings.ToLower(column))
		if at >= 0 && slices.Contains(h.names[at+1:], h.names[at]) {
			return Errorf(name, h.line, "two columns are named %q; remove or rename one", column)
		}
		t.columns = append(t.columns, at)
	}
	t.cells = make([]string, len(t.columns))
	for r := range records(data, h) {
		if err := t.take(r); err != nil {
			return err
		}
	}
	return nil
}

// table tells a CSV's rows from its titles and comments.
type table struct {
	header
	file     string
	data     []byte
	columns  []int // where each wanted column is, or -1
	required int   // how many of them come first and must be there
	visit    func(line int, cells []string) error

	cells []string
	rows  int
	// titles are the lines above the header that are no good as rows.
	titles []title
	// firstCells holds the shapes that the first column has in rows that do not start with #.
	firstCells map[string]bool
}

type title struct {
	shapes []string // of its required cells; nil if it has too few to be a row
	fault  error
}

func (t *table) take(r record) error {
	if r.err == nil && (len(r.cells) == 0 || t.repeatedBy(r.cells)) || r.line == t.line || r.hash && r.err != nil {
		return nil
	}
	for i, at := range t.columns {
		t.cells[i] = ""
		if at >= 0 && at < len(r.cells) {
			t.cells[i] = r.cells[at]
		}
	}
	if r.hash {
		comment, err := t.isComment(r)
		if comment || err != nil {
			return err
		}
	}
	err := t.offer(r)
	if err == nil {
		t.rows++
		return t.faultyTitle()
	}
	fault := &Error{t.file, r.line, err}
	if r.line > t.line || t.rows > 0 || len(t.titles) == maxTitles {
		return fault
	}
	t.titles = append(t.titles, title{fault: fault})
	if len(r.cells) > 1 {
		for _, cell := range t.cells[:t.required] {
			t.titles[len(t.titles)-1].shapes = append(t.titles[len(t.titles)-1].shapes, shape(cell))
		}
	}
	return nil
}

// sheetError matches what a spreadsheet saves for a formula that failed.
var sheetError = regexp.MustCompile(`^#(N/A|NV|[A-Z][A-Z/0_]*[!?])$`)

// offer checks a row's form and passes it to visit.
func (t *table) offer(r record) error {
	switch {
	case r.err != nil:
		return r.err
	case len(r.cells) > len(t.names):
		return fmt.Errorf("the row has %d cells and the header %d; put quotes around a cell that holds %q", len(r.cells), len(t.names), t.comma)
	case r.line < t.line && slices.Contains(t.cells[:t.required], ""):
		return errors.New("this row above the header has an empty cell; fill it in, and move the header to the top")
	}
	for i, cell := range t.cells {
		if strings.HasPrefix(cell, "#") && sheetError.MatchString(cell) {
			return fmt.Errorf("%s is %s, a spreadsheet's error; correct the formula and save the file again", t.names[t.columns[i]], cell)
		}
	}
	return t.visit(r.line, t.cells)
}

// faultyTitle returns the fault of a title that is like the row just read, and so is a row itself.
func (t *table) faultyTitle() error {
	for _, title := range t.titles {
		for i, like := range title.shapes {
			if strings.Trim(like, "0") != "" && like == shape(t.cells[i]) {
				return title.fault
			}
		}
	}
	return nil
}

// isComment judges a line that starts with #. No wanted value starts so, but one in a column of the user's own may.
func (t *table) isComment(r record) (bool, error) {
	first, wanted := r.cells[0], t.cells[:t.required]
	if sheetError.MatchString(first) && len(r.cells) > 1 {
		return false, nil
	}
	if slices.Contains(t.columns, 0) || len(first) == 1 || strings.ContainsAny(first[1:2], "# \t") ||
		len(r.cells) > len(t.names) || slices.Contains(wanted, "") || strings.Contains(wanted[0], " ") {
		return true, nil
	}
	if t.firstCells == nil {
		t.firstCells = map[string]bool{}
		for other := range records(t.data, t.header) {
			if !other.hash && len(other.cells) > 1 && len(t.firstCells) < 1000 {
				t.firstCells[shape(other.cells[0])] = true
			}
		}
	}
	// "#4711" is a ticket, unless other rows have bare numbers there. "#rack2" among "rack1" and "rack3" is commented out.
	numbered, likeOthers := strings.HasPrefix(shape(first), "#0"), t.firstCells[shape(first[1:])]
	if numbered == likeOthers {
		return false, Errorf(t.file, r.line, "%.40q may start a comment or a row; put a space after the # for a comment, or quotes around the cell for a row", first)
	}
	return likeOthers, nil
}

var numbering = regexp.MustCompile(`[\d\[][\d\[\],-]*`)

// shape makes the cells of one column alike, by writing each number or range as 0.
func shape(cell string) string {
	return numbering.ReplaceAllString(strings.ToLower(cell[:min(len(cell), 64)]), "0")
}
