package jobs

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"ostler.example/ostler/controller/internal/store"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/wire"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// A running job has three keys under jobsPrefix and its id: "request" (an AdviseRequest), "advice"
// (length-prefixed AdviceParts: earlier advice first, the present one last) and "progress" (JSON).
const (
	jobsPrefix     = "jobs/"
	finishedPrefix = "finished/" // a JobStatus
	grantsKey      = "steering-grants"
)

// must is for marshalling values that came from, or were checked for, the wire.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (r *request) change() store.Change {
	message := &pb.AdviseRequest{JobId: r.id, Spec: wire.SpecToProto(r.spec), Ttl: durationpb.New(r.ttl), StatsId: r.statsID, OwnerUid: r.owner, Notes: r.notes}
	return store.Change{Key: jobsPrefix + r.id + "/request", Value: must(proto.Marshal(message))}
}

func (p progress) change(id string) store.Change {
	return store.Change{Key: jobsPrefix + id + "/progress", Value: must(json.Marshal(p))}
}

func adviceChange(id string, history ...*job.Advice) (store.Change, error) {
	var value bytes.Buffer
	for _, advice := range history {
		for part := range wire.Parts(advice) {
			if _, err := protodelim.MarshalTo(&value, part); err != nil {
				return store.Change{}, err
			}
		}
	}
	return store.Change{Key: jobsPrefix + id + "/advice", Value: value.Bytes()}, nil
}

func finishedChange(record *pb.JobStatus) store.Change {
	return store.Change{Key: finishedPrefix + record.GetJobId(), Value: must(proto.Marshal(record))}
}

func deletions(id string) []store.Change {
	return []store.Change{{Key: jobsPrefix + id + "/request"}, {Key: jobsPrefix + id + "/advice"}, {Key: jobsPrefix + id + "/progress"}}
}

// write stores changes to one job. A write that fails may still have been made, so the id is then marked,
// and the store is brought back into line with memory. It needs the id's lock.
func (m *Manager) write(ctx context.Context, id string, changes ...store.Change) error {
	err := m.config.Store.Apply(ctx, changes...)
	m.mu.Lock()
	defer m.mu.Unlock()
	if err != nil {
		m.strays[id] = true
		return notStored(err)
	}
	delete(m.strays, id)
	return nil
}

// writeJob stores all of a job, with its advice from the oldest to the present one.
func (m *Manager) writeJob(ctx context.Context, r *request, p progress, history ...*job.Advice) error {
	advice, err := adviceChange(r.id, history...)
	if err != nil {
		return err
	}
	return m.write(ctx, r.id, r.change(), p.change(r.id), advice)
}

// mendStrays rewrites or deletes the jobs whose last write failed.
func (m *Manager) mendStrays(ctx context.Context) {
	m.mu.Lock()
	ids := slices.Collect(maps.Keys(m.strays))
	m.mu.Unlock()
	for _, id := range ids {
		if !m.ids.tryLock(id) {
			continue
		}
		err := m.mend(ctx, id)
		if m.ids.unlock(id); err != nil {
			return
		}
	}
}

func (m *Manager) mend(ctx context.Context, id string) error {
	m.mu.Lock()
	b := m.running[id]
	if b == nil {
		m.mu.Unlock()
		return m.write(ctx, id, deletions(id)...)
	}
	sofar, history := b.progress, append(slices.Clone(b.earlier), b.plan.advice)
	m.mu.Unlock()
	return m.writeJob(ctx, b.request, sofar, history...)
}

// saveProgress stores, in one write, the progress of the jobs that are due by a time. It reports whether it stored any.
func (m *Manager) saveProgress(ctx context.Context, by time.Time) bool {
	var due []*booking
	var changes []store.Change
	m.mu.Lock()
	for _, b := range m.running {
		if len(due) < store.MaxChanges && !b.saveBy.IsZero() && !by.Before(b.saveBy) && m.ids.tryLock(b.id) {
			due, changes, b.saveBy = append(due, b), append(changes, b.progress.change(b.id)), time.Time{}
		}
	}
	m.mu.Unlock()
	if due == nil {
		return false
	}
	err := m.config.Store.Apply(ctx, changes...)
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, b := range due {
		if m.ids.unlock(b.id); err != nil {
			b.saveWithin(10 * time.Second)
		}
	}
	return err == nil
}

func (m *Manager) load(ctx context.Context) error {
	values, err := m.config.Store.List(ctx, jobsPrefix)
	if err != nil {
		return err
	}
	for key, value := range values {
		if stem, ok := strings.CutSuffix(key, "/request"); ok {
			b, err := readBooking(value, values[stem+"/advice"], values[stem+"/progress"])
			if err != nil {
				return fmt.Errorf("stored %s: %w", stem, err)
			}
			m.running[b.id] = b
		}
	}
	m.resumeFirst()

	if values, err = m.config.Store.List(ctx, finishedPrefix); err != nil {
		return err
	}
	for key, value := range values {
		record := &pb.JobStatus{}
		if err := proto.Unmarshal(value, record); err != nil {
			return fmt.Errorf("stored %s: %w", key, err)
		}
		m.finished = append(m.finished, record)
	}
	slices.SortFunc(m.finished, func(a, b *pb.JobStatus) int { return a.GetEnded().AsTime().Compare(b.GetEnded().AsTime()) })

	grants, err := m.config.Store.Get(ctx, grantsKey)
	if err != nil || grants == nil {
		return err
	}
	return json.Unmarshal(grants, &m.grants)
}

func readBooking(asked, advice, sofar []byte) (*booking, error) {
	message, b := &pb.AdviseRequest{}, &booking{superseded: make(chan struct{}), touched: time.Now()}
	err := errors.Join(proto.Unmarshal(asked, message), json.Unmarshal(sofar, &b.progress))
	if err != nil {
		return nil, err
	}
	if b.request, err = readRequest(message); err != nil {
		return nil, err
	}
	var assembler wire.Assembler
	for reader := bytes.NewReader(advice); reader.Len() > 0; {
		part := &pb.AdvicePart{}
		if err := protodelim.UnmarshalFrom(reader, part); err != nil {
			return nil, err
		}
		if whole, done := assembler.Add(part); done {
			b.earlier = append(b.earlier, whole)
		}
	}
	last := len(b.earlier) - 1
	if last < 0 {
		return nil, errors.New("it has no advice")
	}
	b.plan, b.earlier = &plan{advice: b.earlier[last], listed: &footprint{}, booked: &footprint{}}, b.earlier[:last]
	return b, nil
}
