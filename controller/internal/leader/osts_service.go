package leader

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"ostler.example/ostler/controller/internal/auth"
	"ostler.example/ostler/controller/internal/store"
	"ostler.example/ostler/internal/osthealth"
	"ostler.example/ostler/internal/rollout"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/telemetry"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// maxOSTSettings keeps the settings within one value of etcd's. It holds thousands of orders with usual reasons.
const maxOSTSettings = 1 << 20

// ostService answers the OstService.
type ostService struct {
	pb.UnimplementedOstServiceServer
	*ostsDriver
	orders orderQueue
}

func (s ostService) checkFilesystem(name string) error {
	if s.Site.Filesystem(name) != nil {
		return nil
	}
	names := convertAll(s.Site.Filesystems, func(fs site.Filesystem) string { return fs.Name })
	return status.Errorf(codes.NotFound, "the site has no file system %.100q, only %s", name, strings.Join(names, ", "))
}

func (s ostService) ListOsts(ctx context.Context, request *pb.ListOstsRequest) (*pb.ListOstsResponse, error) {
	only := request.GetFilesystem()
	if err := s.checkFilesystem(only); err != nil && only != "" {
		return nil, err
	}
	response, pending := &pb.ListOstsResponse{}, map[site.OSTID]string{}
	var snapshot *telemetry.Snapshot
	err := s.Loop.Do(ctx, func(now time.Time) {
		s.telemetry.refresh(now)
		snapshot = s.telemetry.snapshot()
		response.Marking, response.Frozen = slices.Sorted(maps.Keys(s.settings.Enabled)), s.routes.machine.Frozen()
		for id := range s.pendingSince {
			pending[id] = s.pending(snapshot, id)
		}
	})
	if err != nil {
		return nil, err
	}
	admin := auth.Caller(ctx).Admin // An order's reason may name a user or a job, as the record of changes does.
	for _, fs := range s.Site.Filesystems {
		for _, id := range fs.OSTs {
			if only == "" || only == fs.Name {
				message := ostToProto(snapshot, id)
				if why, order := snapshot.WhyUnusable(id); order.Given() && !admin {
					message.Avoided = &why
				}
				message.Pending, response.Osts = unlessZero(pending[id]), append(response.Osts, message)
			}
		}
	}
	return response, nil
}

