package job

import (
	"encoding/json"
	"maps"
	"os"
	"reflect"
	"slices"
	"testing"

	"ostler.example/ostler/internal/textfile"
)

func TestSchemaHasTheFilesKeys(t *testing.T) {
	data, err := os.ReadFile("../../schemas/job.schema.json")
	if err != nil {
		t.Fatal(err)
	}
	var schema struct{ Properties map[string]any }
	if err := json.Unmarshal(data, &schema); err != nil {
		t.Fatal(err)
	}
	var want []string
	for _, field := range textfile.Fields(reflect.TypeFor[file]()) {
		want = append(want, field.Key)
	}
	slices.Sort(want)
	if got := slices.Sorted(maps.Keys(schema.Properties)); !slices.Equal(got, want) {
		t.Errorf("schemas/job.schema.json has the keys %v, want %v", got, want)
	}
}
