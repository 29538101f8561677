package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"

	"ostler.example/ostler/integration/internal/rig"
	"ostler.example/ostler/internal/pki"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/transport"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// scaleBench drives three replicas with generated agents, and judges each by its own CPU time and memory.
// Those depend little on what else runs, so no process needs a priority.
type scaleBench struct {
	sitePath, programs             string
	agents, jobs, launches, deaths int
	window, lease                  time.Duration
	out                            io.Writer
	missed                         []string

	dir        string
	site       *site.Site
	compute    []string
	names      []string // These are the nodes that have agents.
	clients    int      // So many of them are compute nodes.
	cluster    *rig.Cluster
	leader     *rig.Replica
	conn       *grpc.ClientConn // It leads to the leader.
	generators []*generatorProcess
	conditions conditions
}

func runScale(ctx context.Context, args []string, out io.Writer) error {
	b := &scaleBench{out: out}
	flags := flag.NewFlagSet("scale", flag.ContinueOnError)
	flags.StringVar(&b.sitePath, "site", "preset:blue-waters", "site `file` or preset:NAME")
	flags.IntVar(&b.agents, "agents", 0, "leave out compute nodes' agents until there are `n` in all (default none)")
	flags.IntVar(&b.jobs, "jobs", 500, "jobs that run throughout")
	flags.IntVar(&b.launches, "launches", 200, "128-rank jobs whose advice is measured")
	flags.IntVar(&b.deaths, "deaths", 5, "routers that lose power")
	flags.DurationVar(&b.window, "window", 2*time.Minute, "how long the steady state is measured; Go collects garbage at least this often")
	flags.DurationVar(&b.lease, "lease", 3*time.Second, "the controllers' --lease; raise it on a machine that is busy with other work")
	flags.StringVar(&b.programs, "programs", "", "`folder` of ostler and etcd (default: build them)")
	check := flags.Bool("check", true, "fail if a figure misses its target")
	limit := flags.Duration("timeout", 15*time.Minute, "give up after this long")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if b.jobs < 1 || b.launches < 1 || b.deaths < 1 || b.window <= 0 {
		return errors.New("give counts and a window above zero")
	}
	ctx, cancel := context.WithTimeout(ctx, *limit)
	defer b.close()
	defer cancel()
	for _, phase := range []func(context.Context) error{
		b.prepare, b.startControllers, b.startAgents, b.bookJobs,
		b.measureSteady, b.quieten, b.measureAdvice, b.measureLargePlan, b.measureDeaths, b.measureRecovery,
	} {
		if err := phase(ctx); err != nil {
			b.showLogs()
			return err
		}
	}
	if *check && len(b.missed) > 0 {
		return errors.New("missed: " + strings.Join(b.missed, "; "))
	}
	return nil
}

// close needs the generators' context to have ended, which kills them.
func (b *scaleBench) close() {
	for _, p := range b.generators {
		_ = p.Wait() // One that failed has said why.
	}
	if b.conn != nil {
		b.conn.Close()
	}
	if b.cluster != nil {
		b.cluster.Close()
	}
	os.RemoveAll(b.dir)
}

func (b *scaleBench) showLogs() {
	if b.cluster == nil {
		return
	}
	for _, r := range b.cluster.Replicas {
		log := r.Log()
		fmt.Fprintf(os.Stderr, "%s:\n%s", filepath.Base(r.LogFile), log[max(0, len(log)-3000):])
	}
}

const noTarget = -1

// figure prints a result, and notes if it is over its target.
func (b *scaleBench) figure(what string, value float64, unit string, target float64) {
	line := fmt.Sprintf("%-62s %9.3f %s", what, value, unit)
	if target != noTarget {
		line = fmt.Sprintf("%-82s target %g", line, target)
	}
	if target != noTarget && value > target {
		b.missed, line = append(b.missed, what), line+"  MISSED"
	}
	fmt.Fprintln(b.out, line)
}

func certificate(dir, stem string) transport.Files {
	return transport.Files{CA: filepath.Join(dir, "ca.crt"), Cert: filepath.Join(dir, stem+".crt"), Key: filepath.Join(dir, stem+".key")}
}

func isCompute(s *site.Site, name string) bool {
	id, ok := s.Node(name)
	return ok && s.Nodes[id].Role == site.RoleCompute
}

