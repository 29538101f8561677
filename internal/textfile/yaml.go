package textfile

import (
	"bytes"
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Limits on one YAML file. The parser keeps about 200 bytes for each value.
const (
	MaxYAMLSize   = 32 << 20
	maxYAMLValues = 5_000_000 // keys and values as written, and also values with aliases expanded
)

// Pos is where a mapping stands in its file. DecodeYAML fills in a struct's exported field of this type.
type Pos struct {
	file string
	node *yaml.Node
}

// Line returns the line of a key, or that of the mapping if it lacks the key.
func (p Pos) Line(key string) int {
	if p.node == nil {
		return 0
	}
	for i := 0; i < len(p.node.Content); i += 2 {
		if p.node.Content[i].Value == key {
			return p.node.Content[i].Line
		}
	}
	return p.node.Line
}

// Errorf returns an error at a key's line. For a value that came from no file, it is a plain error.
func (p Pos) Errorf(key, format string, args ...any) error {
	if p.node == nil {
		return fmt.Errorf(format, args...)
	}
	return Errorf(p.file, p.Line(key), format, args...)
}

// DecodeYAML fills in the value that target points to from a file's one document.
//
// Struct fields are tagged `yaml:"key"` or `yaml:"key,required"`; unknown and repeated keys are errors.
// A key without a value counts as absent, and a lone value as a list of one. Besides strings, numbers,
// booleans, pointers, slices and maps, a field may be an encoding.TextUnmarshaler or a yaml.Node.
func DecodeYAML(name string, data []byte, target any) error {
	root, err := ParseYAML(name, data)
	if err != nil {
		return err
	}
	d := decoder{file: name, fields: map[reflect.Type][]Field{}}
	return d.value("the file", root, reflect.ValueOf(target).Elem())
}

// ParseYAML returns the top node of a file's one document.
func ParseYAML(name string, data []byte) (*yaml.Node, error) {
	data, err := Clean(name, data)
	if err != nil {
		return nil, err
	}
	if len(data) > MaxYAMLSize || max(countValues(data), bytes.Count(data, []byte("\n"))) > maxYAMLValues {
		return nil, Errorf(name, 0, "it holds more than %d MiB, or %d lines or keys and values, the limits for YAML; check that this is the right file", MaxYAMLSize>>20, maxYAMLValues)
	}
	var root *yaml.Node
	for parser := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		switch err := parser.Decode(&document); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, Errorf(name, 0, "the file is empty")
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxError(name, data, err)
		case len(document.Content) == 0 || isNull(document.Content[0]):
		case root != nil:
			return nil, Errorf(name, document.Line, "a second document starts here; remove it or the ---")
		default:
			root = document.Content[0]
		}
	}
}

// countValues estimates what the parser would build, from the marks that each key and value needs.
// The parser cannot be stopped midway, and takes a hundred times a file's size where the file is all marks.
func countValues(data []byte) (count int) {
	// After a comma or a bracket comes a value, or else a key, which its colon counts.
	entry := false
	for i, c := range data {
		spaced := i+1 == len(data) || data[i+1] <= ' ' || data[i+1] >= 0x80
		switch {
		case c == ',' || c == '[' || c == '{':
			count, entry = count+1, true
		case c == ':' && (spaced || i > 0 && strings.IndexByte(`"']}`, data[i-1]) >= 0):
			count += 2
			if entry {
				count, entry = count-1, false
			}
		case c == '?' && spaced:
			count += 2
		case c == '-' && spaced:
			count++
		case c == ']' || c == '}':
			entry = false
		}
	}
	return count
}

func syntaxError(name string, data []byte, err error) error {
	message, line := strings.TrimPrefix(err.Error(), "yaml: "), 1
	if match := regexp.MustCompile(`^line (\d+): (.*)`).FindStringSubmatch(message); match != nil {
		line, _ = strconv.Atoi(match[1])
		message = match[2]
	}
	if strings.HasPrefix(message, "did not find expected") {
		line = cmp.Or(faultyLine(data, err), line)
	}
	hint := "check the indentation, colons and quotes from here on"
	if tab := regexp.MustCompile(`(?m)^ *\t`).FindIndex(data); tab != nil {
		line, hint = bytes.Count(data[:tab[0]], []byte("\n"))+1, "indent with spaces, not tabs"
	} else if strings.Contains(message, "expected ','") {
		hint = `close the bracket, and put quotes around a host list, as in "nid[1-4]"`
	}
	return Errorf(name, line, "this is not valid YAML (%s); %s", message, hint)
}

