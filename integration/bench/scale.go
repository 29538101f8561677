package main

import (
	"cmp"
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
)

func init() {
	commands["scale"] = command{"a whole machine's agents over TLS: memory, CPU, latency, failover and recovery", func(ctx context.Context, args []string) error {
		return runScale(ctx, args, os.Stdout)
	}}
}

type scaleBench struct {
	sitePath, programs             string
	agents, replicas, jobs, deaths int
	launches, every, stripes       int
	timed                          int
	window, soak                   time.Duration
	out                            io.Writer
	missed                         []string

	dir         string
	undo        []func()
	site        *site.Site
	compute     []string
	names       []string // of all agents
	cluster     *rig.Cluster
	controllers []*rig.Replica
	conn        *grpc.ClientConn
	shards      shards
	lone        *rig.Process // the one agent that has a process to itself
	loneCores   func() float64
	dead        []string // routers
}

func runScale(ctx context.Context, args []string, out io.Writer) error {
	b := &scaleBench{out: out}
	flags := flag.NewFlagSet("scale", flag.ContinueOnError)
	flags.StringVar(&b.sitePath, "site", "", "site `file` or preset:NAME, whose every node and server gets an agent")
	flags.IntVar(&b.agents, "agents", 1920, "without -site, the size of a made-up one")
	flags.IntVar(&b.every, "every", 1, "run an agent on only every `n`th compute node")
	flags.IntVar(&b.replicas, "replicas", 1, "1 with the embedded etcd, or 3 on three members of etcd")
	flags.IntVar(&b.jobs, "jobs", 500, "jobs that run throughout")
	flags.IntVar(&b.launches, "launches", 300, "128-rank jobs of one stripe whose advice is timed; half as many more leave the count to the planner")
	flags.IntVar(&b.stripes, "stripes", 1, "the running jobs' stripe count; 0 has the planner choose")
	flags.IntVar(&b.deaths, "deaths", 3, "routers that lose power")
	flags.IntVar(&b.timed, "sample", 0, "of the clients that use those routers, let only `n` run before the other simulated nodes (default all)")
	flags.DurationVar(&b.window, "window", 30*time.Second, "how long the steady state is measured, and routers are watched after a recovery")
	flags.DurationVar(&b.soak, "soak", 0, "go on launching for this long, and show etcd's size")
	flags.StringVar(&b.programs, "programs", "", "`folder` of ostler, ostler-agent and etcd (default: build them)")
	check := flags.Bool("check", true, "fail if a figure misses its target")
	limit := flags.Duration("timeout", 15*time.Minute, "give up after this long")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if b.replicas != 1 && b.replicas != 3 || b.jobs < 1 || b.every < 1 || b.launches < 1 || b.deaths < 0 || b.timed < 0 || b.agents < otherAgents+routersPerNet {
		return fmt.Errorf("give 1 or 3 replicas, at least %d agents, and counts above zero", otherAgents+routersPerNet)
	}
	ctx, cancel := context.WithTimeout(ctx, *limit)
	defer cancel()
	defer func() {
		for _, step := range slices.Backward(b.undo) {
			step()
		}
	}()
	for _, phase := range []func(context.Context) error{
		b.prepare, b.startControllers, b.startAgents, b.bookJobs, b.measureSteady, b.measureLaunches, b.measureSoak, b.measureDeaths, b.measureRecovery,
	} {
		if err := phase(ctx); err != nil {
			for _, c := range b.controllers {
				log := c.Log()
				fmt.Fprintf(os.Stderr, "%s:\n%s", filepath.Base(c.LogFile), log[max(0, len(log)-3000):])
			}
			return err
		}
	}
	if *check && len(b.missed) > 0 {
		return errors.New("missed: " + strings.Join(b.missed, "; "))
	}
	return nil
}

// figure prints a result, and notes if it is over its target. A negative target is none.
func (b *scaleBench) figure(what string, value float64, unit string, target float64) {
	line := fmt.Sprintf("%-58s %10.4g %s", what, value, unit)
	if value >= 1000 {
		line = fmt.Sprintf("%-58s %10.0f %s", what, value, unit)
	}
	if target >= 0 {
		line = fmt.Sprintf("%-80s target %g", line, target)
	}
	if target >= 0 && value > target {
		b.missed, line = append(b.missed, what), line+"  MISSED"
	}
	fmt.Fprintln(b.out, line)
}

const noTarget = -1

func certificate(dir, stem string) transport.Files {
	return transport.Files{CA: filepath.Join(dir, "ca.crt"), Cert: filepath.Join(dir, stem+".crt"), Key: filepath.Join(dir, stem+".key")}
}

