package demo

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/osthealth"
	"ostler.example/ostler/internal/place"
	"ostler.example/ostler/internal/simnode"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/units"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// slowness is how many times as long the slow OST takes.
const slowness = 10

// showSlowOST makes an OST slow under a job that knows nothing of ostler, and waits until Lustre has been told.
func (d *demo) showSlowOST(ctx context.Context) error {
	filesystem := d.largestFilesystem()
	// An advice that abstains stands for Lustre's default.
	j := &runningJob{id: "unasked", spec: d.newSpec(filesystem, 0, 4*len(filesystem.OSTs)), advice: &job.Advice{Abstain: true, Default: math.Inf(1)}}
	d.change(func() { d.jobs[j.id] = j })
	defer d.change(func() {
		delete(d.jobs, j.id)
		d.machine.SetLoad(j.id, simnode.Load{})
	})
	victim, found := d.victim(j, site.KindOST)
	if !found || len(filesystem.OSTs) < 4 {
		return nil // Too few OSTs to compare one with the others.
	}
	id, osts := site.OSTID(victim), pb.NewOstServiceClient(d.conn)
	name, healthy := osthealth.Name(d.site, id), d.defaultRate(j)
	if _, err := osts.SetMarking(ctx, &pb.SetMarkingRequest{Filesystem: filesystem.Name, Enabled: true}); err != nil {
		return fmt.Errorf("enabling marks: %w", err)
	}
	d.say("\n4. The site has run 'ostler osts enable %s'. A job that never asked for advice %s, at %s.", filesystem.Name, describe(j.spec), units.Rate(healthy))

	began := time.Now()
	d.machine.SetSlowness(id, slowness)
	d.change(func() { d.state.OSTs[id].Bandwidth = d.site.OSTs[id].Bandwidth / slowness })
	defer d.change(func() {
		d.machine.SetSlowness(id, 1)
		d.state.OSTs[id].Bandwidth, d.state.OSTs[id].Status = 0, site.OSTActive
	})
	slow := d.defaultRate(j)
	d.say("   The disks of %s turn %d times slower, and the whole job falls to %s.", name, slowness, units.Rate(slow))
	d.say("   ostler wants half a minute of evidence...")
	var status *pb.OstStatus
	if err := await(ctx, name+" is found slow and marked", func(ctx context.Context) bool {
		list, _ := osts.ListOsts(ctx, &pb.ListOstsRequest{Filesystem: filesystem.Name})
		if at := slices.IndexFunc(list.GetOsts(), func(o *pb.OstStatus) bool { return o.GetName() == name }); at >= 0 {
			status = list.GetOsts()[at]
		}
		return status.GetDegraded() == string(osthealth.Marked) || status.GetVerdict() == string(osthealth.Slow) && status.Avoided == nil
	}); err != nil {
		return err
	}
	if status.Avoided == nil {
		d.say("   After %.0f s it is found slow: %s.", time.Since(began).Seconds(), status.GetProblem())
		return nil
	}
	d.say("   After %.0f s its server's agent has marked it degraded: %s.", time.Since(began).Seconds(), status.GetAvoided())
	d.change(func() { d.state.OSTs[id].Status = site.OSTDegraded })
	marked := d.defaultRate(j)
	d.say("   Lustre now keeps every job's new files off it, and this job's get %s: %.1f times faster (modelled).", units.Rate(marked), marked/slow)
	return nil
}

// defaultRate is the modelled bandwidth of a job whose files Lustre places, on the machine as it is now.
func (d *demo) defaultRate(j *runningJob) float64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	score, _ := place.EvaluateDefault(d.state, j.spec) // The victim was chosen so that the job can run without it.
	return score.Rate
}
