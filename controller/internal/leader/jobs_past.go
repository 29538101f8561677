package leader

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"ostler.example/ostler/controller/internal/store"
	"ostler.example/ostler/internal/holdout"
	"ostler.example/ostler/internal/learn"
	"ostler.example/ostler/internal/ledger"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// Lessons and samples are JSON, each under a hash of its name, since users choose those.
const (
	lessonsPrefix = "learned/"
	samplesPrefix = "samples/"
	secretKey     = "holdout-secret"
)

// These keep an answer far below gRPC's limit.
const maxKinds, maxLessons = 200, 2000

// loadSecret returns the secret of the draw. The first leader that holds jobs out makes it up.
func (d *jobsDriver) loadSecret(ctx context.Context) ([]byte, error) {
	secret, err := d.Store.Get(ctx, secretKey)
	if err == nil && secret == nil && d.Jobs.Holdout > 0 {
		secret = []byte(rand.Text())
		d.Loop.Write(nil, store.Change{Key: secretKey, Value: secret})
	}
	return secret, err
}

// loadAll reads the JSON values under a prefix.
func loadAll[T any](ctx context.Context, kv store.KV, prefix string) (all []T, err error) {
	values, err := kv.List(ctx, prefix)
	for key, value := range values {
		var one T
		if err := json.Unmarshal(value, &one); err != nil {
			return nil, fmt.Errorf("stored %s: %w", key, err)
		}
		all = append(all, one)
	}
	return all, err
}

// storePast writes what nobody waits for. The changes go in batches, since a month's samples may expire at once.
func (d *jobsDriver) storePast(ready ledger.Ready) {
	var changes []store.Change
	places := map[string]int{}
	add := func(change store.Change) {
		at, again := places[change.Key]
		if again { // A transaction takes a key only once.
			changes[at] = change
			return
		}
		places[change.Key], changes = len(changes), append(changes, change)
	}
	for _, c := range ready.Lessons {
		add(pastChange(lessonsPrefix, fmt.Sprint(c.User, "/", c.Program), c.Lesson))
	}
	for _, c := range ready.Samples {
		add(pastChange(samplesPrefix, c.Name, c.Sample))
	}
	for batch := range slices.Chunk(changes, store.MaxChanges/2) {
		d.Loop.Write(nil, batch...)
	}
}

func pastChange[T any](prefix, name string, value *T) store.Change {
	change := store.Change{Key: fmt.Sprintf("%s%.16x", prefix, sha256.Sum256([]byte(name)))}
	if value != nil {
		change.Value = must(json.Marshal(value))
	}
	return change
}

func uidOf(user int64) *uint32 {
	if user < 0 {
		return nil
	}
	return new(uint32(user))
}

// ListLearned implements the JobService.
func (d *jobsDriver) ListLearned(ctx context.Context, _ *pb.ListLearnedRequest) (*pb.ListLearnedResponse, error) {
	var lessons []learn.Lesson
	if err := d.Loop.Do(ctx, func(time.Time) { lessons = d.ledger.Lessons(callerOf(ctx)) }); err != nil {
		return nil, err
	}
	return &pb.ListLearnedResponse{Programs: convertAll(lessons[:min(len(lessons), maxLessons)], func(l learn.Lesson) *pb.LearnedProgram {
		return &pb.LearnedProgram{
			Uid: uidOf(l.User), Program: l.Program, Description: l.Description.String(), Runs: uint32(l.Runs), Steady: l.Steady(), Seen: timestamppb.New(l.Seen),
			Pattern: string(l.Pattern), Files: uint32(l.Files), FileBytes: l.FileBytes, ReadBytes: l.ReadBytes,
		}
	})}, nil
}

// GetReport implements the JobService. The sums are done on the caller's goroutine.
func (d *jobsDriver) GetReport(ctx context.Context, _ *pb.GetReportRequest) (*pb.GetReportResponse, error) {
	var samples []*holdout.Sample
	var share float64
	if err := d.Loop.Do(ctx, func(time.Time) { samples, share = d.ledger.Samples() }); err != nil {
		return nil, err
	}
	r, caller := holdout.NewReport(samples, share), callerOf(ctx)
	m := &pb.GetReportResponse{
		Holdout: share, Advised: groupToProto(r.Advised), HeldOut: groupToProto(r.HeldOut), Ratio: ratioToProto(r.Ratio), TailRatio: ratioToProto(r.Tail),
		Model: &pb.ModelRecord{Below: uint32(r.Below), Within: uint32(r.Within), Above: uint32(r.Above)}, MoreJobs: uint32(r.More), Verdict: r.Verdict,
	}
	if r.ShowsGain() {
		m.Gain = &pb.Gain{Low: r.Ratio.Low, High: r.Ratio.High}
	}
	for _, k := range r.Kinds {
		if caller.Sees(k.User) && len(m.Kinds) < maxKinds {
			m.Kinds = append(m.Kinds, &pb.ReportKind{
				Uid: uidOf(k.User), Name: k.String(), Advised: uint32(k.Advised), HeldOut: uint32(k.HeldOut), Ratio: ratioToProto(k.Ratio), Stopped: k.Stopped,
			})
		}
	}
	return m, nil
}

func groupToProto(g holdout.Group) *pb.ReportGroup {
	return &pb.ReportGroup{Jobs: uint32(g.Jobs), Measured: uint32(g.Measured), Compared: uint32(g.Compared), MedianBytesPerSecond: g.MedianRate}
}

func ratioToProto(r *holdout.Ratio) *pb.Ratio {
	if r == nil {
		return nil
	}
	return &pb.Ratio{Estimate: r.Estimate, Low: r.Low, High: r.High}
}
