package why

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"ostler.example/ostler/internal/history"
)

func summary(holds ...history.Hold) *history.Summary {
	return &history.Summary{First: time.Unix(1, 0), BusySeconds: 100, Holds: holds}
}

var (
	slow      = history.Hold{Kind: history.SlowOST, Subject: "work-OST000a", Detail: "its disks are slow", Seconds: 50, Severity: 0.9}
	neighbour = history.Hold{Kind: history.BusyNeighbour, Subject: "work-OST0001", Neighbour: "secret.2000", Seconds: 40, Severity: 0.5, Figure: 8e8, Own: 1e8}
	small     = history.Hold{Kind: history.SmallRequests, Seconds: 100, Severity: 0.8, Figure: 4096, Own: 900}
)

func TestVerdicts(t *testing.T) {
	brief, unsure := neighbour, slow
	brief.Seconds, unsure.Unsure, unsure.Seconds = 4, true, 4
	for want, s := range map[string]*history.Summary{
		noIO: {},
		"Nothing was wrong with the storage, and nothing in the job's I/O stands out.":                              summary(brief),
		"It was held back by the slow OST work-OST000a, for 50s (50% of its I/O time).":                             summary(neighbour, slow),
		"It may have been held back by the slow OST work-OST000a.":                                                  summary(unsure),
		"It was held back by small requests, for 1m40s (100% of its I/O time). Nothing was wrong with the storage.": summary(small),
		"It was held back by small requests, for 1m40s (100% of its I/O time).":                                     summary(slow, small),
	} {
		if got := Explain(s, false).Verdict; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestStorageThatWasNotSeenIsNotCalledWell(t *testing.T) {
	for _, s := range []*history.Summary{summary(), summary(small)} {
		s.UnseenSeconds = 40
		if got := Explain(s, false).Verdict; strings.Contains(got, "Nothing was wrong") || !strings.Contains(got, "did not report for 40s") {
			t.Errorf("got %q, want the silence named", got)
		}
	}
}

func TestOnlyAnAdministratorLearnsTheNeighbour(t *testing.T) {
	for _, admin := range []bool{false, true} {
		if text := fmt.Sprintf("%+v", Explain(summary(neighbour), admin)); strings.Contains(text, "secret") != admin || !strings.Contains(text, "800 MB/s") {
			t.Errorf("with admin %v: %s", admin, text)
		}
	}
}

func TestEveryKindHasEvidenceAndARemedy(t *testing.T) {
	for _, kind := range []history.Kind{history.SlowOST, history.LostOST, history.LostRouter, history.Failover,
		history.BusyNeighbour, history.FewStripes, history.SmallRequests, history.Metadata} {
		if c := Explain(summary(history.Hold{Kind: kind, Seconds: 50}), false).Causes[0]; c.Evidence == "" || c.Remedy == "" || c.title == "" {
			t.Errorf("%s has %+v", kind, c)
		}
	}
}
