package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"text/tabwriter"
	"time"

	"google.golang.org/grpc"

	"ostler.example/ostler/agent"
	"ostler.example/ostler/integration/internal/rig"
	"ostler.example/ostler/internal/lustre/lnetsim"
	"ostler.example/ostler/internal/simnode"
	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/transport"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// maxDeaths, of each kind, leaves every client a backup and stays under the cap on suspicion.
const maxDeaths = storageNets

const askEvery = 250 * time.Millisecond

// failoverBench runs a real controller, and the real agent code on simulated nodes in this process.
type failoverBench struct {
	agents, deaths int
	commandTime    time.Duration
	ostler         string

	routes  pb.RouteServiceClient
	watcher watcher
}

func runFailover(ctx context.Context, args []string, out io.Writer) error {
	var b failoverBench
	flags := flag.NewFlagSet("failover", flag.ContinueOnError)
	flags.IntVar(&b.agents, "agents", 500, "agents in all: 48 routers, 48 servers, and the rest clients")
	flags.IntVar(&b.deaths, "deaths", maxDeaths, "routers that die in each of the two ways")
	flags.DurationVar(&b.commandTime, "command-time", 10*time.Millisecond, "how long each run of lnetctl takes")
	flags.StringVar(&b.ostler, "ostler", "", "`path` of the ostler program (default: build it)")
	target := flags.Duration("target", 3*time.Second, "fail if a 99th percentile is above this; 0 for no target")
	limit := flags.Duration("timeout", 10*time.Minute, "give up after this long")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if b.agents < otherAgents+routersPerNet || b.deaths < 1 || b.deaths > maxDeaths {
		return fmt.Errorf("give at least %d agents, and 1 to %d deaths", otherAgents+routersPerNet, maxDeaths)
	}
	ctx, cancel := context.WithTimeout(ctx, *limit)
	defer cancel()
	stop, err := b.start(ctx)
	defer stop()
	if err != nil {
		return err
	}

	results := map[bool][]departure{}
	for death := range 2 * b.deaths {
		silent := death%2 == 1
		router := routerName(death/2, death%2*routersPerNet/2)
		departures, err := b.kill(ctx, router, silent)
		if err != nil {
			return fmt.Errorf("after the death of %s: %w", router, err)
		}
		results[silent] = append(results[silent], departures...)
	}
	fmt.Fprintf(out, "%d agents; %d deaths of each kind; lnetctl takes %v a command.\n", b.agents, b.deaths, b.commandTime)
	fmt.Fprintln(out, "Seconds from the death until a node's table is off the router. This times table changes, not the recovery of I/O.")
	if worst := printDepartures(out, results); *target > 0 && worst > *target {
		return fmt.Errorf("a 99th percentile is %v, above the target of %v", worst.Round(time.Millisecond), *target)
	}
	return nil
}

// start returns once every agent has applied its share. Call stop even after an error.
func (b *failoverBench) start(ctx context.Context) (stop func(), err error) {
	var undo []func()
	stop = func() {
		for _, step := range slices.Backward(undo) {
			step()
		}
	}
	dir, err := os.MkdirTemp("", "ostler-failover-")
	if err != nil {
		return stop, err
	}
	undo = append(undo, func() { os.RemoveAll(dir) })
	if b.ostler == "" {
		b.ostler = filepath.Join(dir, "ostler")
		if err := rig.Build(dir, "", "cmd/ostler"); err != nil {
			return stop, err
		}
	}
	bundle, names := failoverSite(b.agents)
	site := filepath.Join(dir, "site", "site.yaml")
	address, err := rig.Address()
	if err := errors.Join(err, sitefile.WriteBundle(filepath.Dir(site), bundle, false)); err != nil {
		return stop, err
	}
	controller := &rig.Process{Path: b.ostler, LogFile: filepath.Join(dir, "controller.log"), Args: []string{
		"controller", "--site", site, "--data-dir", filepath.Join(dir, "data"), "--listen", address, "--http", "", "--insecure",
	}}
	if err := controller.Start(); err != nil {
		return stop, err
	}
	undo = append(undo, controller.Kill)
	conn, err := transport.Client{Controllers: []string{address}, Insecure: true}.Dial()
	if err != nil {
		return stop, err
	}
	undo = append(undo, func() { conn.Close() })
	b.routes = pb.NewRouteServiceClient(conn)
	err = until(ctx, askEvery, func() (bool, error) {
		if !controller.Running() {
			return false, fmt.Errorf("the controller has ended:\n%s", controller.Log())
		}
		_, err := b.routes.SetApplying(ctx, &pb.SetApplyingRequest{On: true})
		return err == nil, nil
	})
	if err != nil {
		return stop, err
	}
	s, err := sitefile.Parse(bundle)
	if err != nil {
		return stop, err
	}
	var agents sync.WaitGroup
	running, fail := context.WithCancelCause(ctx)
	undo = append(undo, agents.Wait, func() { fail(nil) })
	// The stand-in LNet notices no fault by itself, so only ostler can take a node off a router.
	b.watcher.agents = names
	b.watcher.machine = simnode.New(s, lnetsim.Options{CommandTime: b.commandTime, Oblivious: true, Changed: b.watcher.changed})
	for _, name := range names {
		node := b.watcher.machine.Node(name)
		client := transport.Client{Controllers: []string{address}, Insecure: true, Options: []grpc.DialOption{grpc.WithContextDialer(dialFrom(node.LNet))}}
		agents.Go(func() {
			fail(agent.Run(running, agent.Config{Name: name, Client: client, Root: node, Runner: node, Apply: true}))
		})
	}
	err = b.settle(running)
	return stop, errors.Join(err, context.Cause(running))
}

