package lnetsim

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"ostler.example/ostler/internal/lustre"
	"ostler.example/ostler/internal/lustre/lnetctl"
)

// rule keeps its patterns as they were typed.
type rule struct {
	lnetctl.Rule
	destination, routers lnetctl.Pattern
}

// preference is what a rule, or its deletion, last did to the peers of a pattern. LNet keeps
// preferred routers with each peer and not with the rule, so the two can come apart.
type preference struct {
	peers   lnetctl.Pattern
	routers []string // primary NIDs
	order   int
}

// Rules returns the node's rules, with their patterns as they were typed.
func (n *Node) Rules() []lnetctl.Rule {
	n.mu.Lock()
	defer n.mu.Unlock()
	rules := make([]lnetctl.Rule, len(n.rules))
	for i, r := range n.rules {
		rules[i] = r.Rule
		rules[i].Index = i
	}
	return rules
}

func (n *Node) preferred(destination string) []string {
	var newest preference
	if len(n.preferences) > 0 {
		nid, _ := lnetctl.ParseNID(destination)
		for _, p := range n.preferences {
			if p.order > newest.order && p.peers.Matches(nid) {
				newest = p
			}
		}
	}
	return newest.routers
}

// gatewayNames returns the primary NID of every route's gateway.
func (n *Node) gatewayNames() []lnetctl.NID {
	names := make([]lnetctl.NID, len(n.table.routes))
	for i, r := range n.table.routes {
		names[i], _ = lnetctl.ParseNID(n.network.primary(r.Gateway))
	}
	return names
}

// apply sets or clears the preference of a rule's peers. A rule that names no gateway does neither.
func (n *Node) apply(r rule, gateways []lnetctl.NID, revert bool) {
	var routers []string
	for _, name := range gateways {
		if r.Routers != "" && r.Destination != "" && r.routers.Matches(name) {
			routers = append(routers, name.String())
		}
	}
	if routers == nil {
		return
	}
	if revert {
		routers = nil
	}
	if n.preferences == nil {
		n.preferences = map[string]preference{}
	}
	n.applications++
	n.preferences[r.Destination] = preference{r.destination, routers, n.applications}
}

func (n *Node) addRule(c *call) lustre.Output {
	added := rule{Rule: lnetctl.Rule{Source: c.options["src"], Destination: c.options["dst"], Routers: c.options["rte"]}}
	for name, pattern := range map[string]*lnetctl.Pattern{"dst": &added.destination, "rte": &added.routers} {
		var err error
		*pattern, err = lnetctl.ParsePattern(c.options[name])
		if err != nil && c.options[name] != "" {
			return failOldStyle("add", "udsp", failure{-22, `"failed to parse ` + name + ` parameter"`})
		}
	}
	if slices.ContainsFunc(n.rules, func(r rule) bool { return r.Rule == added.Rule }) {
		return failOldStyle("add", "udsp", failure{-114, `"cannot add udsp: Operation already in progress"`})
	}
	at, err := strconv.Atoi(c.options["idx"])
	if err != nil || at < 0 || at > len(n.rules) {
		at = len(n.rules)
	}
	n.rules = slices.Insert(n.rules, at, added)
	gateways := n.gatewayNames()
	for _, r := range slices.Backward(n.rules) {
		n.apply(r, gateways, false)
	}
	c.change = &Change{}
	return lustre.Output{}
}

func (n *Node) deleteRule(c *call) lustre.Output {
	at, err := strconv.Atoi(c.options["idx"])
	if _, all := c.options["all"]; all || at < 0 {
		n.rules, n.preferences = nil, nil
	} else if err != nil || at >= len(n.rules) {
		return failOldStyle("add", "udsp", failure{-1, `"cannot del udsp: No such file or directory"`})
	} else {
		n.apply(n.rules[at], n.gatewayNames(), true)
		n.rules = slices.Delete(n.rules, at, at+1)
	}
	c.change = &Change{}
	return lustre.Output{}
}

func (n *Node) showRules(*call) lustre.Output {
	var text strings.Builder
	for i, r := range n.rules {
		if i == 0 {
			text.WriteString("udsp:\n")
		}
		fmt.Fprintf(&text, "    - idx: %d\n", i)
		for _, part := range [][2]string{{"src", r.Source}, {"dst", r.Destination}, {"rte", r.Routers}} {
			switch {
			case len(part[1])+strings.Count(part[1], ",")+strings.Count(part[1], ".") >= 128: // its buffer is full
				return failOldStyle("show", "udsp", failure{-105, `"out of memory"`})
			case part[1] != "":
				fmt.Fprintf(&text, "      %s: %s\n", part[0], garble(part[1]))
			case !n.netlink():
				fmt.Fprintf(&text, "      %s: NA\n", part[0])
			}
		}
	}
	return printed(text.String())
}

// garble prints a pattern as the tool does: a single number in a list is followed by
// a dot, not a comma, and does not open the bracket.
func garble(pattern string) string {
	address, net, found := strings.Cut(pattern, "@")
	if !found {
		return pattern
	}
	fields := strings.Split(strings.ReplaceAll(address, "*", "[0-255]"), ".")
	for i, field := range fields {
		shown := ""
		for position, item := range strings.Split(strings.Trim(field, "[]"), ",") {
			switch {
			case !strings.Contains(item, "-"):
				shown += item + "."
			case position == 0:
				shown += "[" + item + ","
			default:
				shown += item + ","
			}
		}
		fields[i] = shown[:len(shown)-1]
		if strings.Contains(field, "-") {
			fields[i] += "]"
		}
	}
	return strings.Join(fields, ".") + "@" + net
}
