package sitefile_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"go.yaml.in/yaml/v3"

	"ostler.example/ostler/internal/site/preset"
	"ostler.example/ostler/internal/testenv"
)

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// validate checks a file against the published schema for its kind: site, state or job.
func validate(t *testing.T, kind string, text []byte) error {
	t.Helper()
	var schema jsonschema.Schema
	if err := json.Unmarshal(readFile(t, "../../../schemas/"+kind+".schema.json"), &schema); err != nil {
		t.Fatal(err)
	}
	resolved, err := schema.Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	var document any
	if err := yaml.Unmarshal(text, &document); err != nil {
		t.Fatal(err)
	}
	return resolved.Validate(document)
}

func validateFolders(t *testing.T, pattern string) {
	for _, kind := range []string{"site", "state", "job"} {
		paths, _ := filepath.Glob(filepath.Join(pattern, kind+".yaml"))
		if len(paths) == 0 {
			t.Errorf("%s has no %s.yaml", pattern, kind)
		}
		for _, path := range paths {
			if err := validate(t, kind, readFile(t, path)); err != nil {
				t.Errorf("%s: %.500v", path, err)
			}
		}
	}
}

func TestSchemasAcceptTheSharedFiles(t *testing.T) { validateFolders(t, testenv.Shared(t, "*", "*")) }

func TestSchemasTellGoodFilesFromBad(t *testing.T) {
	validateFolders(t, "../../../examples/*")
	tree, _ := preset.Files("fat-tree")
	for _, text := range []string{full["site.yaml"], string(tree["site.yaml"])} {
		if err := validate(t, "site", []byte(text)); err != nil {
			t.Errorf("%.500v", err)
		}
	}
	for _, tt := range [][2]string{
		{"site", strings.Replace(full["site.yaml"], "100Gb/s", "100Gb", 1)},
		{"site", full["site.yaml"] + "router: []"},
		{"state", "routers: [{name: r1, state: asleep}]"},
		{"job", "bytes_per_rank: 2"},
	} {
		if validate(t, tt[0], []byte(tt[1])) == nil {
			t.Errorf("the %s schema accepts\n%s", tt[0], tt[1])
		}
	}
}
