package leader

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"ostler.example/ostler/controller/internal/auth"
	"ostler.example/ostler/internal/history"
	"ostler.example/ostler/internal/ledger"
	"ostler.example/ostler/internal/lustre"
	"ostler.example/ostler/internal/why"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const (
	defaultEvents, maxEvents = 200, 2000
	// maxTopRows keeps an answer below gRPC's limit.
	maxTopRows = 10_000
)

// timeOf returns the zero time for an absent one.
func timeOf(t *timestamppb.Timestamp) time.Time {
	if t == nil {
		return time.Time{}
	}
	return t.AsTime()
}

// stampOf is the inverse of timeOf.
func stampOf(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}

// awaitLoad waits for what earlier leaders stored.
func (d *historyDriver) awaitLoad(ctx context.Context) error {
	_, err := await(ctx, d.Loop, d.loaded)
	return err
}

// GetTop implements the HistoryService.
func (d *historyDriver) GetTop(ctx context.Context, asked *pb.GetTopRequest) (*pb.GetTopResponse, error) {
	q := history.TopQuery{
		At: timeOf(asked.GetAt()), By: cmp.Or(asked.GetBy(), "job"), Sort: asked.GetSort(), OST: asked.GetOst(),
		Limit: int(min(cmp.Or(asked.GetLimit(), maxTopRows), maxTopRows)), Sees: auth.Caller(ctx).Owns,
	}
	var top *history.Top
	var oldest time.Time
	var err error
	d.read(func(h *history.History) {
		oldest = cmp.Or(h.Oldest(), time.Now())
		top, err = h.Top(d.telemetry.snapshot(), q)
	})
	if errors.Is(err, history.ErrForgotten) {
		return nil, status.Errorf(codes.OutOfRange, "%v; this leader remembers the last %s", err, time.Since(oldest).Truncate(time.Second))
	} else if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	answer := &pb.GetTopResponse{
		From: stampOf(top.From), To: stampOf(top.To), Rest: trafficToProto(top.Rest), Total: trafficToProto(top.Total),
		More: uint32(top.More), SilentOsts: uint32(top.SilentOSTs), MetadataKnown: top.MetadataKnown,
	}
	for _, row := range top.Rows {
		parts := convertAll(row.Parts, func(p history.Part) *pb.TopPart { return &pb.TopPart{Name: p.Name, BytesPerSecond: p.Rate} })
		if q.By == "job" {
			answer.Jobs = append(answer.Jobs, &pb.TopJob{
				JobId: row.Name, Uid: row.UID, OstCount: uint32(row.OSTs), Osts: parts,
				ReadBytesPerSecond: row.Read, WriteBytesPerSecond: row.Write, MetadataOpsPerSecond: row.Operations,
			})
		} else {
			answer.Groups = append(answer.Groups, &pb.TopGroup{
				Name: row.Name, Jobs: parts, ReadBytesPerSecond: row.Read, WriteBytesPerSecond: row.Write, MetadataOpsPerSecond: row.Operations,
			})
		}
	}
	return answer, nil
}

func trafficToProto(r history.Rates) *pb.Traffic {
	return &pb.Traffic{ReadBytesPerSecond: r.Read, WriteBytesPerSecond: r.Write, MetadataOpsPerSecond: r.Operations}
}

func pointToProto(p history.Point) *pb.LoadPoint {
	return &pb.LoadPoint{
		From: stampOf(p.From), To: stampOf(p.To), BytesPerSecond: p.Bytes,
		ReadBytesPerSecond: p.Rates.Read, WriteBytesPerSecond: p.Rates.Write, MetadataOpsPerSecond: p.Rates.Operations,
	}
}

// findJob returns a job of the caller's, by any of its ids. One that is booked and has done no I/O has a zero First.
// Another user's job gets the same answer as none.
func (d *historyDriver) findJob(ctx context.Context, id string) (summary history.Summary, err error) {
	caller := auth.Caller(ctx)
	var booking ledger.Status
	var unbooked error
	err = cmp.Or(d.awaitLoad(ctx), d.Loop.Do(ctx, func(time.Time) {
		booking, unbooked = d.jobs.ledger.Job(ledger.Caller{UID: caller.UID, Scheduler: caller.Scheduler}, id)
	}))
	if err != nil {
		return summary, err
	}
	statsID, found := id, false
	if booking.Request != nil {
		statsID = booking.Request.StatsID
	}
	d.read(func(h *history.History) {
		try := func(find func(string) (history.Summary, bool), id string) {
			if !found {
				summary, found = find(id)
				found = found && caller.Owns(summary.Owner())
			}
		}
		try(h.Job, statsID)
		try(h.Booked, id)
		try(h.Job, lustre.JobKey(id))
	})
	switch {
	case found:
		return summary, nil
	case unbooked == nil:
		return history.Summary{Label: history.Label{ID: id, BookedBy: booking.Owner}, Booking: id, Running: booking.Request != nil}, nil
	case caller.Scheduler:
		return history.Summary{}, status.Errorf(codes.NotFound, "job_stats has shown no job %.140q in the last week; 'ostler top' lists the ids that it has now", id)
	}
	return history.Summary{}, status.Errorf(codes.NotFound, "job_stats has shown no job %.140q of yours in the last week; "+
		"a job that was not booked is known as yours only where the site's jobid_name has %%u", id)
}

