package lnetsim

import (
	"context"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"time"

	"ostler.example/ostler/internal/lustre"
	"ostler.example/ostler/internal/lustre/lnetctl"
)

// call is one run of lnetctl.
type call struct {
	object, verb string
	options      map[string]string
	change       *Change // set by a command that took effect
}

func parseCall(args []string) *call {
	c := &call{options: map[string]string{}}
	for i := 0; i < len(args); i++ {
		switch name, isOption := strings.CutPrefix(args[i], "--"); {
		case args[i] == "-v" || name == "verbose":
			c.options["verbose"] = "1"
		case isOption && i+1 < len(args) && name != "all":
			c.options[name] = args[i+1]
			i++
		case isOption:
			c.options[name] = ""
		case c.object == "":
			c.object = args[i]
		case c.verb == "":
			c.verb = args[i]
		}
	}
	return c
}

// Run runs lnetctl's route and udsp commands, ping, "peer show --nid" and "net show".
func (n *Node) Run(ctx context.Context, tool string, args ...string) (lustre.Output, error) {
	if tool != "lnetctl" {
		return lustre.Output{}, fmt.Errorf("%s: %w", tool, fs.ErrNotExist)
	}
	if err := pause(ctx, n.network.options.CommandTime); err != nil {
		return lustre.Output{}, err
	}
	c := parseCall(args)
	n.mu.Lock()
	n.commands++
	if turn := n.commands; c.object == "ping" && !n.unprivileged {
		n.mu.Unlock()
		return n.ping(ctx, c, turn)
	}
	output := n.execute(c)
	n.mu.Unlock()
	if changed := n.network.options.Changed; changed != nil && c.change != nil {
		c.change.Command = strings.Join(args, " ")
		changed(n, *c.change)
	}
	return output, nil
}

func (n *Node) execute(c *call) lustre.Output {
	commands := map[string]func(*call) lustre.Output{
		"route show": n.showRoutes, "route add": n.addRoute, "route del": n.deleteRoute,
		"udsp show": n.showRules, "udsp add": n.addRule, "udsp del": n.deleteRule,
		"peer show": n.showPeer, "net show": n.showNets,
	}
	command := commands[c.object+" "+c.verb]
	switch {
	case c.object == "udsp" && n.release < 15, command == nil && c.object != "ping":
		const help = "Try interactive use without arguments or use one of:\n\"lnet\"\n\"route\"\n\"net\"\n\"peer\"\n\"ping\"\nas argument.\n"
		return lustre.Output{Stdout: []byte(help), Exit: 255}
	case n.unprivileged:
		return n.deny(c)
	}
	return command(c)
}

func pause(ctx context.Context, length time.Duration) error {
	if length > 0 {
		select {
		case <-time.After(length):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// netlink reports whether the tool is of the generation, from 2.16, that prints YAML through libyaml.
func (n *Node) netlink() bool { return n.release >= 16 }

// failure is an errno and its description.
type failure struct {
	errno  int
	reason string
}

// fail words a failure as the node's version does.
func (n *Node) fail(c *call, older, newer failure) lustre.Output {
	if n.netlink() {
		text := fmt.Sprintf("---\n%s:\n-     %s:\n      errno: %d\n      descr: ! %q\n...\n", c.verb, c.object, newer.errno, newer.reason)
		return lustre.Output{Stderr: []byte(text), Exit: 234}
	}
	return failOldStyle(c.verb, c.object, older)
}

func failOldStyle(verb, object string, f failure) lustre.Output {
	text := fmt.Sprintf("%s:\n    - %s:\n          errno: %d\n          descr: %s\n", verb, object, f.errno, f.reason)
	return lustre.Output{Stderr: []byte(text), Exit: 256 + f.errno}
}

func (n *Node) deny(c *call) lustre.Output {
	reason := c.object + " operation failed: Permission denied"
	if c.verb == "show" {
		reason = `"cannot get ` + c.object + `s: Permission denied"`
	}
	output := n.fail(c, failure{-13, reason}, failure{-1, "Operation not permitted"})
	if !n.netlink() {
		const hint = "opening /dev/lnet failed: Permission denied\nhint: the kernel modules may not be loaded\n"
		output.Stderr = append([]byte(hint), output.Stderr...)
	}
	return output
}

func printed(text string) lustre.Output { return lustre.Output{Stdout: []byte(text)} }

func (n *Node) ping(ctx context.Context, c *call, turn int) (lustre.Output, error) {
	if _, err := lnetctl.ParseNID(c.verb); err != nil || !n.answered(c.verb, turn) {
		seconds, _ := strconv.Atoi(c.options["timeout"])
		if err := pause(ctx, time.Duration(max(seconds, 1))*time.Second); err != nil {
			return lustre.Output{}, err
		}
		reason := "failed to ping " + c.verb + ": Input/output error"
		if n.netlink() {
			return lustre.Output{Stdout: []byte("manage:\n- ping:\n  errno: -5\n  descr: ! '" + reason + "'\n"), Exit: 255}, nil
		}
		return failOldStyle("manage", "ping", failure{-1, reason + "\n                 "}), nil
	}
	head, item := "ping:\n    - primary nid: %s\n      Multi-Rail: True\n      peer ni:\n", "        - nid: "
	if n.netlink() {
		head, item = "ping:\n- primary nid: %s\n  Multi-Rail: true\n  peer_ni:\n", "  - nid: "
	}
	return printed(fmt.Sprintf(head, c.verb) + item + strings.Join(n.network.Owner(c.verb).NIDs, "\n"+item) + "\n"), nil
}

func (n *Node) showPeer(c *call) lustre.Output {
	peer := n.network.Owner(c.options["nid"])
	if peer == nil {
		return n.fail(c, failure{-2, `"cannot get peer information: No such file or directory"`}, failure{-2, "No peers found"})
	}
	head, item := "peer:\n    - primary nid: %s\n      Multi-Rail: True\n      peer ni:\n", "        - nid: %s\n          state: NA\n"
	if n.netlink() {
		head, item = "peer:\n-     primary nid: %s\n      Multi-Rail: true\n      peer ni:\n", "      -     nid: %s\n            state: NA\n"
	}
	text := fmt.Sprintf(head, peer.NIDs[0])
	for _, nid := range peer.NIDs {
		text += fmt.Sprintf(item, nid)
	}
	return printed(text)
}

func (n *Node) showNets(*call) lustre.Output {
	head := "    - net type: %s\n      local NI(s):\n        - nid: %s\n          status: %s\n"
	device := "          interfaces:\n              0: eth%d\n"
	if n.netlink() {
		head = "-     net type: %s\n      local NI(s):\n      -     nid: %s\n            status: %s\n"
		device = "            interfaces:\n                  0: eth%d\n"
	}
	text := "net:\n" + fmt.Sprintf(head, "lo", "0@lo", "up")
	for i, nid := range n.NIDs {
		text += fmt.Sprintf(head, netOf(nid), nid, upOrDown(n.LinkUp(nid))) + fmt.Sprintf(device, i)
	}
	return printed(text)
}

func upOrDown(up bool) string {
	if up {
		return "up"
	}
	return "down"
}
