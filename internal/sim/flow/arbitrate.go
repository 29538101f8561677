package flow

import "slices"

// leastWeight keeps the sums of weights exact enough. It is the share left after 30 merges.
const leastWeight = 1.0 / (1 << 30)

// arbitrate sets every flow's rate under RoundRobin, in three fills. Lustre's servers pull data, so a queue
// for storage does not back up into the fabric: what a flow offers the links is its fair share of all else.
// The links then share by weight, and last, whatever that has left unused is shared fairly.
func (n *Network) arbitrate() {
	for _, f := range n.flows {
		f.weight, f.cap = 1, f.limit
	}
	n.filler.fill(n.flows, n.links, len(n.capacity))
	n.weigh()
	copy(n.filler.left, n.capacity)
	n.filler.fill(n.flows, 0, n.links)

	won := make(map[*flow]float64, len(n.flows))
	for _, f := range n.flows {
		won[f], f.weight, f.cap = f.rate, 1, max(f.limit-f.rate, 0)
	}
	n.filler.fill(n.flows, 0, len(n.capacity))
	for _, f := range n.flows {
		f.rate += won[f]
	}
}

// weigh caps each flow at what it offers, and divides its weight by the number of inputs of each link
// up to the last one that is offered too much. Past that link nothing queues, so merges cost nothing.
// A flow that is split over several routers goes at the pace of its worst branch.
func (n *Network) weigh() {
	inputs := map[int32][]int32{}
	for _, f := range n.flows {
		from := int32(-1)
		for _, u := range f.uses {
			if int(u.resource) < n.links && !slices.Contains(inputs[u.resource], from) {
				inputs[u.resource] = append(inputs[u.resource], from)
			}
			from = u.resource
		}
	}
	for _, f := range n.flows {
		f.cap = f.rate
		share := 1.0
		for _, u := range f.uses {
			if int(u.resource) >= n.links {
				share = 1
				continue
			}
			share /= float64(len(inputs[u.resource]))
			if n.filler.left[u.resource] < 0 {
				// A flow that stands for many streams on one link is still a single input.
				f.weight = max(min(f.weight, share/max(float64(u.share), 1)), leastWeight)
			}
		}
	}
}
