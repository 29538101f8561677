package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/remote"
	"ostler.example/ostler/internal/place"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/wire"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// smallJob has 128 ranks on so many compute nodes, or fewer on a machine that is smaller than that.
// Its number n picks its file system and its place in the machine.
func (b *scaleBench) smallJob(n, nodes int) job.Spec {
	ranksPerNode := 128 / nodes
	nodes = min(nodes, len(b.compute))
	first := 32 * n % (len(b.compute) - nodes + 1)
	return job.Spec{
		Filesystem: b.site.Filesystems[n%len(b.site.Filesystems)].Name, Nodes: hostlist.Compress(b.compute[first : first+nodes]),
		RanksPerNode: ranksPerNode, Pattern: job.FilePerProcess, BytesPerRank: 1 << 30,
	}
}

// bookJobs starts jobs of one stripe that together write a quarter of the OSTs' bandwidth, where their advice says.
func (b *scaleBench) bookJobs(ctx context.Context) error {
	var bandwidth float64
	for _, ost := range b.site.OSTs {
		bandwidth += ost.Bandwidth
	}
	b.conditions.Load, b.conditions.Jobs = map[site.Resource]float64{}, map[site.OSTID]map[string]float64{}
	idle := site.NewState(b.site)
	for i := range b.jobs {
		spec := b.smallJob(i, 32)
		spec.StripeCount = 1
		advice, err := remote.New(b.conn).Advise(ctx, &pb.AdviseRequest{JobId: strconv.Itoa(1000 + i), Spec: wire.SpecToProto(spec)})
		if err == nil {
			err = b.addTraffic(idle, spec, advice, bandwidth/4/float64(b.jobs))
		}
		if err != nil {
			return fmt.Errorf("booking job %d of %d: %w", i+1, b.jobs, err)
		}
	}
	if _, err := exchange(b.generators, &b.conditions); err != nil {
		return err
	}
	// The leader takes a few reports to see the traffic, and may then advise some jobs again.
	return pause(ctx, min(b.window, 30*time.Second))
}

func (b *scaleBench) addTraffic(idle *site.State, spec job.Spec, advice *job.Advice, rate float64) (err error) {
	var score place.Score
	if advice.Abstain {
		score, err = place.EvaluateDefault(idle, spec)
	} else {
		score, err = place.Evaluate(idle, spec, advice)
	}
	for _, use := range score.Bytes {
		load := use.Share * min(rate, score.Rate) / score.Total
		b.conditions.Load[use.Resource] += load
		if kind, id := b.site.Identify(use.Resource); kind == site.KindOST {
			if b.conditions.Jobs[site.OSTID(id)] == nil {
				b.conditions.Jobs[site.OSTID(id)] = map[string]float64{}
			}
			b.conditions.Jobs[site.OSTID(id)][advice.JobID] = load
		}
	}
	return err
}

// launch books and releases a job. It returns the leader's CPU time and the time that passed until the advice came.
func (b *scaleBench) launch(ctx context.Context, id string, spec job.Spec) (used, took float64, err error) {
	launcher, leaderCPU := remote.New(b.conn), meter(b.leader.PID())
	_, err = launcher.Advise(ctx, &pb.AdviseRequest{JobId: id, Spec: wire.SpecToProto(spec)})
	used, took = leaderCPU()
	if err != nil {
		return 0, 0, fmt.Errorf("launching job %s: %w", id, err)
	}
	return used, took, launcher.Release(ctx, id, false)
}
