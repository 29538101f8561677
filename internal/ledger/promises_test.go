package ledger

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"ostler.example/ostler/internal/site"
)

func TestTheSumsOfPromisesNeverDrift(t *testing.T) {
	w, chance := newWorld(t), rand.New(rand.NewPCG(1, 2))
	w.serversReport, w.networkReports = true, true
	for range 100 {
		id := fmt.Sprint(chance.IntN(6))
		switch event := chance.IntN(4); {
		case event == 0 || w.booking(id) == nil:
			w.book(id, fmt.Sprintf("nid%03d", chance.IntN(8)), nil)
		case event == 1:
			w.run("release " + id)
		case event == 2:
			w.run(fmt.Sprintf("%s writes at %.2f", id, chance.Float64()))
		default:
			w.wait(3 * time.Second)
		}
		w.settle()

		got := w.Forecast().sums
		want := promiseSums{bandwidth: make([]promised, len(got.bandwidth)), space: make([]int64, len(got.space))}
		for _, b := range w.running {
			if p, ok := b.promise(); ok {
				if !p.near(w.promises[b.footprint]) {
					t.Fatalf("job %s is entered with %v, and is promised %v", b.ID, w.promises[b.footprint], p)
				}
				want.replace(w.machine, b.footprint, promise{}, w.promises[b.footprint])
				want.jobs++
			}
		}
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("after a change to job %s the sums differ from those of the running jobs' promises", id)
		}
	}
}

func TestAJobIsNotItsOwnRival(t *testing.T) {
	w := newWorld(t)
	for _, line := range []string{
		"reports come from servers", "OST 0 turns active", "every other OST turns closed",
		"book 1 on nid[000-005]", "book 2 on nid064", "1 writes at 1", "wait 10m",
	} {
		if failed := w.run(line); failed != "" {
			t.Fatalf("%s: %s", line, failed)
		}
		w.settle()
	}
	streamsFacing := func(id string) float64 {
		f := w.borrowForecast()
		w.addPromises(f, &Request{ID: id})
		return f.State().Streams[w.machine.Resource(site.KindOST, 0)].Count
	}
	if own, other := streamsFacing("1"), streamsFacing("2"); own > 1 || other != 6 {
		t.Errorf("the job of six nodes meets %g streams on its OST, and another job %g; want at most 1, and 6", own, other)
	}
}
