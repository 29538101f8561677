package place

import (
	"context"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
)

// planner plans one job.
type planner struct {
	*network
	ctx      context.Context
	wayLists wayLists
	// on holds each sender's node. If spare is set, that is only where the search starts.
	on      []site.NodeID
	writers []site.NodeID
	spare   []site.NodeID
	// ports is the least time, in seconds, that the nodes' own ports need.
	ports float64
	// bound is a bandwidth that no plan beats.
	bound bound
	// binLimit says what limits the bins: storage alone, or routers too.
	binLimit string
	// enough, unless 0, is a bandwidth at which a dealt plan is taken without a search.
	enough float64
	// evenCeiling is the most that any count allows a shared file, were it cut into equal stripes.
	evenCeiling float64
}

// bound is an upper bound on a job's bandwidth, and what sets it.
type bound struct {
	rate float64
	why  string
}

func (b *bound) tighten(rate float64, why string) {
	if b.rate == 0 || rate < b.rate*(1-tolerance) {
		*b = bound{rate, why}
	}
}

const (
	boundByStorage = "what the usable OSTs, their servers and controllers carry"
	boundByRouters = "what the usable OSTs and the routers in front of them carry"
	boundByPorts   = "what the nodes' own ports carry"
	boundByNetwork = "what the links and routers between the nodes and the OSTs carry"
)

func (r *request) newPlanner(ctx context.Context, osts []site.OSTID, steer bool) (*planner, error) {
	p := &planner{network: r.newNetwork(r.newBins(osts)), ctx: ctx}
	nodes := r.nodes
	if r.spec.Writers > 0 {
		candidates, err := p.candidates()
		if err != nil {
			return nil, err
		}
		nodes = scattered(candidates, r.spec.Writers, random(r.seed))
		if p.writers = nodes; len(candidates) > len(nodes) {
			p.spare = candidates
		}
	}
	p.on, p.wayLists = r.sendersOn(nodes), p.newWayLists(steer, len(nodes))
	p.ports = r.portSeconds(p.on)
	for _, node := range p.spare {
		p.ports = min(p.ports, float64(r.total())/float64(len(nodes))/r.most(r.port(node)))
	}
	p.bound.tighten(r.storageRate(p.bins), boundByStorage)
	if p.spare == nil && p.wayLists.spread == nil {
		p.addRouters(nodes)
		p.bound.tighten(r.storageRate(p.bins), boundByRouters)
	}
	p.binLimit = p.bound.why
	p.bound.tighten(float64(r.total())/p.ports, boundByPorts)
	return p, nil
}

// budget is the work that a search over this many stripes may take. A unit takes some 5 ns, so at the
// usual effort that is at most a fifth of a second up to some 60,000 stripes, and from there in proportion.
// Most searches end far sooner, with a proof that they have the best plan.
func (p *planner) budget(stripes int) int64 {
	n := int64(stripes)
	work := max(min(200_000+25_000*n+80*n*n, 40_000_000), 700*n)
	if p.wayLists.spread != nil {
		work = max(work, min(20*work, 40_000_000))
	}
	return p.effort(work)
}

// weight is the job's ranks, as far as the work of choosing a shape for it should follow them.
func (r *request) weight() int {
	if r.shared() {
		return max(min(r.ranks, manyRanks), len(r.runs))
	}
	return r.ranks
}

// rate is a plan's bandwidth under the reading that the planner searches by.
func (p *planner) rateOf(s scored) float64 { return s.score.Under(p.reading) }

// effort scales an amount of work that suits the usual effort.
func (r *request) effort(work int64) int64 { return work << r.spec.Effort >> DefaultEffort }

// fixWriters chooses the writers for a job whose own search cannot move them,
// as those that would do best with a file for each rank.
func (p *planner) fixWriters() error {
	if p.spare == nil {
		return nil
	}
	t, err := p.trySeparately()
	if err == nil {
		p.writers, p.on, p.spare = t.writers, p.sendersOn(t.writers), nil
	}
	return err
}

// boundNetwork tightens the bound for a plan whose own search could not, if that is far above its rate.
// What the network allows the nodes does not depend on how their bytes are cut into files.
func (p *planner) boundNetwork(rate float64) {
	if rate > 0.95*p.bound.rate || p.bound.why == boundByNetwork || p.spec.Writers > 0 || p.wayLists.spread != nil || p.ranks > manyRanks {
		return
	}
	if t, err := p.trySeparately(); err == nil && t.general.why == boundByNetwork {
		p.bound.tighten(t.general.rate, boundByNetwork)
	}
}

// manyRanks is the number of ranks beyond which more of them in a shared file hardly change where its bytes go.
const manyRanks = 20_000

// trySeparately plans, with little effort, as if each rank had a tiny file of its own.
func (p *planner) trySeparately() (trial, error) {
	separate := *p.request
	if separate.spec.Pattern == job.SharedFile {
		separate.spec.Pattern, separate.spec.Strided, separate.spec.SharedFiles = job.FilePerProcess, false, 0
	}
	separate.spec.BytesPerRank, separate.spec.TransferSize, separate.spec.Existing, separate.spec.StripeCount = 1, 0, nil, 0
	if p.spec.Writers > 0 && p.ranks > manyRanks {
		separate.spec.RanksPerNode = ceilDiv(manyRanks, p.spec.Writers)
	}
	if err := separate.findSenders(); err != nil {
		return trial{}, err
	}
	separate.ranks, separate.files = len(separate.senders), len(separate.senders)
	helper := *p
	helper.network = separate.newNetwork(p.bins)
	helper.wayLists, helper.ports = helper.newWayLists(false, 0), p.ports*float64(separate.ranks)/float64(p.total())
	if helper.on = separate.sendersOn(p.nodes); p.writers != nil {
		helper.on = separate.sendersOn(p.writers)
	}
	return helper.try(helper.newProblem(shape{1, usualStripeSize}, helper.ports), 0.25)
}
