package leader_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"ostler.example/ostler/internal/lustre/lnetsim"
	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func (w *world) assertions() []verb {
	const step = 100 * time.Millisecond
	return []verb{
		{"expect TEXT", func(args []string) error { return w.check(args[0]) }},
		{"within TIME expect TEXT", func(args []string) error {
			for end := time.Now().Add(w.duration(args[0])); w.check(args[1]) != nil && time.Now().Before(end); {
				w.wait(step)
			}
			return w.check(args[1])
		}},
		{"for TIME expect TEXT", func(args []string) error {
			for end := time.Now().Add(w.duration(args[0])); w.check(args[1]) == nil && time.Now().Before(end); {
				w.wait(step)
			}
			return w.check(args[1])
		}},
	}
}

func (w *world) check(line string) error {
	return runVerb([]verb{
		{"data of CLIENTS and SERVERS through ROUTERS", func(args []string) error {
			want := w.expand(args[2])
			return w.eachPath(args[0], args[1], func(got []string) bool { return slices.Equal(got, want) })
		}},
		{"data of CLIENTS and SERVERS avoids ROUTERS", func(args []string) error {
			avoided := w.expand(args[2])
			return w.eachPath(args[0], args[1], func(got []string) bool {
				return len(got) > 0 && !slices.ContainsFunc(got, func(name string) bool { return slices.Contains(avoided, name) })
			})
		}},
		{"routes of NODES to NET through ROUTERS", func(args []string) error { return w.checkRoutes(args[0], args[1], w.expand(args[2])) }},
		{"routers ROUTERS STATE", func(args []string) error { return w.checkRouters(w.expand(args[0]), args[1]) }},
		{"settled", func([]string) error { return w.checkSettled() }},
		{"no changes", func([]string) error {
			if changes := w.takeChanges(); changes > 0 {
				w.Fatalf("lnetctl has changed something %d times", changes)
			}
			return nil
		}},
		{"some changes", func([]string) error {
			if w.takeChanges() == 0 {
				return fmt.Errorf("lnetctl has changed nothing")
			}
			return nil
		}},
	}, line)
}

// eachPath judges the routers of each client and server: those of reads, and those of writes.
func (w *world) eachPath(clients, servers string, good func(routers []string) bool) error {
	for _, clientName := range w.expand(clients) {
		for _, serverName := range w.expand(servers) {
			client, server := w.node(clientName), w.node(serverName)
			for kind, routers := range map[string][]*lnetsim.Node{
				"reads": w.machine.LNet.Carriers(client, server), "writes": w.machine.LNet.WriteCarriers(client, server),
			} {
				var names []string
				for _, router := range routers {
					names = append(names, router.Name)
				}
				if !good(names) {
					return fmt.Errorf("the %s of %s on %s go through %v", kind, clientName, serverName, names)
				}
			}
		}
	}
	return nil
}

func (w *world) checkRoutes(nodes, net string, want []string) error {
	for _, name := range w.expand(nodes) {
		var got []string
		for _, route := range w.node(name).Routes() {
			if route.Net == net {
				got = append(got, w.machine.LNet.Owner(route.Gateway).Name)
			}
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			return fmt.Errorf("%s has routes through %v", name, got)
		}
	}
	return nil
}

func (w *world) checkRouters(names []string, state string) error {
	if w.leader == nil {
		return errNoController
	}
	list, err := w.routes.ListRouters(w.Context(), &pb.ListRoutersRequest{})
	for _, router := range list.GetRouters() {
		if slices.Contains(names, router.GetName()) && router.GetState() != state {
			return fmt.Errorf("%s is %s: %s", router.GetName(), router.GetState(), router.GetReason())
		}
	}
	return err
}

func (w *world) checkSettled() error {
	if w.leader == nil {
		return errNoController
	}
	response, err := w.routes.GetRollout(w.Context(), &pb.GetRolloutRequest{})
	connected := int(response.GetRollout().GetClients().GetConnected() + response.GetRollout().GetServers().GetConnected())
	for name := range w.killAgent {
		if !w.node(name).Router && name != "mds1" {
			connected--
		}
	}
	if rollout := response.GetRollout(); err == nil && (!rollout.GetSettled() || len(rollout.GetProblems()) > 0 || connected < 0) {
		return fmt.Errorf("the roll-out is at %v", rollout)
	}
	// A router that dies before its agent's first report has no silence to be judged by.
	list, listErr := w.routes.ListRouters(w.Context(), &pb.ListRoutersRequest{})
	for _, router := range list.GetRouters() {
		if w.killAgent[router.GetName()] != nil && !router.GetReporting() {
			return fmt.Errorf("%s is not reporting yet", router.GetName())
		}
	}
	return cmp.Or(err, listErr)
}

// checkTables compares every client's real table with the routes that the controller has in force,
// and wants its data to take the routers that those routes prefer.
func (w *world) checkTables() error {
	state := site.NewState(w.site)
	w.leader.Overlay(state)
	for id, node := range w.site.Nodes {
		if node.Role != site.RoleCompute {
			continue
		}
		var got, want []string
		for _, route := range w.node(node.Name).Routes() {
			got = append(got, fmt.Sprint(route.Net, " ", route.Priority, " ", w.machine.LNet.Owner(route.Gateway).Name))
		}
		for net, rows := range state.Routes.Rows {
			for _, row := range rows {
				for _, router := range row.Routers {
					if row.Clients.Has(site.NodeID(id)) {
						want = append(want, fmt.Sprint(w.site.Nets[net].Name, " ", row.Priority, " ", w.site.Routers[router].Name))
					}
				}
			}
		}
		slices.Sort(got)
		if slices.Sort(want); !slices.Equal(got, want) {
			return fmt.Errorf("%s has the routes %s, and not %s", node.Name, strings.Join(got, ", "), strings.Join(want, ", "))
		}
		for _, server := range w.expand("oss[1-3]") {
			client, server := w.node(node.Name), w.node(server)
			if !slices.Equal(client.Gateways(server.NIDs[0]), w.machine.LNet.Carriers(client, server)) {
				return fmt.Errorf("%s and %s prefer different routers; the server has %v and %v", client.Name, server.Name, server.Routes(), server.Rules())
			}
		}
	}
	return nil
}
