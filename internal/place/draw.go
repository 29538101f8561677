package place

import (
	"context"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
)

// DefaultTransfers lists the I/O of one run of a job with no advice. The seed decides
// where the MDS's cursor stands and in what order the ranks create their files.
func DefaultTransfers(state *site.State, spec job.Spec, seed uint64) ([]Transfer, error) {
	r, err := newRequest(state, spec)
	if err != nil {
		return nil, err
	}
	var drawn baseline
	if len(spec.Existing) > 0 {
		drawn, err = r.baseline(context.Background())
	} else {
		drawn.plan, err = r.allocate(new(allocators), r.inherited, drawOf(seed), true)
	}
	if err != nil {
		return nil, err
	}
	return r.transfers(drawn.plan), nil
}

// MDS is Lustre's round robin over a series of jobs: each starts where the one before it stopped.
// The zero value is ready. It serves one file system, whose OSTs must keep their status.
type MDS struct{ allocators allocators }

// Transfers lists the I/O of the next job. The seed decides in what order its ranks create their files.
func (m *MDS) Transfers(state *site.State, spec job.Spec, seed uint64) ([]Transfer, error) {
	r, err := newRequest(state, spec)
	if err != nil {
		return nil, err
	}
	drawn, err := r.allocate(&m.allocators, r.inherited, drawOf(seed), true)
	if err != nil {
		return nil, err
	}
	return r.transfers(drawn), nil
}
