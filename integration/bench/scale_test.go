package main

import (
	"strings"
	"testing"
)

// The figures of a tiny run on a shared machine mean nothing, so this checks only that each is measured.
func TestScaleOnASmallMachine(t *testing.T) {
	var out strings.Builder
	args := strings.Fields("-agents 150 -jobs 3 -launches 5 -deaths 1 -window 1s -check=false -timeout 8m")
	if err := runScale(t.Context(), args, &out); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	for _, figure := range []string{"steady: reports", "agent, peak memory", "99th percentile", "dead router: left", "every agent back", "wrongly declared down"} {
		if !strings.Contains(out.String(), figure) {
			t.Errorf("there is no figure for %q in:\n%s", figure, &out)
		}
	}
}
