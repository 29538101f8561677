package main

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// TestMain lets the test program stand in for bench where that starts itself as a child process.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && commands[os.Args[1]].run != nil {
		main()
	}
	os.Exit(m.Run())
}

// This asserts no speed, only that every affected node leaves a dead router, in real processes.
func TestFailoverOnASmallMachine(t *testing.T) {
	var out strings.Builder
	if err := runFailover(t.Context(), strings.Fields("-agents 120 -processes 2 -deaths 1 -target 0 -timeout 8m"), &out); err != nil {
		t.Fatal(err)
	}
	for _, row := range []string{`link down +clients +\d+ `, `link down +servers +6 `, `silence +clients +\d+ `, `silence +servers +6 `} {
		if !regexp.MustCompile(row).MatchString(out.String()) {
			t.Errorf("no row matches %q in:\n%s", row, &out)
		}
	}
}
