package importer

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/textfile"
)

// Slurm's configuration files drop comments before they join lines. A pair may have spaces round its =,
// and its value may be in quotes.
var (
	slurmComment = regexp.MustCompile(`(?m)(^|[^\\\n])#.*`)
	slurmPair    = regexp.MustCompile(`^([\w.]+)\s*[-*+/]?=(\s*)("[^"]*"|\S*)\s*`)
	slurmKey     = regexp.MustCompile(`^[\w.]+=`)
	slurmInclude = regexp.MustCompile(`^(?i:include)\s+(\S+)`)
	slurmEscape  = regexp.MustCompile(`\\(.)`)
)

// readSlurmTopology reads topology.conf and `scontrol show topology`. LinkSpeed has no unit, so it is of no use.
func readSlurmTopology(m *machine, text []byte) error {
	return eachLine(slurmComment.ReplaceAll(text, []byte("$1")), func(line string) error {
		if match := slurmInclude.FindStringSubmatch(line); match != nil {
			m.included = append(m.included, match[1])
			return nil
		}
		values := map[string]string{}
		for line != "" {
			pair := slurmPair.FindStringSubmatch(line)
			if pair == nil && len(values) == 0 {
				return nil // a prompt or a title
			} else if pair == nil {
				return fmt.Errorf("%.40q is no KEY=VALUE; remove the space before it", strings.Fields(line)[0])
			}
			value, length := pair[3], len(pair[0])
			if pair[2] != "" && slurmKey.MatchString(value) { // the value is empty, and this is the next pair
				value, length = "", strings.Index(line, "=")+1+len(pair[2])
			}
			value = slurmEscape.ReplaceAllString(strings.Trim(value, `"`), "$1")
			values[strings.ToLower(pair[1])], line = strings.TrimSuffix(value, "(null)"), line[length:]
		}
		if values["ringname"] != "" {
			m.assume("each of Slurm's rings is one switch")
		}
		if name := cmp.Or(values["switchname"], values["blockname"], values["ringname"]); strings.Contains(name, " ") && strings.Contains(name, "=") {
			return fmt.Errorf("the name %.60q takes in the next key; put quotes round one value only", name)
		} else if name != "" {
			return m.addSlurmSwitch(name, values["switches"], values["nodes"])
		} else if len(values) > 0 && values["aggregatedblock"]+values["blocksizes"] == "" {
			return errors.New("the line gives no SwitchName, BlockName or RingName; check its spelling and its value")
		}
		return nil
	})
}

var notInName = regexp.MustCompile(`^[.-]|[^\pL\p{Nd}_.-]`)

// switchName gives a switch a name of its own that a site can hold. Slurm allows any, such as "batch:rack1".
func (m *machine) switchName(given string) string {
	if name, known := m.switchNames[given]; known {
		return name
	}
	name := notInName.ReplaceAllString(given, "_")
	for base, n := name, 2; m.slurm.has(name); n++ {
		name = fmt.Sprint(base, "_", n)
	}
	if name != given {
		m.assume("switches are renamed, with _ for each character that a site's names cannot hold")
	}
	m.switchNames[given] = name
	return name
}

func (m *machine) addSlurmSwitch(name, children, nodes string) error {
	name = m.switchName(name)
	if err := m.slurm.addSwitch(name); err != nil {
		return err
	}
	m.described[name] = true
	lower, err := hostlist.Expand(children)
	for _, child := range lower {
		child = m.switchName(child)
		if err := m.slurm.addSwitch(child); err != nil {
			return err
		}
		m.slurm.connect(cable{lower: child, upper: name})
	}
	if err != nil || len(lower) > 0 { // scontrol repeats, for an upper switch, all the nodes below it
		return err
	}
	hosts, err := hostlist.Expand(nodes)
	if len(m.slurm.hosts)+len(hosts) > sitefile.MaxNodes {
		return fmt.Errorf("the site has more than %d nodes, the limit", sitefile.MaxNodes)
	}
	for _, host := range hosts {
		if err := textfile.CheckName(host); err != nil {
			return err
		}
		m.slurm.hosts = append(m.slurm.hosts, attachment{host: host, leaf: name})
	}
	return err
}

