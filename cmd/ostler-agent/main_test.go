package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"ostler.example/ostler/internal/testenv"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"ostler-agent": main}) }

func TestScripts(t *testing.T) {
	root := testenv.Root(t)
	testscript.Run(t, testscript.Params{Dir: "testdata/script", Setup: func(env *testscript.Env) error {
		env.Setenv("EXAMPLES", root+"/examples")
		return nil
	}})
}

// The agent runs as root on every node, so whatever it comes to link is a decision, made here.
// It never links etcd, the controller or the planner.
var allowedImports = []string{
	"ostler.example/ostler/agent",
	"ostler.example/ostler/cmd/ostler-agent",
	"ostler.example/ostler/internal/cli",
	"ostler.example/ostler/internal/fabric",
	"ostler.example/ostler/internal/hostlist",
	"ostler.example/ostler/internal/lustre",
	"ostler.example/ostler/internal/munge",
	"ostler.example/ostler/internal/nid",
	"ostler.example/ostler/internal/resource",
	"ostler.example/ostler/internal/route",
	"ostler.example/ostler/internal/site",
	"ostler.example/ostler/internal/textfile",
	"ostler.example/ostler/internal/transport",
	"ostler.example/ostler/internal/units",
	"ostler.example/ostler/internal/version",
	"ostler.example/ostler/proto",

	"github.com/beorn7/perks",
	"github.com/cespare/xxhash",
	"github.com/coreos/go-systemd",
	"github.com/goccy/go-yaml",
	"github.com/munnerz/goautoneg",
	"github.com/prometheus",
	"github.com/spf13",
	"go.yaml.in/yaml",
	"golang.org/x",
	"google.golang.org",
}

func TestImports(t *testing.T) {
	list := exec.Command(testenv.Tool(t, "go"), "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", ".")
	text, err := list.Output()
	if err != nil || !strings.Contains(string(text), "google.golang.org/grpc") {
		t.Fatalf("go list: %v\n%s", err, text)
	}
	for path := range strings.FieldsSeq(string(text)) {
		if !slices.ContainsFunc(allowedImports, func(allowed string) bool { return strings.HasPrefix(path+"/", allowed+"/") }) {
			t.Errorf("the agent links %s, which is not in allowedImports", path)
		}
	}
}
