package textfile

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
)

// Limits on one row of a CSV. The columns are a spreadsheet's, and the size holds a million names.
const (
	maxColumns = 16_384
	maxRowSize = 32 << 20
)

// record is one line of a CSV, or several where a quoted cell holds line ends.
type record struct {
	line int
	// cells are trimmed, and lack the empty ones at the end. The slice is reused.
	cells []string
	hash  bool // the line starts with #
	err   error
}

// records yields all of a file's records. A title or a comment may leave a quote open,
// so those that might be one end with their line.
func records(data []byte, h header) iter.Seq[record] {
	return func(yield func(record) bool) {
		s := splitter{comma: h.comma}
		for rest, line := data, 1; len(rest) > 0; {
			if rest[0] == '\n' {
				line, rest = line+1, rest[1:]
				continue
			}
			r, length := record{line: line, hash: rest[0] == '#'}, 0
			r.cells, length, r.err = s.next(rest, line > h.line && !r.hash)
			if !yield(r) {
				return
			}
			line, rest = line+bytes.Count(rest[:length], []byte("\n")), rest[length:]
		}
	}
}

// splitter parts records into cells. It measures each first, since encoding/csv keeps 50 bytes for a cell.
type splitter struct {
	comma  byte
	text   []byte
	cells  []string
	buffer bufio.Reader
}

// next returns the cells of the record that data starts with, and its length with the line end.
func (s *splitter) next(data []byte, multiline bool) (cells []string, length int, err error) {
	s.text = s.text[:0]
	commas, inQuotes, anyQuotes, closed := 0, false, false, false
	for _, c := range data {
		length++
		if c == '\n' && (!inQuotes || !multiline) {
			break
		}
		if c == ' ' && closed {
			continue // encoding/csv refuses spaces after a closing quote
		}
		if c == '"' {
			inQuotes, anyQuotes = !inQuotes, true
		} else if c == s.comma && !inQuotes {
			commas++
		}
		closed = c == '"' && !inQuotes
		if length <= maxRowSize && commas < maxColumns {
			s.text = append(s.text, c)
		}
	}
	switch {
	case length > maxRowSize || commas >= maxColumns:
		return nil, length, fmt.Errorf("the row has more than %d cells or %d MiB, the limits; check the file's line ends and quotes", maxColumns, maxRowSize>>20)
	case anyQuotes:
		s.buffer.Reset(bytes.NewReader(s.text))
		reader := csv.NewReader(&s.buffer)
		reader.Comma, reader.TrimLeadingSpace = rune(s.comma), s.comma != '\t'
		s.cells, err = reader.Read()
		if fault, ok := errors.AsType[*csv.ParseError](err); ok {
			return nil, length, fmt.Errorf("%w; put quotes around the whole cell, and close them", fault.Err)
		}
	default:
		s.cells = slices.AppendSeq(s.cells[:0], strings.SplitSeq(string(s.text), string(rune(s.comma))))
	}
	end := 0
	for i := range s.cells {
		s.cells[i] = strings.TrimSpace(s.cells[i])
		if s.cells[i] != "" {
			end = i + 1
		}
	}
	return s.cells[:end], length, err
}

type header struct {
	line  int
	comma byte
	names []string // in lower case
}

func (h header) repeatedBy(cells []string) bool {
	return len(cells) == len(h.names) && strings.EqualFold(strings.TrimLeft(cells[0], "# "), h.names[0]) &&
		slices.EqualFunc(cells[1:], h.names[1:], strings.EqualFold)
}

// findHeader returns the first line that names all the required columns. One that starts
// with #, such as "#,name,role" or "# name,role", holds only if there is no other.
func findHeader(name string, data []byte, required []string) (header, error) {
	var s splitter
	var marked header
	best, lacking, line, tried := header{line: 1}, required, 0, 0
	for text := range bytes.Lines(data) {
		// Past the titles, only lines that hold the first column's name are worth parting, and only so many.
		line++
		if len(text) < len(required[0]) {
			continue
		}
		text = bytes.ToLower(text[:min(len(text), 4096)])
		if line > maxTitles+1 && !bytes.Contains(text, []byte(strings.ToLower(required[0]))) {
			continue
		}
		tried++
		if tried > 1000 {
			break
		}
		for _, s.comma = range []byte(",;\t|") {
			cells, _, _ := s.next(text, false) // a title need not be CSV
			h := header{line, s.comma, slices.Clone(cells)}
			if len(cells) > 0 {
				h.names[0] = strings.TrimLeft(cells[0], "# ")
			}
			missing := slices.DeleteFunc(slices.Clone(required), func(column string) bool {
				return slices.Contains(h.names, strings.ToLower(column))
			})
			switch {
			case len(missing) == 0 && text[0] != '#':
				return h, nil
			case len(missing) == 0 && marked.line == 0:
				marked = h
			case len(missing) > 0 && len(missing) < len(lacking):
				best, lacking = h, missing
			}
		}
	}
	if marked.line > 0 {
		return marked, nil
	}
	if near := Nearest(lacking[0], best.names); near != "" && !slices.Contains(required, near) {
		return best, Errorf(name, best.line, "the header has no column %q; is %q meant to be it?", lacking[0], near)
	}
	return best, Errorf(name, best.line, "the header has no column %q; start the file with %s", lacking[0], strings.Join(required, ","))
}
