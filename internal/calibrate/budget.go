// Package calibrate measures a Lustre's OSTs and one of its clients, and puts the figures into a site file.
package calibrate

import (
	"fmt"
	"time"

	"ostler.example/ostler/internal/units"
)

const (
	// A test that is smaller or shorter than these measures latency, and one that is larger or longer learns no more.
	leastBytes, mostBytes = 16 << 20, 1 << 30
	leastTime, mostTime   = 250 * time.Millisecond, 5 * time.Second
	// clientShares is how many OSTs' bytes the client's test gets, since it is so much faster.
	clientShares = 4
)

// Budget bounds a calibration.
type Budget struct {
	Bytes int64
	Time  time.Duration
}

// Plan is how a budget is spent.
type Plan struct {
	Budget
	// OSTs holds the indices to measure: all, or an even sample if the budget is too small for that.
	OSTs []int
	// testBytes and testTime bound one OST's writing, and again its reading.
	testBytes int64
	testTime  time.Duration
}

// retries is how many OSTs may get a second try, so that a burst of someone else's I/O is not taken for a slow disk.
func retries(osts int) int { return (osts + 3) / 4 }

// shares returns what one OST's test may take of a budget for so many OSTs.
func (b Budget) shares(osts int) (int64, time.Duration) {
	tests := osts + retries(osts)
	// Each test writes and reads, and a third of the time is kept for requests that are in flight when it ends.
	return b.Bytes / int64(tests+clientShares) / largestRequest * largestRequest, b.Time / time.Duration(3*(tests+1))
}

// Plan divides the budget among the OSTs of these indices.
func (b Budget) Plan(osts []int) (Plan, error) {
	for count := len(osts); count > 0; count-- {
		bytes, each := b.shares(count)
		if bytes < leastBytes || each < leastTime {
			continue
		}
		plan := Plan{Budget: b, testBytes: min(bytes, mostBytes), testTime: min(each, mostTime)}
		plan.Bytes = plan.testBytes * int64(count+retries(count)+clientShares)
		for i := range count {
			plan.OSTs = append(plan.OSTs, osts[i*len(osts)/count])
		}
		return plan, nil
	}
	return Plan{}, fmt.Errorf("the budget is too small to measure one OST; allow at least %s and 3s", units.ExactSize((2+clientShares)*leastBytes))
}

// AtOnce is the most space that the files take at any moment.
func (p Plan) AtOnce() int64 { return clientShares * p.testBytes }
