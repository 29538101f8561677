package demo

import (
	"fmt"
	"log/slog"
	"regexp"
	"strings"
	"testing"
	"time"

	"ostler.example/ostler/internal/testenv"
)

// story runs the demo, and checks that what it prints matches each pattern.
func story(t *testing.T, config Config, patterns ...string) string {
	t.Helper()
	var out strings.Builder
	config.Listen, config.Out, config.Log = "127.0.0.1:0", &out, slog.New(slog.DiscardHandler)
	if err := Run(t.Context(), config); err != nil {
		t.Fatalf("%v, after:\n%s", err, &out)
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(out.String()) {
			t.Errorf("the story lacks %q:\n%s", pattern, &out)
		}
	}
	t.Log(&out)
	return out.String()
}

func TestASiteWithRouters(t *testing.T) {
	story(t, Config{Site: "preset:blue-waters"}, `Guesses: where the routers stand`, `Bandwidths are modelled`,
		`checkpoint +writes on 512 nodes +[\d.]+ GB/s +[\d.]+ GB/s +\d\.\d+ to \d\.\d+ times`, `Router nid\d+, which job checkpoint uses, loses power`, `is pushed new advice`)
}

func TestASiteWithoutRouters(t *testing.T) {
	t.Parallel()
	story(t, Config{Site: "preset:lumi"}, `no router to spare, so OST \d+`, `is pushed new advice`,
		`agent has marked it degraded: its disks take [\d.]+ times as long`, `: [2-9]\.\d times faster \(modelled\)`)
}

func TestJobsKeepComing(t *testing.T) {
	t.Parallel()
	began, length := time.Now(), 12*time.Second
	told := story(t, Config{Site: testenv.Root(t) + "/examples/small/site.yaml", For: length, HTTP: "127.0.0.1:0"}, `Its page is at http://127`, `is pushed new advice`)
	if time.Since(began) < length {
		t.Errorf("the demo ended after %v, want %v", time.Since(began), length)
	}
	// The opening story has three jobs of its own.
	var jobs int
	_, summary, _ := strings.Cut(told, "In all, ")
	if _, err := fmt.Sscan(summary, &jobs); err != nil || jobs < 3+2 {
		t.Errorf("%d jobs got advice (%v), want at least two after the opening story's three", jobs, err)
	}
}

func TestTitan(t *testing.T) {
	story(t, Config{Site: testenv.Shared(t, "sites/titan/site.yaml")}, `19,200 nodes \(torus\), 432 routers, 2,016 OSTs`, `is pushed new advice`)
}

func TestAControllerThatCannotStartIsAFailure(t *testing.T) {
	err := Run(t.Context(), Config{Site: "preset:fat-tree", Listen: "nowhere", Out: &strings.Builder{}, Log: slog.New(slog.DiscardHandler)})
	if err == nil || !strings.Contains(err.Error(), `--listen "nowhere"`) {
		t.Errorf("got %v, want an error that names the flag", err)
	}
}