// prepare builds the programs, chooses the nodes that have agents, and makes their certificates.
func (b *scaleBench) prepare(context.Context) (err error) {
	b.site, err = sitefile.Load(b.sitePath)
	if err != nil {
		return err
	}
	b.dir, err = os.MkdirTemp("", "ostler-scale-")
	if err != nil {
		return err
	}
	if b.programs == "" {
		b.programs = filepath.Join(b.dir, "bin")
		if err := rig.Build(b.programs, "", "cmd/ostler", "deploy/etcd"); err != nil {
			return err
		}
	}
	for _, node := range b.site.Nodes {
		if node.Role == site.RoleCompute {
			b.compute = append(b.compute, node.Name)
		} else {
			b.names = append(b.names, node.Name)
		}
	}
	for _, server := range b.site.Servers {
		if server.Node == site.None {
			b.names = append(b.names, server.Name)
		}
	}
	orders := []pki.Order{
		{Stem: "controller", Kind: pki.Controller, Name: "controller", Hosts: []string{"127.0.0.1"}},
		{Stem: "compute", Kind: pki.Compute, Name: "compute"}, {Stem: "admin", Kind: pki.Admin, Name: "bench"},
	}
	for _, name := range b.names {
		orders = append(orders, pki.Order{Stem: filepath.Join("nodes", name), Kind: pki.Node, Name: name})
	}
	b.clients = len(b.compute)
	if b.agents != 0 {
		b.clients = min(b.clients, b.agents-len(b.names))
	}
	if b.clients < 1 {
		return fmt.Errorf("no compute node would have an agent; the site has %d other nodes", len(b.names))
	}
	for i := range b.clients {
		b.names = append(b.names, b.compute[i*len(b.compute)/b.clients])
	}
	fmt.Fprintf(b.out, "%s: %d agents (%d routers, %d servers), %d OSTs, %d jobs, 3 replicas\n",
		b.site.Name, len(b.names), len(b.site.Routers), len(b.site.Servers), len(b.site.OSTs), b.jobs)
	_, err = pki.IssueAll(b.dir, orders, 24*time.Hour, false)
	return err
}

func (b *scaleBench) startControllers(ctx context.Context) (err error) {
	own := certificate(b.dir, "controller")
	b.cluster, err = rig.StartCluster(rig.ClusterConfig{
		Dir: b.dir, Ostler: filepath.Join(b.programs, "ostler"), Etcd: filepath.Join(b.programs, "etcd"),
		ControllerArgs: []string{"--site", b.sitePath, "--lease", b.lease.String(), "--tls-ca", own.CA, "--tls-cert", own.Cert, "--tls-key", own.Key},
		EtcdArgs:       []string{"--auto-compaction-retention", "1m"},
	})
	if err != nil {
		return err
	}
	return b.findLeader(ctx)
}

func (b *scaleBench) findLeader(ctx context.Context) error {
	err := until(ctx, 100*time.Millisecond, func() (bool, error) {
		if !slices.ContainsFunc(b.cluster.Replicas, func(r *rig.Replica) bool { return r.Running() }) {
			return false, errors.New("every controller has ended")
		}
		b.leader = b.cluster.Leader()
		return b.leader != nil, nil
	})
	if err != nil {
		return err
	}
	if b.conn != nil {
		b.conn.Close()
	}
	b.conn, err = transport.Client{Controllers: []string{b.leader.Address}, TLS: certificate(b.dir, "admin")}.Dial()
	return err
}

// startAgents returns when all are connected and have acknowledged their routes.
func (b *scaleBench) startAgents(ctx context.Context) error {
	if _, err := pb.NewRouteServiceClient(b.conn).SetApplying(ctx, &pb.SetApplyingRequest{On: true}); err != nil {
		return err
	}
	leaderCPU := meter(b.leader.PID())
	// Routers and servers have a process to themselves, or a crowd of clients would make them late.
	first := slices.IndexFunc(b.names, func(name string) bool { return isCompute(b.site, name) })
	for _, names := range slices.AppendSeq([][]string{b.names[:first]}, slices.Chunk(b.names[first:], agentsPerGenerator)) {
		p, err := startGenerator(ctx, generatorConfig{Site: b.sitePath, Certificates: b.dir, Controllers: b.cluster.Addresses(), Agents: names})
		if err != nil {
			return err
		}
		b.generators = append(b.generators, p)
	}
	if err := b.waitSettled(ctx); err != nil {
		return err
	}
	used, took := leaderCPU()
	b.figure("start: every agent has applied its routes after", took, "s", noTarget)
	b.figure("start: leader's CPU until then", used, "s", noTarget)
	return nil
}

// waitSettled waits until every agent is connected, and the leader has its acknowledgement of the newest routes.
func (b *scaleBench) waitSettled(ctx context.Context) error {
	var sum tally
	var rollout *pb.GetRolloutResponse
	err := until(ctx, time.Second, func() (_ bool, err error) {
		sum, err = exchange(b.generators, nil)
		if err != nil || sum.Connected < len(b.names) {
			return false, err
		}
		rollout, _ = pb.NewRouteServiceClient(b.conn).GetRollout(ctx, &pb.GetRolloutRequest{}) // It is asked again if it fails.
		clients := rollout.GetRollout().GetClients()
		return rollout.GetRollout().GetSettled() && int(clients.GetApplied()) >= b.clients, nil
	})
	if err != nil {
		return fmt.Errorf("%d of %d agents are connected, and the roll-out is at %v: %w", sum.Connected, len(b.names), rollout, err)
	}
	return nil
}