// unlessZero makes the zero value an absent field.
func unlessZero[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

// ostCapacity is what an OST can write while the others of its server do too.
func ostCapacity(s *telemetry.Snapshot, id site.OSTID) float64 {
	machine := s.State.Site
	return min(s.State.Capacity(machine.Resource(site.KindOST, int(id)), site.Write), machine.OSTs[id].Bandwidth/max(s.OSTs[id].Health.Crowding, 1))
}

func ostToProto(s *telemetry.Snapshot, id site.OSTID) *pb.OstStatus {
	machine, o, state := s.State.Site, &s.OSTs[id], s.State.OSTs[id]
	described, health := machine.OSTs[id], &o.Health
	fs := &machine.Filesystems[described.Filesystem]
	problem := health.Reason
	if health.Spared != "" {
		problem = strings.TrimPrefix(problem+"; it is not avoided, since "+health.Spared, "; ")
	}
	message := &pb.OstStatus{
		Filesystem: fs.Name, Index: uint32(described.Index), Name: osthealth.Name(machine, id), Server: machine.Servers[state.Server].Name,
		State: string(state.Status), Verdict: string(health.Verdict), Problem: unlessZero(problem), Avoided: unlessZero(s.WhyAvoided(id)),
		CapacityBytesPerSecond: ostCapacity(s, id), Slowness: unlessZero(health.Slowness), DaysUntilFull: unlessZero(health.DaysUntilFull),
		Degraded: unlessZero(string(o.Degraded)), NoCreate: unlessZero(string(o.NoCreate)),
	}
	if !health.Since.IsZero() {
		message.Since = timestamppb.New(health.Since)
	}
	if state.Server != described.Server {
		message.HomeServer = new(machine.Servers[described.Server].Name)
	}
	if s.Fresh(machine.Resource(site.KindOST, int(id))) {
		message.ReadBytesPerSecond, message.WriteBytesPerSecond = new(o.Read), new(o.Write)
	}
	if used, known := osthealth.Used(state); known {
		message.UsedRatio = &used
		if health.Overfull {
			excess := max(used-health.UsualUsed, 0)
			message.ExcessBytes, message.ExcessRatio = new(excess*float64(state.Capacity)), unlessZero(excess/max(used, 0.01))
			message.Pool = unlessZero(osthealth.SmallestPool(s.State, id))
		}
	}
	return message
}

var errFrozen = status.Error(codes.FailedPrecondition, "all changes are frozen; run 'ostler routes thaw' first")

// change has edit alter a copy of the settings on the loop, and returns once that is stored, recorded and sent.
// Edit says what it did, which is nothing if there was nothing to do.
func (s ostService) change(ctx context.Context, reason string, edit func(*osthealth.Settings, osthealth.Order) (what string, err error)) error {
	return s.orders.inTurn(ctx, reason, func(author rollout.Author) error {
		return s.Loop.Await(ctx, func(now time.Time, done func(error)) {
			s.telemetry.refresh(now)
			order := osthealth.Order{Who: rollout.Plain(author.Who, 100), Reason: rollout.Plain(reason, rollout.MaxReason), Time: now.UTC()}
			next := s.settings.Clone()
			what, err := edit(next, order)
			if what == "" || err != nil {
				done(err)
				return
			}
			if order.Reason != "" {
				what += ": " + order.Reason
			}
			s.commit(next, order.Who, what, done)
		})
	})
}

func (s ostService) commit(next *osthealth.Settings, who, what string, done func(error)) {
	value := must(json.Marshal(next))
	if len(value) > maxOSTSettings {
		done(status.Error(codes.ResourceExhausted, "the reasons for all drained and avoided OSTs would exceed 1 MiB; give a shorter one"))
		return
	}
	s.Loop.Write(func(now time.Time, err error) {
		if err != nil {
			// The write may yet succeed, so the old value is written back.
			s.Loop.Write(nil, store.Change{Key: ostSettingsKey, Value: must(json.Marshal(s.settings))})
			done(status.Errorf(codes.Unavailable, "the change could not be stored, and is not in force; try again: %v", err))
			return
		}
		s.settings = next
		s.telemetry.tracker.SetOrders(now, next)
		s.tick(now)
		s.Log.Info("OSTs", "who", who, "what", what)
		s.routes.record(now, who, what, func(time.Time, error) { done(nil) }) // It is in force even if its record is lost.
	}, store.Change{Key: ostSettingsKey, Value: value})
}

func (s ostService) SetMarking(ctx context.Context, request *pb.SetMarkingRequest) (*pb.SetMarkingResponse, error) {
	fs := request.GetFilesystem()
	return &pb.SetMarkingResponse{}, s.change(ctx, request.GetReason(), func(next *osthealth.Settings, _ osthealth.Order) (string, error) {
		switch {
		case next.Enabled[fs] == request.GetEnabled():
			return "", s.checkFilesystem(fs)
		case !request.GetEnabled(): // It is the way out, so not even a freeze stops it.
			delete(next.Enabled, fs)
			return "disabled marks on " + fs, nil
		case s.routes.machine.Frozen():
			return "", errFrozen
		}
		next.Enabled[fs] = true
		return "enabled marks on " + fs, s.checkFilesystem(fs)
	})
}

// setOrders gives an order for some OSTs or takes it back, and returns those OSTs and their full names.
func (s ostService) setOrders(orders map[string]osthealth.Order, names []string, given bool, order osthealth.Order) (ids []site.OSTID, full []string, err error) {
	if len(names) == 0 {
		return nil, nil, status.Error(codes.InvalidArgument, "no OST is named")
	}
	if s.routes.machine.Frozen() {
		return nil, nil, errFrozen
	}
	for _, name := range names {
		id, err := osthealth.Find(s.Site, name)
		if err == nil {
			ids, name = append(ids, id), osthealth.Name(s.Site, id)
		} else if given || !orders[name].Given() { // An order can be taken back after its OST has left the site.
			return nil, nil, status.Error(codes.NotFound, err.Error())
		}
		full = append(full, name)
		if given {
			orders[name] = order
		} else {
			delete(orders, name)
		}
	}
	return ids, slices.Compact(slices.Sorted(slices.Values(full))), nil
}

func describeOrder(verb string, given bool, names []string) string {
	if !given {
		verb = "un" + verb
	}
	return fmt.Sprintf("%s %s", verb, strings.Join(names, ", "))
}

func (s ostService) SetAvoided(ctx context.Context, request *pb.SetAvoidedRequest) (*pb.SetAvoidedResponse, error) {
	response := &pb.SetAvoidedResponse{}
	return response, s.change(ctx, request.GetReason(), func(next *osthealth.Settings, order osthealth.Order) (what string, err error) {
		_, response.Osts, err = s.setOrders(next.Avoided, request.GetOsts(), request.GetAvoided(), order)
		return describeOrder("avoided", request.GetAvoided(), response.Osts), err
	})
}

func (s ostService) SetDrained(ctx context.Context, request *pb.SetDrainedRequest) (*pb.SetDrainedResponse, error) {
	response := &pb.SetDrainedResponse{}
	return response, s.change(ctx, request.GetReason(), func(next *osthealth.Settings, order osthealth.Order) (string, error) {
		ids, names, err := s.setOrders(next.Drained, request.GetOsts(), request.GetDrained(), order)
		if err != nil {
			return "", err
		}
		if err := next.CheckDrain(s.telemetry.snapshot().State, ids); err != nil && request.GetDrained() {
			return "", status.Error(codes.FailedPrecondition, err.Error())
		}
		response.Osts = names
		return describeOrder("drained", request.GetDrained(), names), nil
	})
}
