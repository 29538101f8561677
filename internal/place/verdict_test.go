package place

import (
	"fmt"
	"strings"
	"testing"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
)

// crowded has one other stream take 90% of each of the first so many of 32 OSTs.
func crowded(t *testing.T, busy int) *site.State {
	state := flat(t, 32)
	for id := range site.OSTID(busy) {
		state.AddOSTLoad(id, 7.2e9)
	}
	return state
}

func TestAPlanThatMayLoseIsListedAndNotFollowed(t *testing.T) {
	spec := flatJob(64, job.FilePerProcess)
	spec.StripeCount = 1
	advice := advise(t, crowded(t, 24), spec)
	if g := advice.Gain; !advice.Abstain || g.Low > 0.5 || g.High < 2.5 || len(advice.Files) != 256 || !strings.Contains(advice.Reason, g.String()) {
		t.Errorf("abstain = %t with %d files: %s", advice.Abstain, len(advice.Files), advice.Reason)
	}
}

func TestASafeGainIsTaken(t *testing.T) {
	spec := flatJob(2, job.FilePerProcess)
	spec.StripeCount = 1
	// On a busy OST a file gets a tenth or a half. The plan has idle ones, and fills the two ports.
	if advice := advise(t, crowded(t, 24), spec); advice.Abstain || advice.Gain.String() != "1.56 to 7.81 times" {
		t.Errorf("abstain = %t: %s", advice.Abstain, advice.Reason)
	}
}

func TestKnownStreamsCloseTheRange(t *testing.T) {
	state, spec := crowded(t, 24), flatJob(64, job.FilePerProcess)
	for id := range 24 {
		state.Streams[state.Site.Resource(site.KindOST, id)].Count = 4
	}
	spec.StripeCount = 1
	advice := advise(t, state, spec)
	// Seven files beside four streams take as long as eleven alone: 24 x 7 + 8 x 11 is all 256.
	if g := advice.Gain; advice.Abstain || g.High > 1.01*g.Low || !near(advice.Predicted, 256*8e9/11) {
		t.Errorf("predicted %g: %s", advice.Predicted, advice.Reason)
	}
}

func TestNeverAbstainsWhereTheDefaultMayLandOnASlowOST(t *testing.T) {
	state := flat(t, 32)
	state.OSTs[3].Bandwidth = 800e6
	for node := range 40 {
		advice := advise(t, state, job.Spec{Filesystem: "fs", Nodes: fmt.Sprint("c", node), RanksPerNode: 2, BytesPerRank: gib, StripeCount: 1})
		if advice.Abstain || stripesByOST(advice)[3] > 0 {
			t.Errorf("c%d gets %v: %s", node, stripesByOST(advice), advice.Reason)
		}
	}
}

func TestTinyFilesAreNotWorthTheMDSsTime(t *testing.T) {
	state, spec := crowded(t, 4), flatJob(2, job.FilePerProcess)
	state.OSTs[3].Bandwidth = 800e6
	spec.RanksPerNode, spec.BytesPerRank = 100, 4096
	if advice := advise(t, state, spec); !advice.Abstain || !strings.Contains(advice.Reason, "MDS") {
		t.Errorf("abstain = %t: %s", advice.Abstain, advice.Reason)
	}
}

func TestReadsArePlannedOnTheirOwnBandwidth(t *testing.T) {
	state, spec := flat(t, 32), flatJob(64, job.SharedFile)
	for id := range state.Site.OSTs {
		state.Site.OSTs[id].Bandwidth, state.Site.OSTs[id].ReadBandwidth = 2e9, 4e9
	}
	for direction, want := range map[string]float64{"write": 64e9, "read": 128e9} {
		spec.Direction = direction
		if advice := advise(t, state, spec); !near(advice.Predicted, want) || !near(advice.UpperBound, want) {
			t.Errorf("%s: %g with a bound of %g, want %g", direction, advice.Predicted, advice.UpperBound, want)
		}
	}
}
