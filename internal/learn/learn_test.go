package learn

import (
	"fmt"
	"testing"
	"time"

	"ostler.example/ostler/internal/job"
)

const gib = 1 << 30

// seen is the evidence of so many nodes, each with so many writers and the files that the function gives it.
func seen(nodes, writers int, files func(node uint64) []job.WrittenFile) Evidence {
	e := Evidence{}
	for node := range nodes {
		list := files(uint64(node))
		e.Add(fmt.Sprint("n", node), job.Written{Files: len(list), Writers: writers, Largest: list})
	}
	return e
}

func file(id uint64, bytes int64, ranks int) []job.WrittenFile {
	return []job.WrittenFile{{ID: id, Bytes: bytes, Ranks: ranks}}
}

func TestDescribe(t *testing.T) {
	own := func(node uint64) []job.WrittenFile {
		return append(file(2*node, 2*gib, 1), file(2*node+1, 2*gib, 1)...)
	}
	one := seen(1, 1, func(uint64) []job.WrittenFile { return file(1, 8*gib, 1) })
	for _, tt := range []struct {
		evidence      Evidence
		nodes         int
		read, written uint64
		want          string
	}{
		{seen(4, 2, own), 4, 0, 0, "writes 8 files of about 2 GiB, each by one rank"},
		{seen(1000, 2, own), 1000, 0, 0, "writes 2000 files of about 2 GiB, each by one rank"},
		// Each node sees a shared file only as far as it has written, and may have just one rank.
		{seen(4, 1, func(n uint64) []job.WrittenFile { return file(7, int64(n+1)*gib, 1) }), 4, 0, 0, "writes 1 file of about 4 GiB, shared by its ranks"},
		{seen(4, 8, func(n uint64) []job.WrittenFile { return file(n/2, gib, 8) }), 4, 0, 0, "writes 2 files of about 1 GiB, shared within 2 groups of ranks"},
		// Many lesser files do not hide the one that holds the data.
		{seen(4, 1, func(n uint64) []job.WrittenFile { return append(file(9, 64*gib, 1), file(n, 8<<20, 1)...) }), 4, 0, 0, "writes 5 files of about 64 GiB, shared by its ranks"},
		{one, 4, 0, 8 * gib, "writes 1 file of about 8 GiB, from one process"},
		{one, 4, 8 * gib, 1000, "reads about 8 GiB, and writes no large file"},
		{nil, 4, 40 * gib, 0, "reads about 40 GiB, and writes no large file"},
	} {
		if got := tt.evidence.Describe(tt.nodes, tt.read, tt.written).String(); got != tt.want {
			t.Errorf("got %q, want %q", got, tt.want)
		}
	}
	if got := Evidence(nil).Describe(1, 1<<20, 1<<20); got != (Description{}) {
		t.Errorf("a run that did little is described as %+v", got)
	}
}

func TestWhatTheUserStatesWins(t *testing.T) {
	d := Description{Pattern: job.SharedFile, FileBytes: 64 * gib, Files: 1, SharedFiles: 1}
	for _, tt := range []struct {
		sizeUnknown, patternUnknown bool
		want                        string
	}{
		{true, true, "true shared-file 4"},
		{false, true, "true shared-file 1"},
		{true, false, "true file-per-process 64"},
		{false, false, "false file-per-process 1"},
	} {
		spec := job.Spec{Pattern: job.FilePerProcess, BytesPerRank: gib, SizeUnknown: tt.sizeUnknown}
		applied := d.Apply(&spec, 16, tt.patternUnknown)
		if got := fmt.Sprint(applied, " ", spec.Pattern, " ", spec.BytesPerRank/gib); got != tt.want || spec.SizeUnknown {
			t.Errorf("%+v: got %q", tt, got)
		}
	}
}

func TestWhatStopsBeingTrueIsForgotten(t *testing.T) {
	now, key, stored := time.Unix(0, 0), Key{1000, "app"}, map[Key]*Lesson{}
	m := NewMemory(nil, func(key Key, l *Lesson) { stored[key] = l })
	for i, run := range []struct{ wrote, thenExpects int64 }{
		{0, 0}, {10, 10}, {12, 12},
		{100, 100}, {100, 100}, // The program has changed.
		{0, 100}, {100, 100}, // One run crashed.
		{1, 1}, {100, 0}, {1, 0}, {1, 1}, // The name stands for several things, for a while.
		{0, 1}, {0, 0},
	} {
		var d Description
		if run.wrote > 0 {
			d = Description{Pattern: job.SingleWriter, Files: 1, FileBytes: run.wrote * gib}
		}
		m.Learn(now, key, d)
		lesson, ok := m.Recall(key)
		if ok != (run.thenExpects > 0) || ok && lesson.FileBytes != run.thenExpects*gib {
			t.Errorf("after run %d: %+v, %t; want %d GiB", i, lesson, ok, run.thenExpects)
		}
	}
	m.Learn(now, Key{1000, "old"}, Description{ReadBytes: gib})
	m.Expire(now.Add(lifetime + time.Hour))
	if len(stored) != 2 || stored[key] != nil || stored[Key{1000, "old"}] != nil {
		t.Errorf("the store has %v, want both deleted", stored)
	}
}

func TestOneUserPushesOutOnlyTheirOwn(t *testing.T) {
	m, run := NewMemory(nil, func(Key, *Lesson) {}), Description{ReadBytes: gib}
	m.Learn(time.Unix(0, 0), Key{1, "first"}, run)
	for i := range 3 * maxPerUser {
		m.Learn(time.Unix(int64(i+1), 0), Key{2, fmt.Sprint(i)}, run)
	}
	list := m.List(func(int64) bool { return true })
	if len(list) != maxPerUser+1 || list[maxPerUser].Program != "first" || list[maxPerUser-1].Program != fmt.Sprint(2*maxPerUser) {
		t.Errorf("%d lessons are left, of which the oldest are %v", len(list), list[len(list)-2:])
	}
}
