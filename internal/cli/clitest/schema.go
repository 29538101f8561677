package clitest

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"ostler.example/ostler/internal/cli"
	"ostler.example/ostler/internal/testenv"
)

// CheckSchemas fails unless schemas/ has a current JSON Schema for each of a program's settings files.
func CheckSchemas(t *testing.T, root *cobra.Command) {
	type object = map[string]any
	for file, flags := range cli.SettingsByFile(root) {
		properties := object{}
		flags.VisitAll(func(flag *pflag.Flag) {
			_, usage := pflag.UnquoteUsage(flag)
			kinds, ok := map[string]any{"bool": "boolean", "int": "integer", "float64": "number"}[flag.Value.Type()]
			if _, isList := flag.Value.(pflag.SliceValue); isList {
				kinds = []string{"array", "string", "integer"}
			} else if !ok {
				kinds = "string"
			}
			properties[flag.Name] = object{"type": kinds, "description": usage}
		})
		text, err := json.MarshalIndent(object{
			"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "ostler's " + file,
			"type": []string{"object", "null"}, "additionalProperties": false, "properties": properties,
		}, "", "  ")
		if err != nil {
			t.Fatal(err)
		}
		testenv.Generated(t, "schemas/"+strings.TrimSuffix(file, ".yaml")+".schema.json", string(text)+"\n")
	}
}