// faultyLine finds the fewest lines that have the same fault as the whole file, or returns 0 for a large file.
// The parser's own number is that of the line before the enclosing mapping or list, which can be far above.
func faultyLine(data []byte, fault error) int {
	if len(data) > 1<<20 {
		return 0
	}
	lines := slices.Collect(bytes.Lines(data))
	return sort.Search(len(lines), func(count int) bool {
		for parser := yaml.NewDecoder(bytes.NewReader(bytes.Join(lines[:count], nil))); ; {
			if err := parser.Decode(&yaml.Node{}); err != nil {
				return err.Error() == fault.Error()
			}
		}
	})
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }

// Field is a struct field that a YAML key stands for.
type Field struct {
	reflect.StructField
	Key      string
	Required bool
}

// Fields lists the tagged fields of a struct.
func Fields(t reflect.Type) (fields []Field) {
	for field := range t.Fields() {
		if key, option, _ := strings.Cut(field.Tag.Get("yaml"), ","); key != "" && key != "-" {
			fields = append(fields, Field{field, key, option == "required"})
		}
	}
	return fields
}

type decoder struct {
	file          string
	fields        map[reflect.Type][]Field
	values, depth int
}

// enter counts a step into a node, since aliases can make a short file endless.
func (d *decoder) enter(node *yaml.Node) (*yaml.Node, error) {
	d.values, d.depth = d.values+1, d.depth+1
	if d.values > maxYAMLValues || d.depth > 64 {
		return nil, Errorf(d.file, node.Line, "with its aliases written out, the file passes %d values or 64 levels", maxYAMLValues)
	}
	if node.Kind == yaml.AliasNode {
		return node.Alias, nil
	}
	return node, nil
}

func (d *decoder) value(key string, node *yaml.Node, v reflect.Value) error {
	node, err := d.enter(node)
	if err != nil {
		return err
	}
	defer func() { d.depth-- }()
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	if raw, ok := v.Addr().Interface().(*yaml.Node); ok {
		*raw = *node
		return nil
	}
	_, isText := v.Addr().Interface().(encoding.TextUnmarshaler)
	switch {
	case !isText && v.Kind() == reflect.Slice:
		return d.list(key, node, v)
	case !isText && (v.Kind() == reflect.Struct || v.Kind() == reflect.Map):
		return d.mapping(key, node, v)
	case node.Kind != yaml.ScalarNode:
		return Errorf(d.file, node.Line, "%s takes one value, not a list or a mapping; if the brackets are part of it, put it in quotes", key)
	}
	if err := scalar(strings.TrimSpace(node.Value), v); err != nil {
		return Errorf(d.file, node.Line, "%s: %w", key, err)
	}
	return nil
}

func (d *decoder) list(key string, node *yaml.Node, v reflect.Value) error {
	items := node.Content
	if node.Kind != yaml.SequenceNode {
		items = []*yaml.Node{node}
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, item := range items {
		if err := d.value(key, item, v.Index(i)); err != nil {
			return err
		}
	}
	return nil
}

// entries returns a mapping's keys and values in turn, followed by those that << merges into it.
func (d *decoder) entries(key string, node *yaml.Node) ([]*yaml.Node, error) {
	node, err := d.enter(node)
	if err != nil {
		return nil, err
	}
	defer func() { d.depth-- }()
	if node.Kind != yaml.MappingNode {
		return nil, Errorf(d.file, node.Line, `%s must hold "key: value" pairs, with a space after each colon`, key)
	}
	entries, sources, seen := make([]*yaml.Node, 0, len(node.Content)), []*yaml.Node(nil), map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		if line, repeated := seen[pair[0].Value]; repeated {
			return nil, Errorf(d.file, pair[0].Line, "%.40q is already given on line %d; remove one", pair[0].Value, line)
		}
		seen[pair[0].Value] = pair[0].Line
		switch {
		case pair[0].Tag != "!!merge":
			entries = append(entries, pair...)
		case pair[1].Kind == yaml.SequenceNode:
			sources = pair[1].Content
		default:
			sources = pair[1:]
		}
	}
	// The mapping's own keys hold over merged ones, and those of an earlier source over a later one's.
	for _, source := range sources {
		merged, err := d.entries("what << names", source)
		if err != nil {
			return nil, err
		}
		for pair := range slices.Chunk(merged, 2) {
			if seen[pair[0].Value] == 0 {
				seen[pair[0].Value], entries = pair[0].Line, append(entries, pair...)
			} else {
				d.values++
			}
		}
	}
	return entries, nil
}

