package leader_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
)

// TestOutageScenarios runs each file of testdata. Its README gives the commands.
func TestOutageScenarios(t *testing.T) {
	paths, err := filepath.Glob("testdata/outages/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no scenarios: %v", err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			synctest.Test(t, func(t *testing.T) {
				var w *world
				for number, line := range strings.Split(string(text), "\n") {
					line, _, _ = strings.Cut(line, "#")
					if line = strings.TrimSpace(line); line == "" {
						continue
					}
					if version, ok := strings.CutPrefix(line, "lustre "); ok && w == nil {
						w = newWorld(t, version)
					} else if w == nil {
						t.Fatalf("%s:%d: the first command must be \"lustre VERSION\"", path, number+1)
					} else if err := w.do(line); err != nil {
						t.Fatalf("%s:%d: %s: %v", path, number+1, line, err)
					}
				}
			})
		})
	}
}
