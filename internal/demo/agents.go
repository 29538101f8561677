package demo

import (
	"context"
	"net"
	"slices"

	"ostler.example/ostler/agent"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// Agents on compute nodes are optional; a few are enough to survey OSTs, ping routers and show links.
// The other two limits keep the largest sites within a laptop's means.
const (
	computeAgents = 64
	routerAgents  = 600
	serverAgents  = 600
)

// spreadOver picks up to count of the items, evenly.
func spreadOver(items []string, count int) []string {
	picked := make([]string, min(count, len(items)))
	for i := range picked {
		picked[i] = items[i*len(items)/len(picked)]
	}
	return picked
}

func (d *demo) startAgents(ctx context.Context) error {
	var routers, servers []string
	for _, router := range d.site.Routers {
		routers = append(routers, router.Name)
	}
	for _, server := range d.site.Servers {
		servers = append(servers, server.Name)
	}
	routers, servers, compute := spreadOver(routers, routerAgents), spreadOver(servers, serverAgents), spreadOver(d.compute, computeAgents)
	for _, name := range slices.Concat(routers, servers, compute) {
		if d.stopAgent[name] == nil {
			d.startAgent(ctx, name)
		}
	}
	status := pb.NewStatusServiceClient(d.conn)
	err := await(ctx, "every agent has connected", func(ctx context.Context) bool {
		// Advice that is given before the servers have read their routes would soon be taken back.
		if slices.ContainsFunc(servers, func(name string) bool { return d.machine.Node(name).LNet.Commands() < 2 }) {
			return false
		}
		response, _ := status.GetStatus(ctx, &pb.GetStatusRequest{})
		connected := 0
		for _, count := range response.GetAgents() {
			connected += int(count.GetConnected())
		}
		return connected >= len(d.stopAgent)
	})
	if err != nil {
		return err
	}
	where := counted(len(servers), "server") + " and " + counted(len(compute), "compute node")
	if len(routers) > 0 {
		where = counted(len(routers), "router") + ", " + where
	}
	d.say("   %s report to it over gRPC, from %s.", counted(len(d.stopAgent), "agent"), where)
	return nil
}

func (d *demo) startAgent(ctx context.Context, name string) {
	node := d.machine.Node(name)
	ctx, d.stopAgent[name] = context.WithCancel(ctx)
	d.running.Go(func() {
		if err := agent.Run(ctx, agent.Config{Name: name, Root: node, Runner: node, Client: d.client, Apply: true}); err != nil {
			d.config.Log.Error("an agent did not start", "node", name, "error", err)
		}
	})
}

// dialable turns an address that stands for every interface into that of loopback.
func dialable(address string) string {
	if host, port, _ := net.SplitHostPort(address); net.ParseIP(host).IsUnspecified() {
		return net.JoinHostPort("127.0.0.1", port)
	}
	return address
}
