package lnetsim_test

import (
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"ostler.example/ostler/internal/lustre"
	"ostler.example/ostler/internal/lustre/lnetctl"
	"ostler.example/ostler/internal/lustre/lnetsim"
	"ostler.example/ostler/internal/testenv"
)

// lab is the network on which the captures were made.
type lab struct {
	*lnetsim.Network
	client, server, router1, router2 *lnetsim.Node
}

func newLab(version string) lab {
	w := lnetsim.NewNetwork(lnetsim.Options{})
	l := lab{
		Network: w,
		client:  w.Add(lnetsim.Host{Name: "client", Version: version, NIDs: []string{"10.1.0.11@tcp1"}}),
		server:  w.Add(lnetsim.Host{Name: "server", Version: version, NIDs: []string{"10.0.0.10@tcp"}}),
		router1: w.Add(lnetsim.Host{Name: "router1", Version: version, NIDs: []string{"10.1.0.1@tcp1", "10.0.0.1@tcp"}, Router: true}),
		router2: w.Add(lnetsim.Host{Name: "router2", Version: version, NIDs: []string{"10.1.0.2@tcp1", "10.0.0.2@tcp"}, Router: true}),
	}
	l.prioritise(l.client, 0, 10)
	l.prioritise(l.server, 0, 10)
	return l
}

// prioritise gives a node a route through router1 and, if there is a second priority, router2.
func (l lab) prioritise(node *lnetsim.Node, priorities ...uint32) {
	net, side := "tcp", 0
	if node == l.server {
		net, side = "tcp1", 1
	}
	var routes []lnetctl.Route
	for i, priority := range priorities {
		routes = append(routes, lnetctl.Route{Net: net, Gateway: l.Node("router" + strconv.Itoa(i+1)).NIDs[side], Hops: 1, Priority: priority})
	}
	node.Install(routes...)
}

func run(t *testing.T, node *lnetsim.Node, command string) lustre.Output {
	t.Helper()
	if command == "cat /sys/kernel/debug/lnet/routes" {
		return lustre.Output{Stdout: node.RoutesFile()}
	}
	words := strings.Fields(command)
	output, err := node.Run(t.Context(), words[0], words[1:]...)
	if err != nil {
		t.Fatalf("%s: %v", command, err)
	}
	return output
}

// eachCapture runs a test for each version that was captured.
func eachCapture(t *testing.T, test func(t *testing.T, l lab, read func(name string) string)) {
	for _, version := range []string{"2.15.8", "2.17.0"} {
		t.Run(version, func(t *testing.T) {
			folder := testenv.Shared(t, "samples", "lustre", version)
			synctest.Test(t, func(t *testing.T) {
				test(t, newLab(version), func(name string) string {
					text, err := os.ReadFile(folder + "/" + name + ".txt")
					if err != nil {
						t.Fatal(err)
					}
					return string(text)
				})
			})
		})
	}
}

// unordered hides the order of routes, which in LNet is random, and nothing else.
func unordered(text string) []string {
	entries := regexp.MustCompile(`(?m)^[ -]*net: .*\n(      .*\n)*|^.*\n`).FindAllString(text, -1)
	slices.Sort(entries)
	return entries
}

func TestPrintsWhatWasCaptured(t *testing.T) {
	eachCapture(t, func(t *testing.T, l lab, read func(string) string) {
		same := func(node *lnetsim.Node, command, name string) {
			t.Helper()
			if diff := cmp.Diff(unordered(read(name)), unordered(string(run(t, node, command).Stdout))); diff != "" {
				t.Errorf("%s differs from %s (-real +stand-in):\n%s", command, name, diff)
			}
		}
		tables := func(state string) {
			t.Helper()
			same(l.client, "lnetctl route show", "lnetctl-route-show.client"+state)
			same(l.client, "lnetctl route show -v", "lnetctl-route-show-v.client"+state)
			same(l.client, "cat /sys/kernel/debug/lnet/routes", "debugfs-routes.client"+state)
		}
		tables("")
		same(l.server, "lnetctl route show -v", "lnetctl-route-show-v.server")
		same(l.client, "lnetctl ping 10.1.0.1@tcp1", "lnetctl-ping")
		same(l.client, "lnetctl net show", "lnetctl-net-show.client")
		same(l.router1, "lnetctl net show", "lnetctl-net-show.router")
		run(t, l.server, "lnetctl udsp add --dst 10.1.0.[8-15]@tcp1 --rte 10.1.0.1@tcp1")
		same(l.server, "lnetctl udsp show", "lnetctl-udsp-show")

		l.router1.SetLink("10.0.0.1@tcp", false)
		time.Sleep(2 * time.Second)
		tables(".far-side-down")
		l.router1.SetLink("10.0.0.1@tcp", true)
		l.router1.SetSilent(true)
		time.Sleep(50 * time.Second)
		tables("")
		time.Sleep(30 * time.Second)
		tables(".router-down")
		same(l.server, "lnetctl route show -v", "lnetctl-route-show-v.server.router-down")
	})
}

