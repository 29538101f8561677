package ledger

import (
	"errors"
	"fmt"
	"testing"

	"ostler.example/ostler/internal/job"
)

func TestTheLimitsOnAllJobsBindAdministratorsToo(t *testing.T) {
	for _, tt := range []struct {
		jobs, filesEach int
		refused         bool
	}{{maxJobs - 1, 1, false}, {maxJobs, 1, true}, {1, maxAllFiles - 1, false}, {1, maxAllFiles, true}} {
		l := &Ledger{}
		for i := range tt.jobs {
			l.running = append(l.running, &booking{Record: Record{Request: &Request{ID: fmt.Sprint(i), weight: tt.filesEach}}})
		}
		err := l.checkQuota(&Request{ID: "next", weight: 1}, admin)
		if refusal, refused := errors.AsType[*Error](err); refused != tt.refused || refused && refusal.Kind != OverQuota {
			t.Errorf("one more file beside %d jobs of %d: %v", tt.jobs, tt.filesEach, err)
		}
	}
}

func TestAFewUsersAtTheirQuotaShutOutNoSmallUser(t *testing.T) {
	l := &Ledger{options: Defaults}
	book := func(uid uint32, files int) error {
		r := &Request{ID: fmt.Sprint(len(l.running)), Owner: &uid, weight: files}
		err := l.checkQuota(r, Caller{UID: &uid})
		if err == nil {
			l.running = append(l.running, &booking{Record: Record{Request: r}})
		}
		return err
	}
	uid := uint32(1000)
	for book(uid, Defaults.UserFiles) == nil {
		uid++
	}
	if book(uid, smallUser+1) == nil {
		t.Error("a large user was booked past the limit on all files")
	}
	small := 0
	for ; small < 1000 && book(uid, smallUser) == nil; small++ {
		uid++
	}
	if want := smallUsersReserve / smallUser; small != want {
		t.Errorf("%d small users were booked past the limit on all files, want %d", small, want)
	}
}

func TestReportedLayoutsTakeBoundedMemory(t *testing.T) {
	w, report := newWorld(t), &LayoutReport{ID: "1", Version: 1}
	w.book("1", "nid[000-009]", nil)
	w.settle()
	for rank := range 20 {
		report.Deviations = append(report.Deviations, job.File{Rank: rank, Node: "not kept", OSTs: make([]int, job.MaxStripes)})
	}
	for range 2 {
		must(w.ReportLayouts(w.now, admin, report))
	}
	if kept := w.booking("1").layouts.deviations; len(kept) != 10 || kept[0].Node != "" {
		t.Errorf("%d layouts are kept, the first with node %q; want 10 and none", len(kept), kept[0].Node)
	}
}

func TestOnlyTheLastFinishedJobsAreKept(t *testing.T) {
	w := newWorld(t)
	for i := range keptFinished + 2 {
		id := fmt.Sprint(i)
		w.book(id, "nid000", nil)
		w.Release(w.now, w.call(id), id)
		w.settle()
	}
	if len(w.finished) != keptFinished || len(w.storedEnded) != keptFinished || w.ended("1") != nil || len(w.stored) != 0 {
		t.Errorf("%d finished jobs are kept and %d stored, beside %d running", len(w.finished), len(w.storedEnded), len(w.stored))
	}
}
