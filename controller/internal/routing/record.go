package routing

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"google.golang.org/protobuf/types/known/timestamppb"

	"ostler.example/ostler/controller/internal/store"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const (
	// Changes and events are kept apart, so that a flapping router cannot push out what people did.
	keptChanges = 1000
	keptEvents  = 200
	maxReason   = 500
	maxEntry    = 2000
)

// change is an entry in the record.
type change struct {
	ID   uint64    `json:"id,omitempty"` // 0 for an event
	Time time.Time `json:"time"`
	Who  string    `json:"who"`
	What string    `json:"what"`
}

// record holds what people changed and what the controller did by itself, each oldest first.
type record struct {
	changes, events []change
}

func changeKey(id uint64) string { return fmt.Sprintf("%s%016d", changePrefix, id) }

// prepare returns the next entry and the writes that store it.
func (r *record) prepare(who, what string) (change, []store.Change) {
	entry := change{ID: 1, Time: time.Now(), Who: plain(who, maxReason), What: plain(what, maxEntry)}
	if len(r.changes) > 0 {
		entry.ID = r.changes[len(r.changes)-1].ID + 1
	}
	writes := []store.Change{{Key: changeKey(entry.ID), Value: encode(entry)}}
	if len(r.changes) >= keptChanges {
		writes = append(writes, store.Change{Key: changeKey(r.changes[0].ID)})
	}
	return entry, writes
}

func (r *record) commit(entry change) { r.changes = appendKeeping(r.changes, entry, keptChanges) }

func appendKeeping(entries []change, entry change, most int) []change {
	if len(entries) >= most {
		entries = entries[1:]
	}
	return append(entries, entry)
}

// Record stores an entry in the record of changes.
func (m *Manager) Record(ctx context.Context, who, what string) error {
	release, err := m.startWriting(ctx)
	if err != nil {
		return err
	}
	defer release()
	m.mu.Lock()
	entry, writes := m.record.prepare(who, what)
	m.mu.Unlock()
	if err := m.write(ctx, writes...); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.record.commit(entry)
	return nil
}

// event records what the controller did by itself.
func (m *Manager) event(what string) {
	m.log.Info("routing event", "what", what)
	m.record.events = appendKeeping(m.record.events, change{Time: time.Now(), Who: "ostler", What: plain(what, maxEntry)}, keptEvents)
	m.save(progress)
}

// newest returns up to limit entries, newest first.
func (r *record) newest(limit int) (entries []*pb.RouteChange) {
	all := slices.Concat(r.changes[max(len(r.changes)-limit, 0):], r.events[max(len(r.events)-limit, 0):])
	slices.SortStableFunc(all, func(a, b change) int { return a.Time.Compare(b.Time) })
	for _, c := range slices.Backward(all[max(len(all)-limit, 0):]) {
		entries = append(entries, &pb.RouteChange{Time: timestamppb.New(c.Time), Who: c.Who, What: c.What, Automatic: c.ID == 0})
	}
	return entries
}

// ListChanges implements pb.RouteServiceServer.
func (m *Manager) ListChanges(_ context.Context, request *pb.ListChangesRequest) (*pb.ListChangesResponse, error) {
	limit := int(request.GetLimit())
	if limit == 0 {
		limit = keptChanges + keptEvents
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return &pb.ListChangesResponse{Changes: m.record.newest(limit)}, nil
}

// plain makes other people's text one printable line of limited length.
func plain(text string, limit int) string {
	if len(text) > limit {
		text = strings.ToValidUTF8(text[:limit], "") + "..."
	}
	return strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, text)
}
