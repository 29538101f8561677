package jobs

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestADeskServesOneAtATimeAndRationsWhatCanWait(t *testing.T) {
	const inquiries, each = 35, 100 * time.Millisecond
	// The last may start once the others' time, less the burst, has been earned back.
	rationed := time.Duration(float64((inquiries-1)*each-spareBurst) / spareShare)
	for urgent, least := range map[bool]time.Duration{true: inquiries * each, false: rationed} {
		synctest.Test(t, func(t *testing.T) {
			d, began := newDesk(urgent), time.Now()
			var all sync.WaitGroup
			for range inquiries {
				all.Go(func() {
					leave, _ := d.take(t.Context())
					defer leave()
					time.Sleep(each)
					leave()
				})
			}
			if all.Wait(); time.Since(began) < least || time.Since(began) > least+time.Second {
				t.Errorf("with urgent=%t they took %v of simulated time, want about %v", urgent, time.Since(began), least)
			}
		})
	}
}
