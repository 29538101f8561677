// Package textfile reads files as people, Windows and spreadsheets save them,
// and reports their faults by file and line.
package textfile

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize bounds a file, both as stored and uncompressed.
const MaxSize = 128 << 20

// Error is a fault in a file. Line is 0 if the fault has no one line.
type Error struct {
	File string
	Line int
	Err  error
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return fmt.Sprintf("%s: %v", e.File, e.Err)
	}
	return fmt.Sprintf("%s:%d: %v", e.File, e.Line, e.Err)
}

func (e *Error) Unwrap() error { return e.Err }

// Errorf returns an *Error.
func Errorf(file string, line int, format string, args ...any) error {
	return &Error{file, line, fmt.Errorf(format, args...)}
}

// ErrNotText is for a folder, an archive or a binary file.
var ErrNotText = errors.New("this is not text")

var errTooLarge = fmt.Errorf("it holds more than %d MiB, the limit; check that this is the right file", MaxSize>>20)

// Read returns a file's text as Clean leaves it.
func Read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, Errorf(path, 0, "%w, but a folder; name a file in it", ErrNotText)
	case info.Size() > MaxSize:
		return nil, &Error{path, 0, errTooLarge}
	}
	data, err := readAll(file, int(info.Size()))
	if err != nil {
		return nil, &Error{path, 0, err}
	}
	return Clean(path, data)
}

// readAll reads up to MaxSize bytes, with room made beforehand for those that are expected.
func readAll(r io.Reader, expected int) ([]byte, error) {
	data := bytes.NewBuffer(make([]byte, 0, expected+bytes.MinRead))
	if _, err := data.ReadFrom(io.LimitReader(r, MaxSize+1)); err != nil {
		return nil, err
	} else if data.Len() > MaxSize {
		return nil, errTooLarge
	}
	return data.Bytes(), nil
}

// Clean returns data as UTF-8 with plain line ends. It undoes gzip, byte-order marks, the UTF-16 that one
// announces, and no-break spaces. Bytes that are not UTF-8 become U+FFFD. The name is for errors.
func Clean(name string, data []byte) (text []byte, err error) {
	if len(data) > MaxSize {
		return nil, &Error{name, 0, errTooLarge}
	}
	if bytes.HasPrefix(data, []byte("\x1f\x8b")) {
		data, err = gunzip(data)
		if err != nil {
			return nil, &Error{name, 0, err}
		}
	}
	if bytes.HasPrefix(data, []byte("PK\x03\x04")) || bytes.HasPrefix(data, []byte("\xd0\xcf\x11\xe0")) {
		return nil, Errorf(name, 0, "%w, but a workbook or an archive; save it as CSV or plain text", ErrNotText)
	}
	data, err = readAll(transform.NewReader(bytes.NewReader(data), unicode.BOMOverride(unicode.UTF8.NewDecoder())), len(data))
	if err != nil {
		return nil, &Error{name, 0, err}
	} else if bytes.IndexByte(data, 0) >= 0 {
		return nil, Errorf(name, 0, "%w; save it as UTF-8", ErrNotText)
	}
	for _, pair := range [][2]string{{"\ufeff", ""}, {"\u200b", ""}, {"\r\n", "\n"}, {"\r", "\n"}, {"\u00a0", " "}, {"\u202f", " "}} {
		if bytes.Contains(data, []byte(pair[0])) {
			data = bytes.ReplaceAll(data, []byte(pair[0]), []byte(pair[1]))
		}
	}
	return bytes.TrimSuffix(data, []byte("\x1a")), nil // DOS's end-of-file mark
}

// gunzip measures the text before it keeps any, so that too much of it is refused in little memory.
func gunzip(data []byte) ([]byte, error) {
	reader, err := gzip.NewReader(bytes.NewReader(data))
	var size int64
	if err == nil {
		size, err = io.Copy(io.Discard, io.LimitReader(reader, MaxSize+1))
	}
	if err != nil {
		return nil, fmt.Errorf("its compression is damaged (%w); copy the file again", err)
	}
	if size > MaxSize {
		return nil, errTooLarge
	}
	text := make([]byte, size)
	err = reader.Reset(bytes.NewReader(data))
	_, errRead := io.ReadFull(reader, text)
	return text, errors.Join(err, errRead)
}

// Nearest returns the candidate that word most likely misspells, or "" if none is close.
func Nearest(word string, candidates []string) string {
	if len(word) > 64 {
		return ""
	}
	best, least := "", len(word)/3+2
	for _, candidate := range candidates {
		if d := distance(strings.ToLower(word), strings.ToLower(candidate)); d < least && d < len(candidate) {
			best, least = candidate, d
		}
	}
	return best
}

// Suggest words the fix for an unknown word: the nearest candidate, or else the first few.
func Suggest(word string, candidates []string) string {
	switch nearest := Nearest(word, candidates); {
	case nearest != "":
		return fmt.Sprintf("did you mean %q?", nearest)
	case len(candidates) == 0:
		return "there are none"
	case len(candidates) > 20:
		return "choose one of " + strings.Join(candidates[:8], ", ") + ", ..."
	}
	return "choose one of " + strings.Join(candidates, ", ")
}

// distance counts the insertions, deletions and substitutions that turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
