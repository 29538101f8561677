package jobs

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestADeskServesOneAtATimeAndRationsWhatCanWait(t *testing.T) {
	const inquiries, each = 25, 100 * time.Millisecond
	for _, urgent := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			d, began := newDesks(!urgent, [sizeClasses]int{inquiries})[0], time.Now()
			var all sync.WaitGroup
			for range inquiries {
				all.Go(func() {
					leave, _ := d.take(t.Context())
					defer leave()
					time.Sleep(each)
					leave()
				})
			}
			if all.Wait(); time.Since(began) != inquiries*each || d.open() != urgent {
				t.Errorf("with urgent=%t they took %v of simulated time, and the desk is open: %t", urgent, time.Since(began), d.open())
			}
			if time.Sleep(3 * time.Second); !d.open() {
				t.Error("the desk has not opened again")
			}
		})
	}
}
