package sitefile

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"ostler.example/ostler/internal/testenv"
	"ostler.example/ostler/internal/textfile"
)

type object = map[string]any

func schemaOf(t reflect.Type) object {
	switch t {
	case reflect.TypeFor[textfile.Rate]():
		return object{"type": "string", "pattern": `^\s*[0-9.]+\s*[A-Za-z]+\s*(/\s*(s|S|sec)|ps)\s*$`}
	case reflect.TypeFor[textfile.Size]():
		return object{"type": "string", "pattern": `^\s*[0-9.]+\s*[A-Za-z]*[Bb]\s*$`}
	case reflect.TypeFor[span]():
		return object{"type": []string{"integer", "string"}, "minimum": 0, "maximum": MaxOSTIndex, "pattern": `^[0-9]+(-[0-9]+(/[0-9]+)?)?$`}
	case reflect.TypeFor[streams]():
		return object{"type": []string{"number", "string"}, "minimum": 0, "pattern": `^[0-9.]+\+?$`}
	case reflect.TypeFor[share]():
		return object{"type": []string{"number", "string"}, "minimum": 0, "exclusiveMaximum": 1, "pattern": `^[0-9.]+ ?%?$`}
	}
	switch t.Kind() {
	case reflect.Pointer:
		return schemaOf(t.Elem())
	case reflect.Bool:
		return object{"type": "boolean"}
	case reflect.Int:
		return object{"type": "integer"}
	case reflect.String: // YAML takes a coordinate, or a release such as 2.15, for a number
		return object{"type": []string{"string", "number"}}
	case reflect.Map:
		return object{"type": "object", "additionalProperties": schemaOf(t.Elem())}
	case reflect.Slice:
		list := object{"type": "array", "items": schemaOf(t.Elem())}
		if len(fieldsOf(t.Elem())) > 0 {
			return list
		}
		return object{"anyOf": []object{list, schemaOf(t.Elem())}}
	}
	properties, required := object{}, []string{}
	for _, field := range fieldsOf(t) {
		property := schemaOf(field.Type)
		if properties[field.Key], property["description"] = property, field.Tag.Get("doc"); field.Required {
			required = append(required, field.Key)
		}
		if choices := field.Tag.Get("enum"); choices != "" {
			property["type"], property["enum"] = "string", strings.Split(choices, ",")
		}
	}
	return object{"type": "object", "additionalProperties": false, "properties": properties, "required": required}
}

func fieldsOf(t reflect.Type) []textfile.Field {
	if t.Kind() != reflect.Struct {
		return nil
	}
	return textfile.Fields(t)
}

func TestSchemasMatchTheReader(t *testing.T) {
	for name, document := range map[string]any{"site": siteDocument{}, "state": stateDocument{}} {
		schema := schemaOf(reflect.TypeOf(document))
		schema["$schema"], schema["title"] = "https://json-schema.org/draft/2020-12/schema", "ostler "+name+" file"
		want, err := json.MarshalIndent(schema, "", "  ")
		if err != nil {
			t.Fatal(err)
		}
		testenv.Generated(t, "schemas/"+name+".schema.json", string(want)+"\n")
	}
}
