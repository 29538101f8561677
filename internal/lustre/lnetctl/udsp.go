package lnetctl

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// ErrNoUDSP means that the tool is older than selection rules, which came with Lustre 2.15.
var ErrNoUDSP = errors.New("this node's lnetctl has no udsp command, which came with Lustre 2.15")

// Rule is a user-defined selection policy, as the tool shows it. Parts that it lacks are empty.
type Rule struct {
	// Index shifts whenever an earlier rule is added or deleted.
	Index                        int
	Source, Destination, Routers string
}

// Rules returns all of the node's rules, in order, or ErrNoUDSP.
func (t Tool) Rules(ctx context.Context) ([]Rule, error) {
	output, err := t.run(ctx, "udsp", "show")
	if strings.Contains(string(output.Stdout), "Try interactive use") {
		return nil, ErrNoUDSP // the tool has answered with the commands that it does have
	}
	if err != nil {
		return nil, err
	}
	return ParseRules(output.Stdout)
}

// ParseRules reads the output of "lnetctl udsp show".
func ParseRules(text []byte) ([]Rule, error) {
	entries, err := records(text, "udsp", "idx", "src", "dst", "rte")
	if err != nil {
		return nil, err
	}
	rules := make([]Rule, len(entries))
	for i, entry := range entries {
		index, err := strconv.Atoi(entry[0])
		if err != nil || index < 0 {
			return nil, fmt.Errorf("lnetctl udsp show: rule %d has the index %q", i+1, excerpt(entry[0]))
		}
		for at, part := range entry {
			if part == "NA" {
				entry[at] = ""
			}
		}
		rules[i] = Rule{index, entry[1], entry[2], entry[3]}
	}
	return rules, nil
}

// AddRule makes the node prefer some routers, named by their primary NIDs, for some peers.
// The rule goes last. LNet then applies every rule anew, to the routes that exist at that moment.
// Both patterns must be ones that Compress or Hull could have returned.
func (t Tool) AddRule(ctx context.Context, destination, routers string) error {
	if err := errors.Join(checkShowable(destination), checkShowable(routers)); err != nil {
		return err
	}
	_, err := t.run(ctx, "udsp", "add", "--dst", destination, "--rte", routers)
	return err
}

// DeleteRule deletes the rule that has an index now. The peers that it matched lose all preferred
// routers, even those of other rules, but only if one of its own routers still has a route.
func (t Tool) DeleteRule(ctx context.Context, index int) error {
	if index < 0 {
		return fmt.Errorf("a rule's index cannot be %d", index)
	}
	_, err := t.run(ctx, "udsp", "del", "--idx", strconv.Itoa(index))
	return err
}