// dialFrom makes a node's connections. When the node loses power they fall silent, and the controller gets no reset.
func dialFrom(node *lnetsim.Node) func(context.Context, string) (net.Conn, error) {
	return func(ctx context.Context, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		return nodeConn{conn, node}, err
	}
}

type nodeConn struct {
	net.Conn
	node *lnetsim.Node
}

func (c nodeConn) Write(data []byte) (int, error) {
	if c.node.Silent() {
		return len(data), nil
	}
	return c.Conn.Write(data)
}

func (b *failoverBench) settle(ctx context.Context) error {
	var rollout *pb.Rollout
	err := until(ctx, askEvery, func() (bool, error) {
		response, err := b.routes.GetRollout(ctx, &pb.GetRolloutRequest{}, grpc.WaitForReady(true))
		if err == nil {
			rollout = response.GetRollout()
		}
		applied := int(rollout.GetClients().GetApplied() + rollout.GetServers().GetApplied())
		return err == nil && rollout.GetSettled() && applied == b.agents-storageNets*routersPerNet, nil
	})
	if err != nil {
		return fmt.Errorf("the roll-out stopped at %v: %w", rollout, err)
	}
	return nil
}

// kill returns the affected nodes once all have left the router and nothing changes any more.
func (b *failoverBench) kill(ctx context.Context, router string, silent bool) (departures []departure, err error) {
	b.watcher.kill(router, silent)
	departures = b.watcher.departures()
	if !slices.ContainsFunc(departures, func(d departure) bool { return d.Server }) || !slices.ContainsFunc(departures, func(d departure) bool { return !d.Server }) {
		return nil, errors.New("it was not in use on both sides")
	}
	allOff := func() (bool, error) {
		departures = b.watcher.departures()
		return !slices.ContainsFunc(departures, func(d departure) bool { return !d.Off }), nil
	}
	if err := until(ctx, askEvery, allOff); err != nil {
		return nil, fmt.Errorf("some nodes are still on it: %w", err)
	}
	if err := b.settle(ctx); err != nil {
		return nil, err
	}
	err = until(ctx, askEvery, allOff)
	return departures, err
}

// printDepartures returns the worst 99th percentile.
func printDepartures(out io.Writer, results map[bool][]departure) (worst time.Duration) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprintln(table, "DEATH\tNODES\tCOUNT\tP50\tP99\tMAX\tLAST CHANGE")
	for _, silent := range []bool{false, true} {
		for _, server := range []bool{false, true} {
			var times []float64
			var last time.Duration
			for _, d := range results[silent] {
				if d.Server == server {
					times, last = append(times, d.After.Seconds()), max(last, d.LastChange)
				}
			}
			worst = max(worst, time.Duration(percentile(times, 0.99)*float64(time.Second)))
			fmt.Fprintf(table, "%s\t%s\t%d\t%.2f\t%.2f\t%.2f\t%.2f\n",
				map[bool]string{false: "link down", true: "silence"}[silent], map[bool]string{false: "clients", true: "servers"}[server],
				len(times), percentile(times, 0.5), percentile(times, 0.99), percentile(times, 1), last.Seconds())
		}
	}
	return worst
}
