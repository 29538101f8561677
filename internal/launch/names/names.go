// Package names turns a template such as "out/data.{rank:08}" into the paths of a job's files.
package names

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// The fields that a template may hold.
const (
	Rank    = "rank"    // the file's rank, or a shared file's first
	File    = "file"    // the file's number, from 0
	Subfile = "subfile" // the same, where each node writes one file for all of its ranks
	Node    = "node"    // the name of the rank's node
	Dump    = "dump"    // the checkpoint's number
)

const maxLength = 4096

// ErrUnknown says that no template was given.
var ErrUnknown = errors.New("the files' names are not known; give a template, such as --files 'out/data.{rank:08}'")

// Values fills a template's fields.
type Values struct {
	Rank, File, Dump int
	Node             string
}

// Template is a parsed name template. One that ends in a slash names directories.
type Template struct {
	text  string
	parts []part
}

// part is literal text and the field, if any, that follows it.
type part struct {
	text, field string
	width       int
}

// Parse reads a template. A relative one is taken from the absolute directory dir.
func Parse(text, dir string) (Template, error) {
	if text == "" {
		return Template{}, ErrUnknown
	}
	parts, err := parse(text)
	if err != nil {
		return Template{}, fmt.Errorf("file template %.200q: %w", text, err)
	}
	if !filepath.IsAbs(text) {
		dir = strings.TrimSuffix(dir, "/") + "/"
		parts[0].text = dir + parts[0].text
		text = strings.NewReplacer("{", "{{", "}", "}}").Replace(dir) + text
	}
	if !utf8.ValidString(text) {
		return Template{}, fmt.Errorf("file template %.200q: the path is not UTF-8", text)
	}
	return Template{text, parts}, nil
}

func parse(text string) ([]part, error) {
	switch {
	case len(text) > maxLength:
		return nil, fmt.Errorf("it is longer than %d bytes", maxLength)
	case strings.ContainsAny(text, "\x00\n\r"):
		return nil, errors.New("it holds a line break or a zero byte")
	}
	parts := []part{{}}
	for text != "" {
		last := &parts[len(parts)-1]
		switch {
		case strings.HasPrefix(text, "{{"), strings.HasPrefix(text, "}}"):
			last.text, text = last.text+text[:1], text[2:]
		case text[0] == '}':
			return nil, errors.New("a } has no { before it; write }} for the character itself")
		case text[0] == '{':
			field, rest, closed := strings.Cut(text[1:], "}")
			if !closed {
				return nil, errors.New("a { is never closed; add the }, or write {{ for the character itself")
			}
			if err := last.setField(field); err != nil {
				return nil, err
			}
			parts, text = append(parts, part{}), rest
		default:
			last.text, text = last.text+text[:1], text[1:]
		}
	}
	return parts, nil
}

func (p *part) setField(text string) error {
	field, format, padded := strings.Cut(text, ":")
	if !slices.Contains([]string{Rank, File, Subfile, Node, Dump}, field) {
		return fmt.Errorf("{%s} is unknown; use {rank}, {file}, {subfile}, {node} or {dump}", field)
	}
	p.field = field
	if !padded {
		return nil
	}
	width, err := strconv.ParseUint(strings.TrimSuffix(format, "d"), 10, 8)
	if err != nil || width > 20 || format[0] != '0' || field == Node {
		return fmt.Errorf("{%s} has no valid width; pad a number with zeros like {rank:08}", text)
	}
	p.width = int(width)
	return nil
}

// String returns the template with its directory, so that it means the same anywhere.
func (t Template) String() string { return t.text }

// Has reports whether the template holds any of these fields.
func (t Template) Has(fields ...string) bool {
	return slices.ContainsFunc(t.parts, func(p part) bool { return slices.Contains(fields, p.field) })
}

// Directories reports whether the template names directories, whose defaults are to be set.
func (t Template) Directories() bool { return strings.HasSuffix(t.text, "/") }

// Root returns the deepest directory that is the same for every file.
func (t Template) Root() string {
	fixed := t.parts[0].text
	if len(t.parts) == 1 {
		fixed = strings.TrimRight(fixed, "/")
	}
	return tidy(fixed[:strings.LastIndexByte(fixed, '/')+1])
}

// Path returns one file's absolute path.
func (t Template) Path(values Values) string {
	var path []byte
	for _, p := range t.parts {
		path = append(path, p.text...)
		switch p.field {
		case Rank:
			path = fmt.Appendf(path, "%0*d", p.width, values.Rank)
		case File, Subfile:
			path = fmt.Appendf(path, "%0*d", p.width, values.File)
		case Dump:
			path = fmt.Appendf(path, "%0*d", p.width, values.Dump)
		case Node:
			// A node's name comes from the controller, and must not lead to another directory.
			path = append(path, strings.ReplaceAll(strings.ReplaceAll(values.Node, "/", "_"), "..", "__")...)
		}
	}
	return tidy(string(path))
}

// tidy is filepath.Clean, but for "..", which after a symbolic link only the kernel can follow.
func tidy(path string) string {
	at := strings.LastIndex(path+"/", "/../")
	if at < 0 {
		return filepath.Clean(path)
	}
	if above, err := filepath.EvalSymlinks(path[:at+3]); err == nil {
		path = above + path[at+3:]
	}
	return filepath.Clean(path)
}

// Glob returns a shell pattern that matches the last element of each path.
func (t Template) Glob() string {
	var pattern strings.Builder
	for _, p := range t.parts {
		if pattern.WriteString(p.text); p.field != "" {
			pattern.WriteByte('*')
		}
	}
	return filepath.Base(pattern.String())
}
