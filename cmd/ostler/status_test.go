package main

import "testing"

func TestStatusCallsTheUnreportedUnknown(t *testing.T) {
	for unreported, want := range map[uint32]string{0: "7 up, 1 down", 2: "5 up, 2 unknown, 1 down", 7: "7 unknown, 1 down"} {
		if got := countsInWords(map[string]uint32{"up": 7, "down": 1}, "up", unreported); got != want {
			t.Errorf("with %d unreported: got %q, want %q", unreported, got, want)
		}
	}
}