var exchange = regexp.MustCompile(`(?ms)^(client|server)\$ (.*?)\n(.*?)^\[exit (-?\d+)\]`)

// ostler imports nothing and never sets a route's state, so those parts of the transcript are left out.
func TestReplaysTheRouteCommands(t *testing.T) {
	eachCapture(t, func(t *testing.T, l lab, read func(string) string) {
		const asUser = "setpriv --reuid 1000 --regid 1000 --clear-groups "
		replayed := 0
		for section := range strings.SplitSeq(read("transcript-route-commands"), "## ") {
			if strings.Contains(section, "import") || strings.Contains(section, "set_route") {
				continue
			}
			for _, parts := range exchange.FindAllStringSubmatch(section, -1) {
				line, unprivileged := strings.CutPrefix(parts[2], asUser)
				if unprivileged && !strings.HasPrefix(line, "lnetctl route") {
					continue
				}
				l.client.SetUnprivileged(unprivileged)
				var got string
				var exit int
				for command := range strings.SplitSeq(line, "; ") {
					if seconds, sleeps := strings.CutPrefix(command, "sleep "); sleeps {
						length, _ := time.ParseDuration(seconds + "s")
						time.Sleep(length)
						continue
					}
					output := run(t, l.client, command)
					got, exit = got+string(output.Stdout), output.Exit
					for complaint := range strings.Lines(string(output.Stderr)) {
						got += "[stderr] " + complaint
					}
				}
				if diff := cmp.Diff(unordered(parts[3]), unordered(got)); diff != "" || strconv.Itoa(exit) != parts[4] {
					t.Errorf("%s: exit %d, really %s; output (-real +stand-in):\n%s", line, exit, parts[4], diff)
				}
				replayed++
			}
		}
		if replayed < 18 {
			t.Errorf("only %d commands were replayed", replayed)
		}
	})
}

var transfer = regexp.MustCompile(`(write|read) 16 MiB: exit 0; route_length grew by router1 (\d+) router2 (\d+)`)

// Whichever router really carried a transfer must be among those that the stand-in names,
// and it may name two only where the server's priorities are equal.
func TestNamesTheRouterThatReallyCarriedTheData(t *testing.T) {
	setups := map[string][2][]uint32{ // the client's priorities and the server's
		"## equal priorities on both sides":           {{0, 0}, {0, 0}},
		"## client prefers router1 (0 vs 10)":         {{0, 10}, {0, 0}},
		"## client prefers router1; server prefers":   {{0, 10}, {10, 0}},
		"## client prefers router2; server prefers":   {{10, 0}, {0, 10}},
		"## client has ONLY router1":                  {{0}, {10, 0}},
		"## client has both routes":                   {{0, 10}, {10, 0}},
		"## client prefers router1, server equal":     {{0, 10}, {0, 0}},
		"## server prefers router1, client prefers":   {{10, 0}, {0, 10}},
		"## both sides prefer router1; server rule f": {{0, 10}, {0, 10}},
	}
	eachCapture(t, func(t *testing.T, l lab, read func(string) string) {
		checked, equal := 0, false
		for line := range strings.Lines(read("transcript-return-path")) {
			for title, setup := range setups {
				if strings.HasPrefix(line, title) {
					l.prioritise(l.client, setup[0]...)
					l.prioritise(l.server, setup[1]...)
					equal = setup[1][0] == setup[1][1]
				}
			}
			if name, commands, found := strings.Cut(strings.TrimSpace(line), "$ "); found {
				for command := range strings.SplitSeq(commands, "; ") {
					if strings.HasPrefix(command, "lnetctl udsp") {
						run(t, l.Node(name), command)
					} else if command == "ip link set eth0 down" {
						l.Node(name).SetLink(l.Node(name).NIDs[0], false)
						time.Sleep(4 * time.Second)
					}
				}
			}
			parts := transfer.FindStringSubmatch(line)
			if parts == nil {
				continue
			}
			carriers := l.Carriers(l.client, l.server)
			if parts[1] == "write" {
				carriers = l.WriteCarriers(l.client, l.server)
			}
			for i, router := range []*lnetsim.Node{l.router1, l.router2} {
				bytes, _ := strconv.Atoi(parts[2+i])
				if carried, named := bytes > 1<<20, slices.Contains(carriers, router); carried != named && (carried || !equal) {
					t.Errorf("transfer %d, %q: the stand-in names %s: %t", checked, parts[0], router.Name, named)
				}
			}
			checked++
		}
		if checked < 20 {
			t.Errorf("only %d transfers were checked", checked)
		}
	})
}
