package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"ostler.example/ostler/agent"
	"ostler.example/ostler/integration/internal/rig"
	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/remote"
	"ostler.example/ostler/internal/lustre/lnetsim"
	"ostler.example/ostler/internal/simnode"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/transport"
	"ostler.example/ostler/internal/wire"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// jobAt is a 128-rank job on 32 compute nodes in a row, or on all if there are fewer.
func (b *scaleBench) jobAt(first, filesystem, stripes int) job.Spec {
	nodes := min(32, len(b.compute))
	first %= len(b.compute) - nodes + 1
	return job.Spec{
		Filesystem: b.site.Filesystems[filesystem%len(b.site.Filesystems)].Name, Nodes: hostlist.Compress(b.compute[first : first+nodes]),
		RanksPerNode: 4, Pattern: job.FilePerProcess, BytesPerRank: 1 << 30, StripeCount: stripes,
	}
}

// bookJobs starts jobs that together ask for a quarter of the OSTs' bandwidth.
func (b *scaleBench) bookJobs(ctx context.Context) error {
	var bandwidth float64
	for _, ost := range b.site.OSTs {
		bandwidth += ost.Bandwidth
	}
	launcher, began := remote.New(b.conn), time.Now()
	written := traffic{idle: site.NewState(b.site), elsewhere: map[site.Resource]float64{}}
	for i := range b.jobs {
		spec := b.jobAt(32*i, i, b.stripes)
		advice, err := launcher.Advise(ctx, &pb.AdviseRequest{JobId: fmt.Sprint(1000 + i), Spec: wire.SpecToProto(spec)})
		if err == nil {
			err = written.add(spec, advice, bandwidth/4/float64(b.jobs))
		}
		if err != nil {
			return err
		}
	}
	b.figure("start: jobs booked in", time.Since(began).Seconds(), "s", noTarget)
	if _, err := b.shards.ask(request{Loads: written.loads()}); err != nil {
		return err
	}
	return b.waitAdviceRests(ctx)
}

// waitAdviceRests waits until the controller has seen the jobs' traffic, and has stopped giving new advice for it.
func (b *scaleBench) waitAdviceRests(ctx context.Context) error {
	leader, err := b.leader(ctx)
	for before, pushed := -1.0, 0.0; err == nil && pushed != before; {
		err = pause(ctx, min(b.window, 15*time.Second))
		before, pushed = pushed, rig.Scrape(leader.HTTP).Sum("ostler_advice_pushed_total")
	}
	return err
}

// launch books and releases one job, and returns how long its advice took.
func (b *scaleBench) launch(ctx context.Context, launcher *remote.Controller, id string, stripes int) (time.Duration, error) {
	spec := wire.SpecToProto(b.jobAt(rand.IntN(len(b.compute)), rand.IntN(len(b.site.Filesystems)), stripes))
	began := time.Now()
	if _, err := launcher.Advise(ctx, &pb.AdviseRequest{JobId: id, Spec: spec}); err != nil {
		return 0, err
	}
	took := time.Since(began)
	return took, launcher.Release(ctx, id, false)
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err()
}

// copyingFS writes each file that is read to a folder.
type copyingFS struct {
	*simnode.Node
	dir string
}

func (c copyingFS) Open(name string) (fs.File, error) {
	if text, err := fs.ReadFile(c.Node, name); err == nil {
		path := filepath.Join(c.dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, text, 0o600)); err != nil {
			return nil, err
		}
	}
	return c.Node.Open(name)
}

// startLoneAgent runs the program ostler-agent on a copy of the files that an agent reads on a simulated node.
func (b *scaleBench) startLoneAgent(ctx context.Context, name string) error {
	node := simnode.New(b.site, lnetsim.Options{}).Node(name)
	root, files := filepath.Join(b.dir, "root"), agentCertificate(b.dir, b.site, name)
	brief, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	err := agent.Run(brief, agent.Config{Name: name, Root: copyingFS{node, root}, Runner: node, Client: transport.Client{Controllers: b.addresses(), TLS: files}})
	if err != nil {
		return err
	}
	b.lone = &rig.Process{Path: filepath.Join(b.programs, "ostler-agent"), LogFile: filepath.Join(b.dir, "agent.log"), Args: slices.Concat(
		[]string{"--name", name, "--root", root, "--state-dir", filepath.Join(b.dir, "agent"), "--controller", strings.Join(b.addresses(), ",")},
		certificateFlags(files))}
	b.undo = append(b.undo, b.lone.Kill)
	return b.lone.Start()
}
