package leader

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/ledger"
	"ostler.example/ostler/internal/place"
	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func TestAskingTwiceBooksOnceAndReleaseLeavesNothing(t *testing.T) {
	withJobs(t, func(b *bench) {
		spec := smallJob("nid[000-001]")
		offline, err := place.Plan(b.t.Context(), site.NewState(b.Site), spec, place.Options{MinGain: job.AnyGain})
		b.check(err)
		first := b.ask("1", spec)
		if !reflect.DeepEqual(first.Files, offline.Files) {
			b.t.Errorf("live files %v differ from offline ones %v", first.Files, offline.Files)
		}
		booked := b.promised()
		if again := b.ask("1", spec); !reflect.DeepEqual(again, first) || b.promised() != booked || booked == 0 || b.store.jobWrites() != 1 {
			b.t.Errorf("asking again gave version %d, %d writes and %g booked, want what the first gave and %g", again.Version, b.store.jobWrites(), b.promised(), booked)
		}
		if other := b.ask("1", smallJob("nid[002-003]")); other.Version != 2 || len(b.Running()) != 1 {
			b.t.Errorf("another spec gave version %d and %d jobs, want the job replaced", other.Version, len(b.Running()))
		}
		_, err = b.Release(b.t.Context(), &pb.ReleaseRequest{JobId: "1"})
		b.check(err)
		if b.promised() != 0 || b.reserved() != 0 {
			b.t.Errorf("%g is still booked after the release", b.promised())
		}
	})
}

func TestJobsThatAskAtOnceGetDifferentOSTs(t *testing.T) {
	withJobs(t, func(b *bench) {
		var advice [2]*job.Advice
		var asked sync.WaitGroup
		for i, nodes := range []string{"nid000", "nid064"} {
			asked.Go(func() { advice[i], _ = b.try(b.t.Context(), asking(fmt.Sprint(i), smallJob(nodes))) })
		}
		asked.Wait()
		if sharedOSTs(advice[0], advice[1]) > 0 {
			b.t.Errorf("both jobs were sent to the same idle OST: %v and %v", advice[0].Files, advice[1].Files)
		}
	})
}

func TestANewLeaderHasTheSameJobsAndLedger(t *testing.T) {
	withJobs(t, func(b *bench) {
		advice := b.ask("1", smallJob("nid[000-003]"))
		b.ask("2", smallJob("nid064"))
		_, err := b.Release(b.t.Context(), &pb.ReleaseRequest{JobId: "2"})
		b.check(err)
		booked := b.promised()
		b.lead(ledger.Options{})
		time.Sleep(time.Minute)
		if got := b.current("1"); !reflect.DeepEqual(got, advice) || b.promised() != booked || len(b.Running()) != 1 || len(b.Finished()) != 1 {
			b.t.Errorf("after the restart: advice %+v and %g booked, want %+v and %g", got, b.promised(), advice, booked)
		}
	})
}

func TestAFailedWriteBooksNothing(t *testing.T) {
	withJobs(t, func(b *bench) {
		b.store.Fail(errors.New("etcd is away"))
		if _, err := b.try(b.t.Context(), asking("1", smallJob("nid000"))); status.Code(err) != codes.Unavailable || b.promised() != 0 || len(b.Running()) != 0 {
			b.t.Errorf("Advise = %v with %g booked, want Unavailable and nothing", err, b.promised())
		}
		b.store.Fail(nil)
		time.Sleep(2 * time.Second)
		if b.store.jobWrites() != 1 {
			b.t.Errorf("%d writes, want one that deletes what the failed write may have left", b.store.jobWrites())
		}
	})
}

func TestJobsExpireUnlessWatched(t *testing.T) {
	withJobs(t, func(b *bench) {
		for _, id := range []string{"left", "watched"} {
			request := asking(id, smallJob("nid000"))
			request.Ttl = durationpb.New(time.Minute)
			_, err := b.try(b.t.Context(), request)
			b.check(err)
		}
		ended := make(chan error)
		go func() {
			ended <- b.Watch(&pb.WatchRequest{JobId: "watched"}, sink[pb.WatchResponse]{ctx: b.t.Context(), take: func(*pb.WatchResponse) {}})
		}()
		time.Sleep(2 * time.Minute)
		if b.current("left") != nil || b.current("watched") == nil || b.Finished()[0].GetState() != pb.JobState_JOB_STATE_EXPIRED {
			b.t.Errorf("running: %v; want only the watched job", b.Running())
		}
		_, err := b.Release(b.t.Context(), &pb.ReleaseRequest{JobId: "watched"})
		b.check(errors.Join(err, <-ended))
	})
}

func TestBadRequestsAreRefusedAndChangeNothing(t *testing.T) {
	withJobs(t, func(b *bench) {
		for want, request := range map[string]*pb.AdviseRequest{
			"job id":  asking("a/b", smallJob("nid000")),
			"nid999":  asking("1", smallJob("nid999")),
			"missing": {JobId: "1"},
			"notes":   {JobId: "1", Notes: map[string]string{"n": strings.Repeat("x", 5000)}},
			"1000000": asking("1", smallJob("n[0-99999999999]")),
		} {
			if _, err := b.try(b.t.Context(), request); status.Code(err) != codes.InvalidArgument || !strings.Contains(err.Error(), want) {
				b.t.Errorf("Advise = %v, want InvalidArgument that names %q", err, want)
			}
		}
		if b.store.jobWrites() != 0 || b.promised() != 0 {
			b.t.Error("a refused request changed something")
		}
	})
}