func (d *decoder) mapping(key string, node *yaml.Node, v reflect.Value) error {
	entries, err := d.entries(key, node)
	if err != nil {
		return err
	}
	if v.Kind() == reflect.Struct {
		return d.structure(key, node, entries, v)
	}
	v.Set(reflect.MakeMap(v.Type()))
	for pair := range slices.Chunk(entries, 2) {
		item := reflect.New(v.Type().Elem()).Elem()
		if err := d.value(pair[0].Value, pair[1], item); err != nil {
			return err
		}
		v.SetMapIndex(reflect.ValueOf(pair[0].Value).Convert(v.Type().Key()), item)
	}
	return nil
}

func (d *decoder) structure(key string, node *yaml.Node, entries []*yaml.Node, v reflect.Value) error {
	fields, known := d.fields[v.Type()]
	if !known {
		fields = Fields(v.Type())
		d.fields[v.Type()] = fields
	}
	for i := range v.NumField() {
		if field := v.Field(i); field.Type() == reflect.TypeFor[Pos]() {
			*field.Addr().Interface().(*Pos) = Pos{d.file, node}
		}
	}
	given := make([]bool, len(fields))
	for pair := range slices.Chunk(entries, 2) {
		i := slices.IndexFunc(fields, func(f Field) bool { return f.Key == pair[0].Value })
		if i < 0 {
			var keys []string
			for _, field := range fields {
				keys = append(keys, field.Key)
			}
			return Errorf(d.file, pair[0].Line, "%s has the unknown key %.40q; %s", key, pair[0].Value, Suggest(pair[0].Value, keys))
		}
		given[i] = !isNull(pair[1])
		if given[i] {
			if err := d.value(fields[i].Key, pair[1], v.Field(fields[i].Index[0])); err != nil {
				return err
			}
		}
	}
	for i, field := range fields {
		if field.Required && !given[i] {
			return Errorf(d.file, node.Line, "%s lacks %q; add it", key, field.Key)
		}
	}
	return nil
}

func scalar(text string, v reflect.Value) error {
	if inner, ok := strings.CutPrefix(text, "“"); ok { // a word processor's quotes
		text = strings.TrimSuffix(inner, "”")
	}
	if reader, ok := v.Addr().Interface().(encoding.TextUnmarshaler); ok {
		return reader.UnmarshalText([]byte(text))
	}
	switch {
	case v.Kind() == reflect.String:
		v.SetString(text)
	case v.Kind() == reflect.Bool:
		i := slices.Index([]string{"false", "true", "no", "yes", "off", "on"}, strings.ToLower(text))
		if i < 0 {
			return fmt.Errorf("%.40q is neither true nor false", text)
		}
		v.SetBool(i%2 == 1)
	case v.CanInt():
		n, err := Int(text)
		if err != nil {
			return err
		}
		v.SetInt(int64(n))
	case v.CanFloat():
		n, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(n) || math.IsInf(n, 0) {
			return fmt.Errorf("%.40q is no number; write it like 0.25", text)
		}
		v.SetFloat(n)
	default:
		return fmt.Errorf("a %s cannot be read from YAML", v.Type())
	}
	return nil
}

// Int reads a decimal whole number, also as a spreadsheet writes it: "12.0" or "1.2E+01".
// It refuses "12.000", whose point may mark thousands.
func Int(text string) (int, error) {
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil && (strings.HasSuffix(text, ".0") || strings.HasSuffix(text, ".00") || strings.Contains(text, "E+")) {
		if value, errFloat := strconv.ParseFloat(text, 64); errFloat == nil {
			n, err = strconv.ParseInt(strconv.FormatFloat(value, 'f', -1, 64), 10, 32)
		}
	}
	if errors.Is(err, strconv.ErrRange) {
		return 0, fmt.Errorf("%.40s is too large; the limit is %d", text, math.MaxInt32)
	} else if err != nil {
		return 0, fmt.Errorf("%.40q is no whole number; write digits only", text)
	}
	return int(n), nil
}
