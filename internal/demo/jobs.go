package demo

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/place"
	"ostler.example/ostler/internal/simnode"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/wire"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// runningJob is a job that follows its advice, as a launcher would have it do.
type runningJob struct {
	id   string
	spec job.Spec
	// These need demo.mu. An abstaining advice stands for Lustre's default.
	advice *job.Advice
	rates  []site.Use
}

// newSpec describes a job on so many neighbouring compute nodes, from a fraction of the way through the machine.
func (d *demo) newSpec(filesystem *site.Filesystem, from float64, nodes int) job.Spec {
	nodes = max(1, min(nodes, len(d.compute)))
	first := min(int(from*float64(len(d.compute))), len(d.compute)-nodes)
	size := int64(1 << 30)
	if capacity := d.site.OSTs[filesystem.OSTs[0]].Capacity; capacity > 0 {
		size = max(1<<20, min(size, capacity/int64(100*nodes))&^(1<<20-1))
	}
	return job.Spec{Filesystem: filesystem.Name, Nodes: hostlist.Compress(d.compute[first : first+nodes]), Pattern: job.FilePerProcess, BytesPerRank: size}
}

func (d *demo) largestFilesystem() *site.Filesystem {
	largest := slices.MaxFunc(d.site.Filesystems, func(a, b site.Filesystem) int { return cmp.Compare(len(a.OSTs), len(b.OSTs)) })
	return d.site.Filesystem(largest.Name)
}

// submit books a job, starts its traffic, and has it follow pushed advice until it is released.
func (d *demo) submit(ctx context.Context, id string, spec job.Spec) (*runningJob, error) {
	asking, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	advice, err := d.launcher.Advise(asking, &pb.AdviseRequest{JobId: id, Spec: wire.SpecToProto(spec)})
	if err != nil {
		return nil, fmt.Errorf("job %s got no advice: %w", id, err)
	}
	if !advice.Abstain {
		report := &pb.ReportLayoutsRequest{JobId: id, Version: advice.Version, AsPlanned: uint32(len(advice.Files))}
		if _, err := pb.NewJobServiceClient(d.conn).ReportLayouts(asking, report); err != nil {
			return nil, fmt.Errorf("job %s could not report its layouts: %w", id, err)
		}
	}
	j := &runningJob{id: id, spec: spec, advice: advice}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.jobs[id] = j
	d.submitted++
	d.flow(j)
	d.running.Go(func() { d.follow(ctx, j, advice.Version) })
	return j, nil
}

func (d *demo) follow(ctx context.Context, j *runningJob, version uint64) {
	for advice, err := range d.launcher.Watch(ctx, j.id, version) {
		if err != nil {
			return // the job or the demo has ended
		}
		d.mu.Lock()
		j.advice = advice
		d.pushes++
		if d.jobs[j.id] == j {
			d.flow(j)
		}
		d.mu.Unlock()
	}
}

func (d *demo) release(ctx context.Context, id string) error {
	d.mu.Lock()
	delete(d.jobs, id)
	d.machine.SetLoad(id, simnode.Load{})
	d.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return d.launcher.Release(ctx, id, false)
}

// rateOf is the modelled bandwidth of a job that does as it is told.
func rateOf(advice *job.Advice) float64 {
	if advice.Abstain {
		return advice.Default
	}
	return advice.Predicted
}

// flow makes the machine's counters show a job's traffic. One whose files have
// become unusable stalls until it has new advice. It needs demo.mu.
func (d *demo) flow(j *runningJob) {
	var score place.Score
	var err error
	if j.advice.Abstain {
		score, err = place.EvaluateDefault(d.state, j.spec)
	} else {
		score, err = place.Evaluate(d.state, j.spec, j.advice)
	}
	j.rates = nil
	if err == nil {
		j.rates = ratesOf(score, min(score.Rate, rateOf(j.advice)))
	}
	d.machine.SetLoad(j.id, simnode.Load{Job: j.id, Direction: site.Direction(j.spec.Direction), Rates: j.rates})
}

// ratesOf gives the load on each resource of a job that runs at a rate.
func ratesOf(score place.Score, rate float64) []site.Use {
	rates := slices.Clone(score.Bytes)
	for i := range rates {
		rates[i].Share *= rate / score.Total
	}
	return rates
}

func (d *demo) adviceOf(j *runningJob) *job.Advice {
	d.mu.Lock()
	defer d.mu.Unlock()
	return j.advice
}
