package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"ostler.example/ostler/integration/internal/rig"
	"ostler.example/ostler/internal/testenv"
)

var (
	shellBlock = regexp.MustCompile("(?ms)^ *```sh\n(.*?)^ *```")
	link       = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]*))?\)`)
	heading    = regexp.MustCompile(`(?m)^#+ (.*)`)
)

func manualPages(t *testing.T) map[string]string {
	pages := map[string]string{}
	for _, pattern := range []string{"*.md", "docs/*.md"} {
		paths, _ := filepath.Glob(filepath.Join(testenv.Root(t), pattern))
		for _, path := range paths {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			pages[path] = string(text)
		}
	}
	return pages
}

// TestDocsCommandsRun runs each page's sh blocks in turn, from the top of the checkout.
// Commands that need a real machine are in console blocks, whose words cmd/ostler's tests check.
func TestDocsCommandsRun(t *testing.T) {
	for path, text := range manualPages(t) {
		var script strings.Builder
		for _, block := range shellBlock.FindAllStringSubmatch(text, -1) {
			script.WriteString(block[1])
		}
		if script.Len() == 0 {
			continue
		}
		t.Run(filepath.Base(path), func(t *testing.T) {
			if strings.Contains(script.String(), "../shared") {
				testenv.Shared(t)
			}
			binary(t, "ostler-agent")
			command := exec.CommandContext(t.Context(), "bash", "-eux", "-c", script.String())
			command.Dir = testenv.Root(t)
			command.Env = append(rig.Environment(), "TMPDIR="+t.TempDir(), "PATH="+filepath.Dir(binary(t, "ostler"))+":"+os.Getenv("PATH"))
			if out, err := command.CombinedOutput(); err != nil {
				t.Errorf("%v:\n%s", err, out[max(0, len(out)-3000):])
			}
		})
	}
}

func TestDocsLinksLeadSomewhere(t *testing.T) {
	pages := manualPages(t)
	punctuation := regexp.MustCompile(`[^\w -]`)
	for path, text := range pages {
		for _, match := range link.FindAllStringSubmatch(text, -1) {
			target := path
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(path), match[1])
			}
			_, err := os.Stat(target)
			found := err == nil && match[2] == ""
			for _, title := range heading.FindAllStringSubmatch(pages[target], -1) {
				found = found || strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-") == match[2]
			}
			if !found {
				t.Errorf("%s: %s leads nowhere", filepath.Base(path), match[0])
			}
		}
	}
}
