package fabric

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"ostler.example/ostler/internal/textfile"
)

// Dragonfly describes groups of switches with links between every two groups. Within a group, the
// switches of a chassis are all linked, and so are those in the same slot of every chassis (as on Aries).
// With one chassis, a group is all-to-all (as on Slingshot).
type Dragonfly struct {
	Pos              textfile.Pos
	Routing          string        `yaml:"routing" doc:"Whether traffic detours round busy cables; minimal if left out." enum:"minimal,adaptive"`
	Groups           int           `yaml:"groups,required" doc:"The number of groups."`
	Chassis          int           `yaml:"chassis" doc:"Chassis in a group; 1 if left out."`
	Slots            int           `yaml:"slots,required" doc:"Switches in a chassis."`
	SlotBandwidth    textfile.Rate `yaml:"slot_bandwidth" doc:"Between two switches of a chassis."`
	ChassisBandwidth textfile.Rate `yaml:"chassis_bandwidth" doc:"Between the same slot of two chassis."`
	GlobalLinks      int           `yaml:"global_links" doc:"Links between every two groups; 1 if left out."`
	GlobalBandwidth  textfile.Rate `yaml:"global_bandwidth" doc:"Of each of them."`
	SmallGroups      []SmallGroups `yaml:"small_groups" doc:"Groups with fewer switches than the rest."`
	Bundles          []Bundle      `yaml:"bundles" doc:"Pairs of groups with another number of links than global_links; a later entry wins."`
}

// SmallGroups gives some groups fewer switches in each chassis.
type SmallGroups struct {
	Pos    textfile.Pos
	Groups []string `yaml:"groups,required" doc:"Group numbers and ranges, such as [0-7, 12]."`
	Slots  int      `yaml:"slots,required" doc:"Switches in each of their chassis."`
}

// Bundle gives the number of links between each of some groups and each of some others.
type Bundle struct {
	Pos     textfile.Pos
	Between []string `yaml:"between,required" doc:"Group numbers and ranges, such as [0-7, 12]."`
	And     []string `yaml:"and" doc:"The groups at the other end; the same ones if left out."`
	Links   int      `yaml:"links,required" doc:"Links between each pair, which may be none."`
}

// maxBundles bounds the entries of bundles, each of which may cover every pair of groups.
const maxBundles = 256

func (c *Dragonfly) chassis() int   { return cmp.Or(c.Chassis, 1) }
func (c *Dragonfly) adaptive() bool { return strings.EqualFold(c.Routing, "adaptive") }

func (c *Dragonfly) check() error {
	chassis, globals := c.chassis(), cmp.Or(c.GlobalLinks, 1)
	if min(c.Groups, chassis, c.Slots) < 1 || max(c.Groups, chassis, c.Slots) > MaxSwitches || c.Groups*chassis*c.Slots > MaxSwitches {
		return c.Pos.Errorf("", "groups, chassis and slots start at 1, and their product may be %d at most", MaxSwitches)
	}
	switch size := chassis * c.Slots; {
	case c.Routing != "" && !c.adaptive() && !strings.EqualFold(c.Routing, "minimal"):
		return c.Pos.Errorf("routing", "routing is %.40q; choose adaptive, as on Aries and Slingshot, or minimal", c.Routing)
	case globals < 1 || globals > size:
		return c.Pos.Errorf("global_links", "global_links must be 1 to %d, the switches of a group; give parallel cables as one link of their total bandwidth", size)
	case c.localLinks()+c.Groups*(c.Groups-1)*globals > maxGraphLinks:
		return c.tooLarge()
	case len(c.Bundles) > maxBundles:
		return c.Pos.Errorf("bundles", "bundles has more than %d entries, the limit; join those with the same number of links", maxBundles)
	case c.Slots > 1 && c.SlotBandwidth <= 0:
		return c.Pos.Errorf("slot_bandwidth", "the dragonfly needs a slot_bandwidth above zero")
	case chassis > 1 && c.ChassisBandwidth <= 0:
		return c.Pos.Errorf("chassis_bandwidth", "the dragonfly needs a chassis_bandwidth above zero")
	case c.Groups > 1 && c.GlobalBandwidth <= 0:
		return c.Pos.Errorf("global_bandwidth", "the dragonfly needs a global_bandwidth above zero")
	}
	return nil
}

// localLinks is the number of links within groups, were none of them small.
func (c *Dragonfly) localLinks() int {
	return c.Groups * c.chassis() * c.Slots * (c.chassis() + c.Slots - 2)
}

func (c *Dragonfly) tooLarge() error {
	return c.Pos.Errorf("", "the dragonfly has more than %d links, the limit", maxGraphLinks)
}

// slotsByGroup returns the switches in a chassis of each group.
func (c *Dragonfly) slotsByGroup() ([]int, error) {
	slots, lines := slices.Repeat([]int{c.Slots}, c.Groups), map[int]int{}
	for _, small := range c.SmallGroups {
		groups, err := c.groupList(small.Groups)
		if err != nil {
			return nil, small.Pos.Errorf("groups", "%w", err)
		}
		if small.Slots < 1 || small.Slots > c.Slots {
			return nil, small.Pos.Errorf("slots", "slots must be 1 to %d; the dragonfly's own slots are those of its largest groups", c.Slots)
		}
		for _, group := range groups {
			if line, repeated := lines[group]; repeated {
				return nil, small.Pos.Errorf("groups", "group %d is already given on line %d; remove one", group, line)
			}
			slots[group], lines[group] = small.Slots, small.Pos.Line("groups")
		}
	}
	return slots, nil
}

// linksByPair returns the number of links from each group to each other one, by sender and then receiver.
func (c *Dragonfly) linksByPair() ([]int, error) {
	counts := slices.Repeat([]int{cmp.Or(c.GlobalLinks, 1)}, c.Groups*c.Groups)
	for _, bundle := range c.Bundles {
		these, err := c.groupList(bundle.Between)
		if err != nil {
			return nil, bundle.Pos.Errorf("between", "%w", err)
		}
		those := these
		if len(bundle.And) > 0 {
			those, err = c.groupList(bundle.And)
			if err != nil {
				return nil, bundle.Pos.Errorf("and", "%w", err)
			}
		}
		if bundle.Links < 0 {
			return nil, bundle.Pos.Errorf("links", "links cannot be negative; write 0 for groups with none between them")
		}
		for _, a := range these {
			for _, b := range those {
				counts[a*c.Groups+b], counts[b*c.Groups+a] = bundle.Links, bundle.Links
			}
		}
	}
	for group := range c.Groups {
		counts[group*c.Groups+group] = 0
	}
	total := c.localLinks()
	for _, count := range counts {
		total += count
	}
	if total > maxGraphLinks {
		return nil, c.tooLarge()
	}
	return counts, nil
}

// groupList reads group numbers and ranges, and returns each group once.
func (c *Dragonfly) groupList(words []string) (groups []int, err error) {
	listed := make([]bool, c.Groups)
	for _, word := range words {
		low, high, isRange := strings.Cut(word, "-")
		if !isRange {
			high = low
		}
		first, errFirst := textfile.Int(strings.TrimSpace(low))
		last, errLast := textfile.Int(strings.TrimSpace(high))
		if errFirst != nil || errLast != nil || first < 0 || last < first || last >= c.Groups {
			return nil, fmt.Errorf("%.40q is no group from 0 to %d or range of them; write a list like [0-7, 12]", word, c.Groups-1)
		}
		for group := first; group <= last; group++ {
			if !listed[group] {
				listed[group], groups = true, append(groups, group)
			}
		}
	}
	return groups, nil
}