// GetWhy implements the HistoryService.
func (d *historyDriver) GetWhy(ctx context.Context, asked *pb.GetWhyRequest) (*pb.GetWhyResponse, error) {
	s, err := d.findJob(ctx, asked.GetJobId())
	if err != nil {
		return nil, err
	}
	answer := why.Explain(&s, auth.Caller(ctx).Scheduler)
	return &pb.GetWhyResponse{
		JobId: s.ID, Uid: s.Owner(), Running: s.Running, Booked: s.Booking != "", Verdict: answer.Verdict, Causes: convertAll(answer.Causes, causeToProto),
		FirstIo: stampOf(s.First), LastIo: stampOf(s.Last), BusySeconds: s.BusySeconds, Timeline: convertAll(s.Points(), pointToProto),
		ReadBytes: s.Read, WrittenBytes: s.Written, MetadataOps: s.Operations, RequestBytes: s.RequestBytes(), OstCount: uint32(s.OSTs),
	}, nil
}

func causeToProto(c why.Cause) *pb.Cause {
	cause := &pb.Cause{
		Kind: string(c.Kind), Subject: c.Subject, Neighbour: c.Neighbour, Evidence: c.Evidence, Remedy: c.Remedy,
		From: stampOf(c.From), To: stampOf(c.To), Seconds: c.Seconds, Share: c.Share, Unsure: c.Unsure,
	}
	if target, _ := lustre.ParseTarget(c.Subject); target.Kind == lustre.KindOST {
		cause.Filesystem, cause.Index = target.Filesystem, new(uint32(target.Index))
	}
	return cause
}

// GetLoad implements the HistoryService.
func (d *historyDriver) GetLoad(ctx context.Context, asked *pb.GetLoadRequest) (*pb.GetLoadResponse, error) {
	name := asked.GetName()
	if asked.GetKind() == "job" {
		s, err := d.findJob(ctx, name)
		if err != nil {
			return nil, err
		} else if s.First.IsZero() { // The caller's booking may have the id of another user's job.
			return &pb.GetLoadResponse{}, nil
		}
		name = s.ID
	}
	var points []history.Point
	var err error
	d.read(func(h *history.History) {
		points, err = h.Series(cmp.Or(asked.GetKind(), "total"), name, timeOf(asked.GetFrom()), timeOf(asked.GetTo()))
	})
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	return &pb.GetLoadResponse{Points: convertAll(points, pointToProto)}, nil
}

// ListEvents implements the HistoryService.
func (d *historyDriver) ListEvents(ctx context.Context, asked *pb.ListEventsRequest) (*pb.ListEventsResponse, error) {
	if err := d.awaitLoad(ctx); err != nil {
		return nil, err
	}
	var events []history.Event
	d.read(func(h *history.History) {
		events = h.Events(timeOf(asked.GetFrom()), timeOf(asked.GetTo()), asked.GetSubject(), int(min(cmp.Or(asked.GetLimit(), defaultEvents), maxEvents)))
	})
	return &pb.ListEventsResponse{Events: convertAll(events, func(e history.Event) *pb.Event {
		event := &pb.Event{
			Kind: e.Kind, Subject: e.Subject, Time: stampOf(e.Time), Ended: stampOf(e.Ended), Reason: e.Reason, Action: e.Action,
			JobCount: uint32(e.JobCount), ClientCount: uint32(e.ClientCount), Clients: e.Clients,
		}
		if state, reason, found := strings.Cut(e.Reason, ": "); found {
			event.Reason = state + ": " + routerReasonFor(auth.Caller(ctx), state, reason)
		}
		if auth.Caller(ctx).Scheduler {
			event.Jobs = e.Jobs
		}
		return event
	})}, nil
}