func certificateFlags(files transport.Files) []string {
	return []string{"--tls-ca", files.CA, "--tls-cert", files.Cert, "--tls-key", files.Key}
}

func isCompute(s *site.Site, name string) bool {
	id, ok := s.Node(name)
	return ok && s.Nodes[id].Role == site.RoleCompute
}

// agentCertificate is the shared one for a compute node, and its own for any other.
func agentCertificate(dir string, s *site.Site, name string) transport.Files {
	if isCompute(s, name) {
		return certificate(dir, "compute")
	}
	return certificate(dir, filepath.Join("nodes", name))
}

func (b *scaleBench) prepare(context.Context) (err error) {
	if b.dir, err = os.MkdirTemp("", "ostler-scale-"); err != nil {
		return err
	}
	b.undo = append(b.undo, func() { os.RemoveAll(b.dir) })
	if b.programs == "" {
		b.programs = filepath.Join(b.dir, "bin")
		packages := []string{"cmd/ostler", "cmd/ostler-agent", "deploy/etcd"}
		if err := rig.Build(b.programs, "", packages[:min(3, 1+b.replicas)]...); err != nil {
			return err
		}
	}
	if b.sitePath == "" {
		bundle, _ := failoverSite(b.agents)
		b.sitePath = filepath.Join(b.dir, "site", "site.yaml")
		if err := sitefile.WriteBundle(filepath.Dir(b.sitePath), bundle, false); err != nil {
			return err
		}
	}
	if b.site, err = sitefile.Load(b.sitePath); err != nil {
		return err
	}
	for _, node := range b.site.Nodes {
		if node.Role == site.RoleCompute {
			if b.compute = append(b.compute, node.Name); (len(b.compute)-1)%b.every != 0 {
				continue
			}
		}
		b.names = append(b.names, node.Name)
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
		if !isCompute(b.site, name) {
			orders = append(orders, pki.Order{Stem: filepath.Join("nodes", name), Kind: pki.Node, Name: name})
		}
	}
	if len(b.compute) < 2 {
		return errors.New("the site needs at least two compute nodes")
	}
	fmt.Fprintf(b.out, "%s: %d agents (%d routers, %d servers), %d OSTs, %d jobs; controllers: %d\n",
		b.site.Name, len(b.names), len(b.site.Routers), len(b.site.Servers), len(b.site.OSTs), b.jobs, b.replicas)
	_, err = pki.IssueAll(b.dir, orders, 24*time.Hour, false)
	return err
}

func (b *scaleBench) addresses() (all []string) {
	for _, c := range b.controllers {
		all = append(all, c.Address)
	}
	return all
}

func (b *scaleBench) startControllers(ctx context.Context) (err error) {
	ostler := filepath.Join(b.programs, "ostler")
	args := append(certificateFlags(certificate(b.dir, "controller")), "--site", b.sitePath)
	if b.replicas == 1 {
		address, addressErr := rig.Address()
		http, httpErr := rig.Address()
		c := &rig.Replica{Address: address, HTTP: http, Process: rig.Process{Path: ostler, LogFile: filepath.Join(b.dir, "controller.log"),
			Args: append([]string{"controller", "--listen", address, "--http", http, "--data-dir", filepath.Join(b.dir, "data")}, args...)}}
		b.cluster, err = &rig.Cluster{Replicas: []*rig.Replica{c}}, cmp.Or(addressErr, httpErr, c.Start())
	} else {
		b.cluster, err = rig.StartCluster(rig.ClusterConfig{
			Dir: b.dir, Ostler: ostler, Etcd: filepath.Join(b.programs, "etcd"), ControllerArgs: args,
			EtcdArgs: []string{"--auto-compaction-retention", "1m"},
		})
	}
	if err != nil {
		return err
	}
	b.undo, b.controllers = append(b.undo, b.cluster.Close), b.cluster.Replicas
	if b.conn, err = b.dial(b.addresses()...); err != nil {
		return err
	}
	_, err = b.leader(ctx)
	return err
}

// dial connects as an administrator, until the benchmark ends.
func (b *scaleBench) dial(controllers ...string) (*grpc.ClientConn, error) {
	conn, err := transport.Client{Controllers: controllers, TLS: certificate(b.dir, "admin")}.Dial()
	if err == nil {
		b.undo = append(b.undo, func() { conn.Close() })
	}
	return conn, err
}

func (b *scaleBench) leader(ctx context.Context) (leader *rig.Replica, err error) {
	err = until(ctx, func() (bool, error) {
		if !slices.ContainsFunc(b.controllers, func(c *rig.Replica) bool { return c.Running() }) {
			return false, errors.New("every controller has ended")
		}
		leader = b.cluster.Leader()
		return leader != nil, nil
	})
	return leader, err
}
