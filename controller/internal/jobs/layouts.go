package jobs

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"ostler.example/ostler/controller/internal/auth"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/wire"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const (
	// doubtFor is how long no new file is sent to an OST that refused one. By then an agent has said why.
	doubtFor = 10 * time.Minute
	// maxReporters bounds the reports that are remembered to tell a repeat from a new one.
	maxReporters = 1024
	// A job's deviating files are booked where they are, up to this many stripes for each
	// file of its quota and some to spare. The rest stay booked as planned.
	stripesPerWeight, spareStripes = 16, 10 * job.MaxStripes
)

// layouts is what launchers have said of a job's files.
type layouts struct {
	reported   map[string]tally // by reporter
	deviations map[int]job.File // from the present advice, by rank
	stripes    int              // in deviations
	changed    bool             // since the job's footprint was traced
	// refused waits until a new leader has traced the job, and so knows its OSTs.
	refused []uint32
}

type tally struct{ asPlanned, deviating uint32 }

// ReportLayouts implements the JobService.
func (m *Manager) ReportLayouts(ctx context.Context, report *pb.ReportLayoutsRequest) (*pb.ReportLayoutsResponse, error) {
	refused := slices.Compact(slices.Sorted(slices.Values(report.GetRefusedOsts()))) // before the lock: it may be long
	m.mu.Lock()
	defer m.mu.Unlock()
	b, err := m.find(ctx, report.GetJobId())
	if err != nil {
		return nil, err
	}
	deviating := len(report.GetDeviations())
	switch {
	case report.GetVersion() > b.plan.advice.Version:
		return nil, status.Errorf(codes.InvalidArgument, "job %s has no advice of version %d", b.id, report.GetVersion())
	case len(report.GetReporter()) > 255:
		return nil, status.Error(codes.InvalidArgument, "the reporter's name is over 255 bytes")
	case report.GetVersion() == b.plan.advice.Version && int(report.GetAsPlanned())+deviating > b.files:
		return nil, status.Errorf(codes.InvalidArgument, "the report counts more than the job's %d files", b.files)
	}
	if b.layouts.reported == nil || len(b.layouts.reported) >= maxReporters {
		b.layouts.reported = map[string]tally{}
	}
	before, now := b.layouts.reported[report.GetReporter()], tally{report.GetAsPlanned(), uint32(deviating)}
	b.layouts.reported[report.GetReporter()] = now
	b.AsPlanned, b.Deviating = b.AsPlanned-before.asPlanned+now.asPlanned, b.Deviating-before.deviating+now.deviating
	b.Followed, b.touched = max(b.Followed, report.GetVersion()), time.Now()
	b.Promise = 1 // files are made just before they are written
	b.saveWithin(5 * time.Second)
	if report.GetVersion() == b.plan.advice.Version {
		b.noteDeviations(report.GetDeviations())
	}
	user := userOf(b.owner)
	if auth.Caller(ctx).Scheduler {
		user = everyone
	}
	m.doubt(b, user, refused)
	m.rebook(b)
	m.metrics.files(now.asPlanned-min(now.asPlanned, before.asPlanned), now.deviating-min(now.deviating, before.deviating))
	return &pb.ReportLayoutsResponse{}, nil
}

// noteDeviations keeps the layouts that Lustre could have made, since the planner trusts them.
func (b *booking) noteDeviations(files []*pb.FileLayout) {
	l := &b.layouts
	for _, file := range files {
		rank, count, size := int(file.GetRank()), len(file.GetOsts()), file.GetStripeSize()
		stripes := l.stripes + count - len(l.deviations[rank].OSTs)
		if rank >= b.plan.advice.Ranks || count == 0 || count > job.MaxStripes || stripes > stripesPerWeight*b.weight+spareStripes ||
			size < 0 || size > job.MaxStripeSize || size%job.StripeUnit != 0 {
			continue
		}
		if l.deviations == nil {
			l.deviations = map[int]job.File{}
		}
		l.deviations[rank] = wire.FileFromProto(&pb.FileLayout{Osts: file.GetOsts(), StripeSize: size})
		l.stripes, l.changed = stripes, true
	}
}

// asMade is the job's advice with the layouts that its files really have. It needs Manager.mu.
func (b *booking) asMade() *job.Advice {
	if len(b.layouts.deviations) == 0 {
		return b.plan.advice
	}
	made := *b.plan.advice
	made.Files = slices.Clone(made.Files)
	for i := range made.Files {
		file := &made.Files[i]
		if actual, ok := b.layouts.deviations[file.Rank]; ok {
			file.OSTs, file.Components = actual.OSTs, nil
			if actual.StripeSize > 0 {
				file.StripeSize = actual.StripeSize
			}
		}
	}
	return &made
}

// doubt is an OST that refused a file. An ordinary user's word for that counts for their own jobs alone.
type doubt struct {
	user int64
	ost  site.OSTID
}

const everyone = -1

func userOf(owner *uint32) int64 {
	if owner == nil {
		return everyone
	}
	return int64(*owner)
}

// doubt keeps new files off OSTs that refused one. Any user can say so, so it takes only OSTs that the job
// was sent to, and never more than a tenth of the file system. It needs Manager.mu, and refused in order.
func (m *Manager) doubt(b *booking, user int64, refused []uint32) {
	fs := m.site.Filesystem(b.spec.Filesystem)
	if len(refused) == 0 || fs == nil {
		return
	}
	if b.plan.listed.uses == nil {
		all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(b.layouts.refused, refused[:min(len(refused), len(fs.OSTs))]))))
		b.layouts.refused = all[:min(len(all), len(fs.OSTs))]
		return
	}
	room := max(1, len(fs.OSTs)/10)
	for _, id := range fs.OSTs {
		if time.Now().Before(m.doubted[doubt{user, id}]) {
			room--
		}
	}
	for _, use := range b.plan.listed.heavy {
		kind, id := m.site.Identify(use.Resource)
		if kind != site.KindOST || room <= 0 || time.Now().Before(m.doubted[doubt{user, site.OSTID(id)}]) {
			continue
		}
		if _, found := slices.BinarySearch(refused, uint32(m.site.OSTs[id].Index)); !found {
			continue
		}
		m.doubted[doubt{user, site.OSTID(id)}], room = time.Now().Add(doubtFor), room-1
		b.review.broken = m.site.Describe(use.Resource) + " refused a file"
		m.config.Log.Warn("an OST refused a file, and is left out of new advice", "ost", m.site.Describe(use.Resource), "for", doubtFor)
	}
}
