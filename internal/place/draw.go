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
	if chance := random(seed); len(spec.Existing) > 0 {
		drawn, err = r.baseline(context.Background())
	} else {
		drawn, err = r.roundRobin(&chance)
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
	chance := random(seed)
	drawn, err := r.allocate(&m.allocators, &chance)
	if err != nil {
		return nil, err
	}
	return r.transfers(drawn.plan), nil
}

func (r *request) transfers(p *plan) []Transfer {
	transfers := make([]Transfer, 0, r.files)
	r.flows(p, func(f flow) {
		transfers = append(transfers, Transfer{Rank: f.rank, Node: f.node, OST: f.ost, Bytes: f.bytes})
	})
	return transfers
}
