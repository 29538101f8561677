package place

import (
	"context"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
)

// Defaults holds the draws that the planner takes a job's default from, from the slowest to the fastest.
// They differ in where the MDS's cursor stands and in the order in which the ranks create their files.
type Defaults struct {
	request *request
	draws   []baseline
}

// DrawDefaults returns a job's draws, in their order under one reading. The middle one is what Plan measures gains against.
func DrawDefaults(ctx context.Context, state *site.State, spec job.Spec, reading site.Reading) (*Defaults, error) {
	r, err := newRequest(state, spec)
	if err != nil {
		return nil, err
	}
	r.listUses = false
	if len(spec.Existing) > 0 {
		only, err := r.baseline(ctx)
		return &Defaults{r, []baseline{only}}, err
	}
	draws, err := r.scoreDraws(ctx, r.inherited, r.draws(r.inherited, true))
	sortByRate(draws, reading)
	return &Defaults{r, draws}, err
}

// Len is the number of draws, which is odd.
func (d *Defaults) Len() int { return len(d.draws) }

// Transfers lists the I/O of one of the draws.
func (d *Defaults) Transfers(i int) []Transfer { return d.request.transfers(d.draws[i].plan) }

// Another lists the I/O of a further draw, which the seed decides.
func (d *Defaults) Another(seed uint64) ([]Transfer, error) {
	r := d.request
	if len(r.spec.Existing) > 0 {
		return d.Transfers(0), nil
	}
	drawn, err := r.allocate(new(allocators), r.inherited, drawOf(seed), true)
	if err != nil {
		return nil, err
	}
	return r.transfers(drawn), nil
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
