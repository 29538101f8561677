package textfile

import (
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strings"
)

// headerWithin is how many lines of titles and notes may stand before a CSV's header.
const headerWithin = 20

// ReadCSV calls visit with each row's line and its trimmed cells, those of the required columns and then
// those of the optional ones. The slice is reused. An error from visit gains the file and the line.
//
// Columns may come in any order and case, parted by commas, semicolons, tabs or bars. Other columns,
// lines before the header, repeats of the header, blank rows and lines that start with # are skipped.
func ReadCSV(name string, data []byte, required, optional []string, visit func(line int, cells []string) error) error {
	data, err := Clean(name, data)
	if err != nil {
		return err
	}
	h, err := findHeader(name, data, required)
	if err != nil {
		return err
	}
	var columns []int
	for _, column := range slices.Concat(required, optional) {
		at := slices.Index(h.names, strings.ToLower(column))
		if at >= 0 && slices.Contains(h.names[at+1:], h.names[at]) {
			return Errorf(name, h.line, "two columns are named %q; remove or rename one", column)
		}
		columns = append(columns, at)
	}
	reader, cells := newReader(h.body, h.comma), make([]string, len(columns))
	for {
		record, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return nil
		} else if fault, ok := errors.AsType[*csv.ParseError](err); ok {
			return Errorf(name, h.line+fault.StartLine, "%w; put quotes around the whole cell, and close them", fault.Err)
		} else if err != nil {
			return err
		}
		line, _ := reader.FieldPos(0)
		line += h.line
		record = trimCells(record)
		if len(record) == 0 || slices.EqualFunc(record, h.names, strings.EqualFold) {
			continue
		}
		if len(record) > len(h.names) {
			return Errorf(name, line, "the row has %d cells and the header %d; put quotes around a cell that holds %q", len(record), len(h.names), h.comma)
		}
		for i, at := range columns {
			if cells[i] = ""; at >= 0 && at < len(record) {
				cells[i] = record[at]
			}
		}
		if err := visit(line, cells); err != nil {
			return &Error{name, line, err}
		}
	}
}

func newReader(data []byte, comma rune) *csv.Reader {
	if bytes.Contains(data, []byte(`" `)) {
		data = trimAfterQuotes(data)
	}
	reader := csv.NewReader(bytes.NewReader(data))
	reader.Comma, reader.Comment, reader.FieldsPerRecord, reader.ReuseRecord = comma, '#', -1, true
	reader.TrimLeadingSpace = comma != '\t'
	return reader
}

// trimAfterQuotes removes the spaces after closing quotes, which encoding/csv refuses.
func trimAfterQuotes(data []byte) []byte {
	pieces := bytes.Split(data, []byte(`"`))
	for i := 2; i < len(pieces); i += 2 {
		pieces[i] = bytes.TrimLeft(pieces[i], " ")
	}
	return bytes.Join(pieces, []byte(`"`))
}

// trimCells trims each cell and drops the empty ones at the end.
func trimCells(record []string) []string {
	end := 0
	for i := range record {
		if record[i] = strings.TrimSpace(record[i]); record[i] != "" {
			end = i + 1
		}
	}
	return record[:end]
}

type header struct {
	line  int
	comma rune
	names []string // in lower case
	body  []byte
}

func findHeader(name string, data []byte, required []string) (header, error) {
	best, lacking := header{line: 1}, required
	for line := 1; line <= headerWithin && len(data) > 0; line++ {
		var text []byte
		text, data, _ = bytes.Cut(data, []byte("\n"))
		for _, comma := range ",;\t|" {
			record, _ := newReader(bytes.ToLower(text[:min(len(text), 4096)]), comma).Read() // a title need not be CSV
			h := header{line, comma, trimCells(record), data}
			missing := slices.DeleteFunc(slices.Clone(required), func(column string) bool {
				return slices.Contains(h.names, strings.ToLower(column))
			})
			if len(missing) == 0 {
				return h, nil
			} else if len(missing) < len(lacking) {
				best, lacking = h, missing
			}
		}
	}
	if near := Nearest(lacking[0], best.names); near != "" && !slices.Contains(required, near) {
		return best, Errorf(name, best.line, "the header has no column %q; is %q meant to be it?", lacking[0], near)
	}
	return best, Errorf(name, best.line, "the header has no column %q; start the file with %s", lacking[0], strings.Join(required, ","))
}