type slurmPoint struct{ X, Y, Z int }

type slurmGroup struct {
	Switch, Block, Ring, Name string
	Children, Nodes           string
	Dims                      slurmPoint
	Regions                   []slurmRegion
}

type slurmRegion struct {
	Anchor, Dims slurmPoint
	Nodes        string
}

type slurmTopology struct {
	Topology string
	Default  bool `yaml:"cluster_default"`
	Tree     struct{ Switches []slurmGroup }
	Block    struct{ Blocks []slurmGroup }
	Ring     struct{ Rings []slurmGroup }
	Torus3d  struct{ Toruses []slurmGroup }
}

// readSlurmYAML passes over keys that it has no use for, as the format is Slurm's and grows.
func readSlurmYAML(m *machine, text []byte) error {
	root, err := textfile.ParseYAML("", text)
	if err != nil {
		return err
	}
	var all []slurmTopology
	if err := root.Decode(&all); err != nil {
		if mismatch, ok := errors.AsType[*yaml.TypeError](err); ok {
			err = errors.New(mismatch.Errors[0])
		}
		return fmt.Errorf("it is no list of topologies as Slurm's manual describes (%w)", err)
	}
	var names []string
	for _, t := range all {
		names = append(names, t.Topology)
	}
	chosen := max(0, slices.IndexFunc(all, func(t slurmTopology) bool { return t.Default }))
	if m.Topology != "" || len(all) == 0 {
		chosen = slices.Index(names, m.Topology)
		if chosen < 0 {
			return fmt.Errorf("it has no topology %.40q; %s", m.Topology, textfile.Suggest(m.Topology, names))
		}
	} else if len(all) > 1 {
		m.assume("topology %.40q is the real network; --topology picks another", names[chosen])
	}
	t := all[chosen]
	if len(t.Torus3d.Toruses) == 1 {
		return m.addSlurmTorus(t.Torus3d.Toruses[0])
	} else if len(t.Ring.Rings)+len(t.Torus3d.Toruses) > 0 {
		m.assume("each of Slurm's rings or toruses is one switch")
	}
	for _, group := range slices.Concat(t.Tree.Switches, t.Block.Blocks, t.Ring.Rings, t.Torus3d.Toruses) {
		for _, region := range group.Regions {
			group.Nodes += "," + region.Nodes
		}
		name := cmp.Or(group.Switch, group.Block, group.Ring, group.Name)
		if err := m.addSlurmSwitch(name, group.Children, group.Nodes); err != nil {
			return fmt.Errorf("%.40q: %w", name, err)
		}
	}
	return nil
}

// addSlurmTorus fills each region with its nodes, one to a cell, x varying fastest.
func (m *machine) addSlurmTorus(torus slurmGroup) error {
	if len(torus.Regions) == 0 {
		torus.Regions = []slurmRegion{{Dims: torus.Dims, Nodes: torus.Nodes}}
	}
	m.grid.plain, m.grid.size = true, [3]int{torus.Dims.X, torus.Dims.Y, torus.Dims.Z}
	for _, region := range torus.Regions {
		names, err := hostlist.Expand(region.Nodes)
		if err != nil {
			return err
		}
		size, at := region.Dims, region.Anchor
		if min(size.X, size.Y, size.Z) < 1 || max(size.X, size.Y, size.Z) > sitefile.MaxNodes || min(at.X, at.Y, at.Z) < 0 || len(names) > size.X*size.Y*size.Z {
			return fmt.Errorf("torus %.40q has %d nodes for a region of %dx%dx%d; correct its dims", torus.Name, len(names), size.X, size.Y, size.Z)
		}
		for i, name := range names {
			if _, err := m.place(name, site.RoleCompute, []int{at.X + i%size.X, at.Y + i/size.X%size.Y, at.Z + i/size.X/size.Y}); err != nil {
				return err
			}
		}
	}
	return nil
}
