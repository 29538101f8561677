package textfile

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// EncodeYAML writes a struct that is tagged for DecodeYAML, leaving out optional fields that are zero.
// A list of structs takes a line for each. A value with a String method is written as that text.
func EncodeYAML(value any) []byte {
	var out strings.Builder
	block(&out, reflect.Indirect(reflect.ValueOf(value)), "", "")
	return []byte(out.String())
}

// Quote writes text as a YAML value that reads back as that text, also between brackets.
func Quote(text string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_./+-@"
	_, err := strconv.ParseFloat(text, 64)
	if text == "" || err == nil || strings.Trim(text, plain) != "" || strings.ContainsAny(text[:1], "-@.") ||
		slices.Contains([]string{"null", "true", "false", "yes", "no", "on", "off"}, strings.ToLower(text)) {
		return strconv.Quote(text)
	}
	return text
}

type entry struct {
	key   string
	value reflect.Value
}

func entriesOf(v reflect.Value) (entries []entry) {
	if v.Kind() == reflect.Map {
		for key, value := range v.Seq2() {
			entries = append(entries, entry{Quote(key.String()), value})
		}
		slices.SortFunc(entries, func(a, b entry) int { return strings.Compare(a.key, b.key) })
		return entries
	}
	for i := range v.NumField() {
		key, option, _ := strings.Cut(v.Type().Field(i).Tag.Get("yaml"), ",")
		if key != "" && key != "-" && (option == "required" || !v.Field(i).IsZero()) {
			entries = append(entries, entry{key, reflect.Indirect(v.Field(i))})
		}
	}
	return entries
}

func isMapping(v reflect.Value) bool {
	_, isText := v.Interface().(fmt.Stringer)
	return !isText && (v.Kind() == reflect.Struct || v.Kind() == reflect.Map)
}

func isTable(e entry) bool {
	return e.value.Kind() == reflect.Slice && e.value.Len() > 0 && isMapping(e.value.Index(0))
}

// block writes a mapping with a line for each key; the first line starts with lead, the others with indent.
func block(out *strings.Builder, v reflect.Value, lead, indent string) {
	for _, e := range entriesOf(v) {
		out.WriteString(lead + e.key + ":")
		lead = indent
		switch {
		case isTable(e):
			out.WriteString("\n")
			for _, item := range e.value.Seq2() {
				if slices.ContainsFunc(entriesOf(item), isTable) {
					block(out, item, indent+"  - ", indent+"    ")
				} else {
					out.WriteString(indent + "  - " + flow(item) + "\n")
				}
			}
		case isMapping(e.value) && len(entriesOf(e.value)) > 0:
			out.WriteString("\n")
			block(out, e.value, indent+"  ", indent+"  ")
		default:
			out.WriteString(" " + flow(e.value) + "\n")
		}
	}
}

func flow(v reflect.Value) string {
	var parts []string
	switch text, isText := v.Interface().(fmt.Stringer); {
	case isText && strings.Trim(text.String(), "0123456789") == "" && text.String() != "":
		return text.String()
	case isText:
		return Quote(text.String())
	case v.Kind() == reflect.String:
		return Quote(v.String())
	case v.Kind() == reflect.Slice:
		for _, item := range v.Seq2() {
			parts = append(parts, flow(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case isMapping(v):
		for _, e := range entriesOf(v) {
			parts = append(parts, e.key+": "+flow(e.value))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	}
	return fmt.Sprint(v.Interface())
}
