package ledger

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"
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
