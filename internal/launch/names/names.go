// Package names turns a template such as "out/data.{rank:08}" into the paths of a job's files.
package names

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The fields that a template may hold.
const (
	Rank    = "rank"    // the file's rank, or a shared file's first
	File    = "file"    // the file's number, from 0
	Subfile = "subfile" // the same, where each node writes one file for all of its ranks
	Node    = "node"    // the name of the rank's node
	Dump    = "dump"    // the checkpoint's number
	// Wildcard is written without braces, and matches any text within one name.
	Wildcard = "*"
)

const (
	maxLength = 4096
	maxFields = 16
)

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
	parts []Part
}

// Part is literal text and the field, if any, that follows it.
type Part struct {
	Text, Field string
	// Width is the least number of digits.
	Width int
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
		parts[0].Text = dir + parts[0].Text
		text = strings.NewReplacer("{", "{{", "}", "}}", "*", "{*}").Replace(dir) + text
	}
	if !utf8.ValidString(text) {
		return Template{}, fmt.Errorf("file template %.200q: the path is not UTF-8", text)
	}
	// Paths go into messages, tables and scripts, where a control character could drive the user's terminal.
	if strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) && r != '\t' }) {
		return Template{}, fmt.Errorf("file template %.200q: the path holds a line break or another control character; write * in its place", text)
	}
	return Template{text, parts}, nil
}

func parse(text string) ([]Part, error) {
	if len(text) > maxLength {
		return nil, fmt.Errorf("it is longer than %d bytes", maxLength)
	}
	parts := []Part{{}}
	for text != "" {
		last := &parts[len(parts)-1]
		switch {
		case strings.HasPrefix(text, "{{"), strings.HasPrefix(text, "}}"):
			last.Text, text = last.Text+text[:1], text[2:]
		case strings.HasPrefix(text, "{*}"):
			last.Text, text = last.Text+"*", text[3:]
		case text[0] == '*':
			last.Field = Wildcard
			parts, text = append(parts, Part{}), strings.TrimLeft(text, "*")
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
			parts, text = append(parts, Part{}), rest
		default:
			last.Text, text = last.Text+text[:1], text[1:]
		}
	}
	if len(parts) > maxFields+1 {
		return nil, fmt.Errorf("it has more than %d fields and wildcards", maxFields)
	}
	return parts, nil
}

func (p *Part) setField(text string) error {
	field, format, padded := strings.Cut(text, ":")
	if !slices.Contains([]string{Rank, File, Subfile, Node, Dump}, field) {
		return fmt.Errorf("{%s} is unknown; use {rank}, {file}, {subfile}, {node} or {dump}", escaped(field))
	}
	p.Field = field
	if !padded {
		return nil
	}
	width, err := strconv.ParseUint(strings.TrimSuffix(format, "d"), 10, 8)
	if err != nil || width > 20 || format[0] != '0' || field == Node {
		return fmt.Errorf("{%s} has no valid width; pad a number with zeros like {rank:08}", escaped(text))
	}
	p.Width = int(width)
	return nil
}

func escaped(text string) string {
	quoted := strconv.Quote(text)
	return quoted[1 : len(quoted)-1]
}

// String returns the template with its directory, so that it means the same anywhere.
func (t Template) String() string { return t.text }

// Has reports whether the template holds any of these fields.
func (t Template) Has(fields ...string) bool {
	return slices.ContainsFunc(t.parts, func(p Part) bool { return slices.Contains(fields, p.Field) })
}

// Directories reports whether the template names directories, and so stands for whatever is created in them.
func (t Template) Directories() bool { return strings.HasSuffix(t.text, "/") }

// Root returns the deepest directory that is the same for every file.
func (t Template) Root() string {
	fixed := t.parts[0].Text
	if len(t.parts) == 1 {
		fixed = strings.TrimRight(fixed, "/")
	}
	return tidy(fixed[:strings.LastIndexByte(fixed, '/')+1])
}

// Path returns one file's absolute path, in which a wildcard stays as it is.
func (t Template) Path(values Values) string {
	var path []byte
	for _, p := range t.parts {
		path = append(path, p.Text...)
		switch p.Field {
		case Rank:
			path = fmt.Appendf(path, "%0*d", p.Width, values.Rank)
		case File, Subfile:
			path = fmt.Appendf(path, "%0*d", p.Width, values.File)
		case Dump:
			path = fmt.Appendf(path, "%0*d", p.Width, values.Dump)
		case Wildcard:
			path = append(path, Wildcard...)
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

// Parts returns the template as the kernel would spell its paths, with the symbolic links that exist followed.
// The last part has no field, and no slash at its end.
func (t Template) Parts() []Part {
	// A byte that no path holds stands for each field while the path is tidied.
	var texts []string
	for _, p := range t.parts {
		texts = append(texts, p.Text)
	}
	path := tidy(strings.Join(texts, "\x00"))
	above, _, _ := strings.Cut(path, "\x00")
	if above != path || !t.Directories() {
		above = filepath.Dir(above + "x")
	}
	for ; above != "/"; above = filepath.Dir(above) {
		if resolved, err := filepath.EvalSymlinks(above); err == nil {
			path = filepath.Join(resolved, path[len(above):])
			break
		}
	}
	// A ".." after a field takes the field with it, which leaves only a wildcard's worth of meaning to the others.
	texts = strings.Split(path, "\x00")
	parts := make([]Part, len(texts))
	for i, text := range texts {
		parts[i].Text = text
		if len(texts) == len(t.parts) {
			parts[i].Field, parts[i].Width = t.parts[i].Field, t.parts[i].Width
		} else if i < len(texts)-1 {
			parts[i].Field = Wildcard
		}
	}
	return parts
}

// Glob returns a shell pattern that matches the last element of each path.
func (t Template) Glob() string {
	var pattern strings.Builder
	for _, p := range t.parts {
		pattern.WriteString(p.Text)
		if p.Field != "" {
			pattern.WriteByte('*')
		}
	}
	return filepath.Base(pattern.String())
}
