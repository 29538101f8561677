package agent

import (
	"context"
	"time"

	pb "ostler.example/ostler/proto/ostler/v1"
)

// Probe returns what an agent would register and report, from two samples that are config.Interval apart.
// It talks to no controller and changes nothing. With survey, it also surveys every mounted
// file system, as the few agents do that the controller chooses; that runs lfs df.
func Probe(ctx context.Context, config Config, survey bool) (*pb.Registration, *pb.Report, error) {
	config, err := config.complete()
	if err != nil {
		return nil, nil, err
	}
	sampler := config.newSampler()
	sampler.Patient = true
	first := &pb.Report{}
	sampler.Sample(ctx, first)
	if survey {
		sampler.SetSurvey(first.GetInventory().GetFilesystems())
	}
	select {
	case <-time.After(config.Interval):
	case <-ctx.Done():
	}
	report := &pb.Report{Inventory: first.GetInventory()}
	sampler.Sample(ctx, report)
	report.Collectors = sampler.Statuses()
	if survey && len(report.GetInventory().GetFilesystems()) == 0 {
		report.Collectors = append(report.Collectors, &pb.CollectorStatus{
			Name: "survey", State: pb.CollectorState_COLLECTOR_STATE_ABSENT, Detail: "no Lustre file system is mounted",
		})
	}
	return config.registration(report.GetInventory()), report, ctx.Err()
}
