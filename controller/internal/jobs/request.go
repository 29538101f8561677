package jobs

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"regexp"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"ostler.example/ostler/controller/internal/auth"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/wire"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// Limits that hold for everyone, so that the controller's memory and etcd's size stay bounded.
const (
	maxJobs     = 20_000
	maxAllFiles = 12_000_000
	maxNotes    = 4096
	maxTTL      = 30 * 24 * time.Hour
)

var validID = regexp.MustCompile(`^[A-Za-z0-9._+:@-]{1,128}$`)

// request is a checked AdviseRequest.
type request struct {
	id           string
	spec         job.Spec
	owner        *uint32
	statsID      string
	ttl          time.Duration // 0 for the controller's
	notes        map[string]string
	nodes, files int
	// size is roughly how much work it is to plan.
	size int
	// weight is its files as quotas count them: ranks, nodes and wide stripes take time and memory too.
	weight int
}

func readRequest(m *pb.AdviseRequest) (*request, error) {
	r := &request{id: m.GetJobId(), spec: wire.SpecFromProto(m.GetSpec()), owner: m.OwnerUid, ttl: m.GetTtl().AsDuration(), notes: m.GetNotes()}
	stem, _, _ := strings.Cut(r.id, ":")
	r.statsID = cmp.Or(m.GetStatsId(), stem)
	notes := len(r.statsID)
	for key, value := range r.notes {
		notes += len(key) + len(value) + 1
	}
	switch {
	case r.id != "" && !validID.MatchString(r.id):
		return nil, status.Errorf(codes.InvalidArgument, "the job id %.140q must be up to 128 letters, digits and ._-+:@ characters", r.id)
	case r.ttl < 0 || r.ttl > maxTTL:
		return nil, status.Errorf(codes.InvalidArgument, "a ttl of %s is outside 0 to %s", r.ttl, maxTTL)
	case notes > maxNotes+len(stem):
		return nil, status.Errorf(codes.InvalidArgument, "the notes have %d bytes, over the limit of %d", notes, maxNotes)
	}
	nodes, ranks, files, err := r.spec.Count()
	if err != nil {
		return nil, asStatus(err)
	}
	stripes := 0
	for _, layout := range r.spec.Existing {
		stripes += len(layout.OSTs)
	}
	stripes = max(stripes, files*r.spec.StripeCount)
	r.nodes, r.files, r.size = nodes, files, max(nodes, ranks, stripes)*max(1, r.spec.Effort)
	r.weight = max(ranks, nodes, stripes/8)
	return r, nil
}

// setOwner makes the job the caller's, unless the caller may book it for another.
func (r *request) setOwner(caller auth.Identity) error {
	if r.owner == nil {
		r.owner = caller.UID
	} else if !caller.Owns(r.owner) {
		return status.Errorf(codes.PermissionDenied, "%s may not book a job for uid %d; the controller's --scheduler-uids says who may", caller, *r.owner)
	}
	return nil
}

// asks reports whether two requests want the same plan.
func (r *request) asks(other *request) bool { return reflect.DeepEqual(r.spec, other.spec) }

// checkQuota refuses a job that would not fit. It needs Manager.mu, and leaves out a job of the same id.
func (m *Manager) checkQuota(r *request, caller auth.Identity) error {
	allJobs, allFiles, ownJobs, ownFiles := 1, r.weight, 1, r.weight
	for _, b := range m.running {
		if b.id == r.id {
			continue
		}
		allJobs, allFiles = allJobs+1, allFiles+b.weight
		if b.owner != nil && r.owner != nil && *b.owner == *r.owner {
			ownJobs, ownFiles = ownJobs+1, ownFiles+b.weight
		}
	}
	limits := m.config.Options
	switch {
	case allJobs > maxJobs || allFiles > maxAllFiles:
		return status.Errorf(codes.ResourceExhausted, "the controller holds its limit of %d jobs, or of %d files or ranks; release some", maxJobs, maxAllFiles)
	case caller.Admin || r.owner == nil:
	case ownJobs > limits.UserJobs:
		return status.Errorf(codes.ResourceExhausted, "uid %d has its quota of %d jobs booked; release some", *r.owner, limits.UserJobs)
	case ownFiles > limits.UserFiles:
		return status.Errorf(codes.ResourceExhausted, "uid %d would have %d files or ranks booked, over its quota of %d; release jobs, or count only the ranks that do I/O",
			*r.owner, ownFiles, limits.UserFiles)
	}
	return nil
}

// asStatus gives an error the gRPC code that tells a caller whether to try again.
func asStatus(err error) error {
	if fault, ok := errors.AsType[*job.Fault](err); ok && fault.Transient {
		return status.Error(codes.FailedPrecondition, fault.Error())
	} else if ok {
		return status.Error(codes.InvalidArgument, fault.Error())
	}
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return status.FromContextError(err).Err()
	}
	return err
}

func notStored(err error) error {
	return status.Errorf(codes.Unavailable, "the controller cannot store the change: %v", err)
}

// find returns a running job of the caller's. Another user's is as good as unknown. It needs Manager.mu.
func (m *Manager) find(ctx context.Context, id string) (*booking, error) {
	if b := m.running[id]; b != nil && auth.Caller(ctx).Owns(b.owner) {
		return b, nil
	}
	return nil, status.Errorf(codes.NotFound, "you have no running job %.140q; `ostler jobs` lists them", id)
}
