package prometheus_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"ostler.example/ostler/internal/testenv"
)

func TestPromtool(t *testing.T) {
	promtool := testenv.Tool(t, "promtool")
	for _, args := range []string{"check config prometheus.yaml", "test rules rules_test.yaml"} {
		if output, err := exec.Command(promtool, strings.Fields(args)...).CombinedOutput(); err != nil {
			t.Errorf("promtool %s: %v\n%s", args, err, output)
		}
	}
}

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestEveryAlertIsTestedAndHasARunbookLine(t *testing.T) {
	var rules struct {
		Groups []struct {
			Rules []struct {
				Alert               string
				Labels, Annotations map[string]string
			}
		}
	}
	if err := yaml.Unmarshal([]byte(read(t, "rules.yaml")), &rules); err != nil || len(rules.Groups) == 0 {
		t.Fatalf("rules.yaml has %d groups: %v", len(rules.Groups), err)
	}
	tests, manual := read(t, "rules_test.yaml"), read(t, "../../docs/runbook.md")
	for _, group := range rules.Groups {
		for _, rule := range group.Rules {
			if !strings.Contains(tests, "alertname: "+rule.Alert+"\n        exp_alerts:") {
				t.Errorf("no test makes %s fire", rule.Alert)
			}
			_, row, _ := strings.Cut(manual, fmt.Sprintf("| `%s` | %s |", rule.Alert, rule.Labels["severity"]))
			if row, _, _ = strings.Cut(row, "\n"); rule.Annotations["runbook"] == "" || !strings.Contains(row, rule.Annotations["runbook"]) {
				t.Errorf("docs/runbook.md lacks %s with its severity and its runbook line", rule.Alert)
			}
		}
	}
}
