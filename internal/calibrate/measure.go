package calibrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"ostler.example/ostler/internal/site"
)

const (
	// alike is the factor within which two rates are taken to be the same, on a machine that others use too.
	alike = 1.25
	// patience is how long past its time a test may wait for its OST.
	patience = 15 * time.Second
)

// Figure is what an OST or the client was measured to do.
type Figure struct {
	Rates
	// AtLeast says that something else may have been the limit: for an OST the client, and for the client the storage.
	AtLeast bool `json:"at_least,omitempty"`
	// Problem says why there are no rates.
	Problem string `json:"problem,omitempty"`
}

// OST is one OST's figure.
type OST struct {
	Index int `json:"index"`
	Figure
}

// Result is a calibration of one file system.
type Result struct {
	Filesystem string `json:"filesystem"`
	OSTs       []OST  `json:"osts"`
	Client     Figure `json:"client"`
}

// Measure carries out a plan in a directory of the file system. Progress is called as each test ends.
// When the plan's time is up it returns what it has.
func Measure(ctx context.Context, s *site.Site, fs *site.Filesystem, dir string, plan Plan, progress func(what string, figure Figure)) (*Result, error) {
	m := measurement{plan: plan, probe: probeIn(dir), progress: progress, serverOf: func(index int) site.ServerID {
		id, _ := s.OST(fs, index) // The plan's OSTs are the file system's.
		return s.OSTs[id].Server
	}}
	return m.run(ctx, fs.Name)
}

type measurement struct {
	plan     Plan
	probe    prober
	serverOf func(index int) site.ServerID
	progress func(what string, figure Figure)
}

func (m measurement) run(outer context.Context, filesystem string) (*Result, error) {
	ctx, cancel := context.WithTimeoutCause(outer, m.plan.Time, errors.New("the time was up; raise --max-time"))
	defer cancel()
	result := &Result{Filesystem: filesystem}
	var measured []*OST
	result.OSTs = make([]OST, len(m.plan.OSTs))
	for i, index := range m.plan.OSTs {
		result.OSTs[i] = OST{index, m.test(ctx, fmt.Sprintf("OST %d (%d of %d)", index, i+1, len(m.plan.OSTs)), m.plan.testBytes, index)}
		if result.OSTs[i].Problem == "" {
			measured = append(measured, &result.OSTs[i])
		}
	}
	if len(measured) == 0 {
		return nil, cmp.Or(outer.Err(), fmt.Errorf("no OST could be measured; OST %d: %s", result.OSTs[0].Index, result.OSTs[0].Problem))
	}
	slices.SortStableFunc(measured, func(a, b *OST) int { return cmp.Compare(a.Write, b.Write) })
	usual := measured[len(measured)/2].Write
	for _, ost := range measured[:min(len(measured), retries(len(m.plan.OSTs)))] {
		if ost.Write*alike < usual {
			again := m.test(ctx, fmt.Sprintf("OST %d again", ost.Index), m.plan.testBytes, ost.Index)
			ost.Write, ost.Read = max(ost.Write, again.Write), max(ost.Read, again.Read)
		}
	}
	// A slow OST would hold up the end of the client's test.
	fast := slices.DeleteFunc(slices.Clone(measured), func(ost *OST) bool { return ost.Write*alike < usual })
	result.Client = m.client(ctx, fast)
	for _, ost := range measured {
		ost.AtLeast = result.Client.Problem == "" && ost.Write*alike > result.Client.Write
	}
	return result, outer.Err()
}

// client writes to the fastest OST of each server, then to the next fastest, and so on. The OSTs come slowest first.
func (m measurement) client(ctx context.Context, osts []*OST) Figure {
	turn, taken := map[int]int{}, map[site.ServerID]int{}
	slices.Reverse(osts)
	for _, ost := range osts {
		turn[ost.Index] = taken[m.serverOf(ost.Index)]
		taken[m.serverOf(ost.Index)]++
	}
	slices.SortStableFunc(osts, func(a, b *OST) int { return turn[a.Index] - turn[b.Index] })
	var indices []int
	var together float64
	for _, ost := range osts[:min(len(osts), clientStreams/2)] {
		indices, together = append(indices, ost.Index), together+ost.Write
	}
	figure := m.test(ctx, fmt.Sprintf("this client, on %d OSTs", len(indices)), m.plan.AtOnce(), indices...)
	figure.AtLeast = figure.Problem == "" && (len(taken) == 1 || figure.Write*alike > together)
	return figure
}

// test gives up on one that hangs, as a system call on Lustre does for as long as a server is down.
func (m measurement) test(ctx context.Context, what string, bytes int64, osts ...int) (figure Figure) {
	if ctx.Err() != nil {
		return Figure{Problem: context.Cause(ctx).Error()}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, 3*m.plan.testTime+patience, errors.New("it did not answer in time"))
	defer cancel()
	done := make(chan Figure, 1)
	go func() {
		rates, err := m.probe(ctx, test{osts, bytes, m.plan.testTime})
		if err != nil {
			done <- Figure{Problem: cmp.Or(context.Cause(ctx), err).Error()}
			return
		}
		done <- Figure{Rates: rates}
	}()
	select {
	case figure = <-done:
	case <-ctx.Done():
		figure.Problem = context.Cause(ctx).Error()
	}
	m.progress(what, figure)
	return figure
}
