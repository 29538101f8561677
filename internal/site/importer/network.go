package importer

import (
	"fmt"
	"maps"
	"slices"

	"ostler.example/ostler/internal/fabric"
	"ostler.example/ostler/internal/textfile"
)

// cable is everything between two switches. Its rate is 0 if the input does not give it.
type cable struct {
	lower, upper string
	rate         float64
	assumed      bool
}

type attachment struct {
	host, leaf string
	unnamed    bool
}

// network is a tree of switches as one kind of input describes it.
type network struct {
	switches  []string
	next      map[string][]string // by switch: those that it is cabled to
	cables    []cable
	hosts     []attachment
	aliases   map[string]string // switches by GUID
	injection float64
}

func (n *network) has(name string) bool {
	_, known := n.next[name]
	return known
}

func (n *network) addSwitch(name string) error {
	if n.has(name) {
		return nil
	} else if len(n.switches) == fabric.MaxSwitches {
		return fmt.Errorf("the tree has more than %d switches, the limit", fabric.MaxSwitches)
	}
	if n.next == nil {
		n.next = map[string][]string{}
	}
	n.switches, n.next[name] = append(n.switches, name), nil
	return textfile.CheckName(name)
}

// connect ignores a second mention of two switches, since Slurm's files may list a cable from both ends.
func (n *network) connect(c cable) {
	if c.lower != c.upper && !slices.Contains(n.next[c.lower], c.upper) {
		n.cables = append(n.cables, c)
		n.next[c.lower], n.next[c.upper] = append(n.next[c.lower], c.upper), append(n.next[c.upper], c.lower)
	}
}

// levels counts the cables from each switch to the nearest of some. Those out of reach are absent.
func (n *network) levels(from []string) map[string]int {
	levels := map[string]int{}
	for _, name := range from {
		levels[name] = 0
	}
	for queue := slices.Clone(from); len(queue) > 0; queue = queue[1:] {
		for _, name := range n.next[queue[0]] {
			if _, seen := levels[name]; !seen {
				levels[name], queue = levels[queue[0]]+1, append(queue, name)
			}
		}
	}
	return levels
}

// tops returns, for each connected piece, the switches from which the farthest host is nearest.
// Height would not do, since a leaf without hosts is farther from them than any spine.
func (n *network) tops(hosts map[string]int) (pieces [][]string) {
	const probes = 64 // leaves to measure from, in a large tree
	done := map[string]bool{}
	for _, start := range n.switches {
		if done[start] {
			continue
		}
		piece := slices.Sorted(maps.Keys(n.levels([]string{start})))
		leaves := slices.DeleteFunc(slices.Clone(piece), func(name string) bool { return hosts[name] == 0 })
		farthest := map[string]int{}
		for i := 0; i < len(leaves); i += 1 + len(leaves)/probes {
			for name, level := range n.levels(leaves[i : i+1]) {
				farthest[name] = max(farthest[name], level)
			}
		}
		for _, name := range piece {
			done[name] = true
		}
		least := farthest[slices.MinFunc(piece, func(a, b string) int { return farthest[a] - farthest[b] })]
		pieces = append(pieces, slices.DeleteFunc(piece, func(name string) bool { return farthest[name] > least }))
	}
	return pieces
}

// addAbove adds a switch that is cabled to some others, and returns its name.
func (n *network) addAbove(name string, lower []string, rate float64) string {
	for slices.Contains(n.switches, name) {
		name += "_"
	}
	n.switches = append(n.switches, name)
	for _, other := range lower {
		n.connect(cable{other, name, rate, true})
	}
	return name
}

// fillRates gives the cables of unknown rate enough for every host below them.
func (n *network) fillRates(hosts map[string]int, injection float64) {
	below, parents := map[string][]string{}, map[string]int{}
	for _, c := range n.cables {
		below[c.upper] = append(below[c.upper], c.lower)
		parents[c.lower]++
	}
	counts, downwards := map[string]int{}, network{next: below}
	for i, c := range n.cables {
		if c.rate > 0 {
			continue
		}
		if counts[c.lower] == 0 {
			for name := range downwards.levels([]string{c.lower}) {
				counts[c.lower] += hosts[name]
			}
		}
		cables := (max(1, counts[c.lower]) + parents[c.lower] - 1) / parents[c.lower]
		n.cables[i].rate, n.cables[i].assumed = float64(cables)*injection, true
	}
}