func TestUsersSeeAndChangeOnlyTheirOwnJobs(t *testing.T) {
	withJobs(t, func(b *bench) {
		owner, other := b.as(1000), b.as(1001)
		_, err := b.try(owner, asking("1", smallJob("nid000")))
		b.check(err)
		forAnother := asking("2", smallJob("nid000"))
		forAnother.OwnerUid = new(uint32(1000))
		second := func(_ any, err error) error { return err }
		for name, tt := range map[string]struct {
			err  error
			want codes.Code
		}{
			"replace":          {second(b.try(other, asking("1", smallJob("nid001")))), codes.PermissionDenied},
			"book for another": {second(b.try(other, forAnother)), codes.PermissionDenied},
			"get":              {second(b.GetJob(other, &pb.GetJobRequest{JobId: "1"})), codes.NotFound},
			"report":           {second(b.ReportLayouts(other, &pb.ReportLayoutsRequest{JobId: "1"})), codes.NotFound},
			"advice":           {b.GetAdvice(&pb.GetAdviceRequest{JobId: "1"}, sink[pb.GetAdviceResponse]{ctx: other}), codes.NotFound},
			"watch":            {b.Watch(&pb.WatchRequest{JobId: "1"}, sink[pb.WatchResponse]{ctx: other}), codes.NotFound},
			"release":          {second(b.Release(other, &pb.ReleaseRequest{JobId: "1"})), codes.OK},
		} {
			if status.Code(tt.err) != tt.want {
				b.t.Errorf("%s by another user = %v, want %s", name, tt.err, tt.want)
			}
		}
		theirs, _ := b.ListJobs(other, &pb.ListJobsRequest{})
		own, _ := b.ListJobs(owner, &pb.ListJobsRequest{})
		if len(theirs.GetJobs()) != 0 || len(own.GetJobs()) != 1 {
			b.t.Errorf("the owner lists %v and another user %v", own, theirs)
		}
	})
}

func TestQuotasOnJobsAndFiles(t *testing.T) {
	withJobs(t, func(b *bench) {
		b.lead(ledger.Options{UserJobs: 2, UserFiles: 10})
		for i, tt := range []struct {
			uid   uint32
			nodes string
			want  codes.Code
		}{
			{1000, "nid000", codes.OK}, {1000, "nid[000-004]", codes.ResourceExhausted}, {1000, "nid001", codes.OK},
			{1000, "nid002", codes.ResourceExhausted}, {1001, "nid002", codes.OK},
		} {
			if _, err := b.try(b.as(tt.uid), asking(fmt.Sprint(i), smallJob(tt.nodes))); status.Code(err) != tt.want {
				b.t.Errorf("request %d: %v, want %s", i, err, tt.want)
			}
		}
	})
}

func TestSteeringNeedsAGrantAndTheServersWord(t *testing.T) {
	withJobs(t, func(b *bench) {
		spec := smallJob("nid[000-007]")
		spec.Steer = true
		ask := func(ctx context.Context, id string) *job.Advice {
			advice, err := b.try(ctx, asking(id, spec))
			b.check(err)
			return advice
		}
		release := func(id string) {
			_, err := b.Release(b.t.Context(), &pb.ReleaseRequest{JobId: id})
			b.check(err)
		}
		if advice := ask(b.as(1000), "1"); advice.Steering != nil || !strings.Contains(fmt.Sprint(advice.Warnings), "grant") {
			b.t.Errorf("without a grant: rules %v, warnings %q", advice.Steering, advice.Warnings)
		}
		release("1")

		_, err := b.SetSteeringGrant(b.t.Context(), &pb.SetSteeringGrantRequest{Uid: 1000, Granted: true})
		b.check(err)
		if advice := ask(b.as(1000), "2"); advice.Steering == nil || !reflect.DeepEqual(b.fake.rules["2"], advice.Steering) || len(b.fake.records) != 1 {
			b.t.Errorf("with a grant: rules %v, on the servers %v, records %q", advice.Steering, b.fake.rules, b.fake.records)
		}
		b.lead(ledger.Options{})
		b.current("2")
		if b.fake.rules["2"] == nil {
			b.t.Error("a new leader did not set the rules again")
		}
		release("2")
		if len(b.fake.rules) != 0 {
			b.t.Errorf("rules %v outlive their job", b.fake.rules)
		}

		b.fake.deaf = true
		ctx, cancel := context.WithTimeout(b.as(1000), 2*time.Second)
		defer cancel()
		if advice := ask(ctx, "3"); advice.Steering != nil || ctx.Err() != nil {
			b.t.Errorf("with deaf servers: rules %v, deadline %v; want the unsteered plan in time", advice.Steering, ctx.Err())
		}
	})
}
