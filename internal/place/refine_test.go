package place

import (
	"testing"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
)

func TestSharedFileOfAGivenCount(t *testing.T) {
	for name, tt := range map[string]struct {
		transfer, size int64
	}{
		"each block is cut over all OSTs":          {0, gib / 4},
		"with a transfer size each rank is on one": {1 << 20, gib},
	} {
		advice := advise(t, roomy(), with(func(s *job.Spec) { s.Pattern, s.StripeCount, s.TransferSize = job.SharedFile, 4, tt.transfer }))
		if size := advice.Files[0].StripeSize; size != tt.size || !near(advice.Predicted, 3.2e9) {
			t.Errorf("%s: stripes of %d give %g, want %d and what four OSTs carry", name, size, advice.Predicted, tt.size)
		}
	}
}

func TestSharedFileIsCutWhereRanksDoNotDivide(t *testing.T) {
	// Whole blocks would put three of 16 ranks on some of the seven OSTs and two on the rest.
	// An eighth OST is nearly full of others' load, which keeps the default from being the answer.
	state := roomy()
	for ost := range site.OSTID(16) {
		if ost >= 8 {
			state.OSTs[ost].Status = site.OSTClosed
		}
	}
	state.AddOSTLoad(0, 790e6)
	advice := advise(t, state, with(func(s *job.Spec) { s.Pattern = job.SharedFile }))
	if count := len(advice.Files[0].OSTs); count != 7 || advice.Predicted < 0.999*5.6e9 {
		t.Errorf("%d stripes give %g, want what seven OSTs carry", count, advice.Predicted)
	}
}
