package leader

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"ostler.example/ostler/controller/internal/store"
	"ostler.example/ostler/internal/holdout"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/learn"
	"ostler.example/ostler/internal/ledger"
	"ostler.example/ostler/internal/lustre"
	"ostler.example/ostler/internal/wire"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// A running job has three keys under jobsPrefix and its id: "request" (an AdviseRequest), "advice"
// (length-prefixed AdviceParts, with the present advice last) and "progress" (JSON).
const (
	jobsPrefix     = "jobs/"
	finishedPrefix = "finished/" // a JobStatus
	grantsKey      = "steering-grants"
)

// requestFromProto converts and checks a request. Unless it says otherwise, job_stats knows the step "42:r0" as job "42".
func requestFromProto(m *pb.AdviseRequest) (*ledger.Request, error) {
	stem, _, _ := strings.Cut(m.GetJobId(), ":")
	r := &ledger.Request{
		ID: m.GetJobId(), Spec: wire.SpecFromProto(m.GetSpec()), Owner: m.OwnerUid, TTL: m.GetTtl().AsDuration(), Notes: m.GetNotes(),
		StatsID: lustre.JobKey(cmp.Or(m.GetStatsId(), stem)), Program: m.GetProgram(), PatternUnknown: m.GetPatternUnknown(), OnlyIfLearned: m.GetOnlyIfLearned(),
	}
	return r, r.Check()
}

var jobStates = map[ledger.State]pb.JobState{
	ledger.Running: pb.JobState_JOB_STATE_RUNNING, ledger.Released: pb.JobState_JOB_STATE_RELEASED, ledger.Expired: pb.JobState_JOB_STATE_EXPIRED,
}

func jobToProto(s ledger.Status) *pb.JobStatus {
	m := &pb.JobStatus{
		JobId: s.ID, OwnerUid: s.Owner, State: jobStates[s.State], Advice: wire.Summary(s.Advice), Nodes: uint32(s.Nodes), Files: uint32(s.Files),
		Started: timestamppb.New(s.Started), FilesAsPlanned: s.AsPlanned, FilesDeviating: s.Deviating, MeasuredBytes: s.Moved,
		Promise: s.Promise, Steered: s.Steered,
	}
	m.Advice.Writers = ""
	if s.State != ledger.Running {
		m.Ended = timestamppb.New(s.Ended)
	}
	if s.Rate() > 0 {
		m.MeasuredBytesPerSecond = new(s.Rate())
	}
	return m
}

func finishedFromProto(m *pb.JobStatus) ledger.Status {
	s := ledger.Status{
		ID: m.GetJobId(), Owner: m.OwnerUid, State: ledger.Released, Ended: m.GetEnded().AsTime(), Advice: wire.FromSummary(m.GetAdvice()),
		Nodes: int(m.GetNodes()), Files: int(m.GetFiles()), Steered: m.GetSteered(),
		Progress: ledger.Progress{Started: m.GetStarted().AsTime(), AsPlanned: m.GetFilesAsPlanned(), Deviating: m.GetFilesDeviating(), Moved: m.GetMeasuredBytes()},
	}
	if m.GetState() == pb.JobState_JOB_STATE_EXPIRED {
		s.State = ledger.Expired
	}
	if rate := m.GetMeasuredBytesPerSecond(); rate > 0 {
		s.BusySeconds = float64(s.Moved) / rate
	}
	return s
}

// encodeWrite returns the keys and values that make a write. A nil value deletes its key.
func encodeWrite(w *ledger.Write) (changes []store.Change) {
	set := func(key string, value []byte) { changes = append(changes, store.Change{Key: key, Value: value}) }
	stem := jobsPrefix + w.ID
	switch r := w.Record; {
	case r != nil:
		var advice bytes.Buffer
		for _, version := range slices.Concat(r.Earlier, []*job.Advice{r.Advice}) {
			for part := range wire.Parts(version) {
				must(protodelim.MarshalTo(&advice, part))
			}
		}
		asked := &pb.AdviseRequest{
			JobId: r.ID, Spec: wire.SpecToProto(r.Spec), Ttl: durationpb.New(r.TTL), StatsId: r.StatsID, OwnerUid: r.Owner, Notes: r.Notes,
			Program: r.Program, OnlyIfLearned: r.OnlyIfLearned,
		}
		set(stem+"/request", must(proto.Marshal(asked)))
		set(stem+"/advice", advice.Bytes())
		set(stem+"/progress", must(json.Marshal(r.Progress)))
	case w.Progress != nil:
		set(stem+"/progress", must(json.Marshal(w.Progress)))
	case w.Delete:
		set(stem+"/request", nil)
		set(stem+"/advice", nil)
		set(stem+"/progress", nil)
	}
	if w.Finished != nil {
		set(finishedPrefix+w.ID, must(proto.Marshal(jobToProto(*w.Finished))))
	} else if w.Forget {
		set(finishedPrefix+w.ID, nil)
	}
	return changes
}

// load reads all that earlier leaders stored of jobs.
func (d *jobsDriver) load(ctx context.Context) (past ledger.Past, err error) {
	values, errRunning := d.Store.List(ctx, jobsPrefix)
	ended, errEnded := d.Store.List(ctx, finishedPrefix)
	grants, errGrants := d.Store.Get(ctx, grantsKey)
	var errLessons, errSamples, errSecret error
	past.Lessons, errLessons = loadAll[learn.Lesson](ctx, d.Store, lessonsPrefix)
	past.Samples, errSamples = loadAll[holdout.Sample](ctx, d.Store, samplesPrefix)
	past.Secret, errSecret = d.loadSecret(ctx)
	if err := cmp.Or(errRunning, errEnded, errGrants, errLessons, errSamples, errSecret); err != nil {
		return past, err
	}
	for key, value := range values {
		if stem, ok := strings.CutSuffix(key, "/request"); ok {
			record, err := decodeRecord(value, values[stem+"/advice"], values[stem+"/progress"])
			if err != nil {
				return past, fmt.Errorf("stored %s: %w", stem, err)
			}
			past.Running = append(past.Running, record)
		}
	}
	for key, value := range ended {
		m := &pb.JobStatus{}
		if err := proto.Unmarshal(value, m); err != nil {
			return past, fmt.Errorf("stored %s: %w", key, err)
		}
		past.Finished = append(past.Finished, finishedFromProto(m))
	}
	if grants != nil {
		err = json.Unmarshal(grants, &past.Grants)
	}
	return past, err
}

// decodeRecord reads a running job from the values of its three keys.
func decodeRecord(request, advice, progress []byte) (r ledger.Record, err error) {
	asked := &pb.AdviseRequest{}
	if err := errors.Join(proto.Unmarshal(request, asked), json.Unmarshal(progress, &r.Progress)); err != nil {
		return r, err
	}
	var assembler wire.Assembler
	for reader := bytes.NewReader(advice); reader.Len() > 0; {
		part := &pb.AdvicePart{}
		if err := protodelim.UnmarshalFrom(reader, part); err != nil {
			return r, err
		}
		whole, done := assembler.Add(part)
		if done {
			r.Earlier = append(r.Earlier, whole)
		}
	}
	last := len(r.Earlier) - 1
	if last < 0 {
		return r, errors.New("it has no advice")
	}
	r.Advice, r.Earlier = r.Earlier[last], r.Earlier[:last]
	r.Request, err = requestFromProto(asked)
	return r, err
}
