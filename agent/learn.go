package agent

import (
	"context"
	"log/slog"
	"slices"

	"google.golang.org/protobuf/proto"

	"ostler.example/ostler/agent/internal/collect"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// learn takes note of what collectors have found, and makes it a report:
// the inventory and the collectors' states are in it only if they have changed.
func (a *agent) learn(report *pb.Report) *pb.Report {
	if statuses := a.sampler.NewStatuses(); statuses != nil {
		a.logChanges(statuses)
		a.statuses, report.Collectors = statuses, statuses
	}
	a.metrics.observe(report, a.statuses)
	if known := a.known.Load(); report.Inventory == nil || proto.Equal(report.Inventory, known.inventory) {
		report.Inventory = nil
	} else {
		a.known.Store(&knowledge{known.role, report.Inventory})
	}
	for _, ost := range report.Osts {
		if ost.Witness != pb.OstWitness_OST_WITNESS_CLIENT {
			// Only states are kept for saying again: a job's bytes would be counted twice.
			a.served = append(a.served, &pb.OstReport{
				Filesystem: ost.Filesystem, Index: ost.Index, Witness: ost.Witness, State: ost.State,
				CapacityBytes: ost.CapacityBytes, AvailableBytes: ost.AvailableBytes, SyncJournal: ost.SyncJournal,
				Flash: ost.Flash, Degraded: ost.Degraded, NoCreate: ost.NoCreate,
			})
		}
	}
	return report
}

// logChanges logs a collector when its state changes, and so once for a fault that lasts.
func (a *agent) logChanges(statuses []*pb.CollectorStatus) {
	for _, status := range statuses {
		if slices.ContainsFunc(a.statuses, func(old *pb.CollectorStatus) bool { return old.Name == status.Name && old.State == status.State }) {
			continue
		}
		level := slog.LevelWarn
		switch status.State {
		case pb.CollectorState_COLLECTOR_STATE_OK:
			level = slog.LevelInfo
		case pb.CollectorState_COLLECTOR_STATE_ABSENT:
			level = slog.LevelDebug
		}
		a.config.Log.Log(context.Background(), level, "a collector has a new state",
			"collector", status.Name, "state", collect.StateName(status.State), "detail", status.Detail)
	}
}
