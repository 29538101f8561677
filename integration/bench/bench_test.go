package main

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"ostler.example/ostler/internal/testenv"
)

// TestMain lets the test program stand in for bench where that starts itself as a child process.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && commands[os.Args[1]] != nil {
		main()
	}
	os.Exit(m.Run())
}

func wantRows(t *testing.T, command string, args []string, rows ...string) {
	t.Helper()
	var out strings.Builder
	if err := commands[command](t.Context(), args, &out); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	for _, row := range rows {
		if !regexp.MustCompile(row).MatchString(out.String()) {
			t.Errorf("no row matches %q in:\n%s", row, &out)
		}
	}
}

// This asserts no speed, only that every real agent whose node uses a dead router takes it off that.
func TestFailoverOnASmallMachine(t *testing.T) {
	wantRows(t, "failover", strings.Fields("-agents 120 -deaths 1 -target 0 -timeout 8m"),
		`link down +clients +\d+ `, `link down +servers +6 `, `silence +clients +\d+ `, `silence +servers +6 `)
}

// The figures of a tiny run mean nothing, so this checks only that the controller takes the generated agents
// for real ones, and that each figure is measured.
func TestScaleOnASmallMachine(t *testing.T) {
	args := strings.Fields("-jobs 3 -launches 5 -deaths 1 -window 1s -check=false -timeout 8m -site")
	wantRows(t, "scale", append(args, testenv.Root(t)+"/examples/small/site.yaml"),
		`steady: reports +[1-9]`, `routers that are not up +0\.000`, `99th percentile`, `every agent has been told`, `every agent is back`)
}
