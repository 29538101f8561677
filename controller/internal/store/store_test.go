package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	clientv3 "go.etcd.io/etcd/client/v3"

	"ostler.example/ostler/internal/testenv"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %v, want one with %q", err, text)
	}
}

func open(t *testing.T, config Config) *DB {
	t.Helper()
	config.DataDir, config.Log = t.TempDir(), slog.New(slog.DiscardHandler)
	db := must(Open(t.Context(), config))(t)
	t.Cleanup(db.Close)
	return db
}

func lead(t *testing.T, db *DB) (*Leadership, *Writer) {
	t.Helper()
	leadership := must(db.Candidate("here:1", time.Minute).Campaign(t.Context(), func(Leader, error) {}))(t)
	return leadership, must(leadership.NewTerm(t.Context()))(t)
}

func noise(size int, seed byte) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func countChunks(t *testing.T, db *DB) int64 {
	t.Helper()
	return must(db.get(t.Context(), chunksPrefix, clientv3.WithPrefix(), clientv3.WithCountOnly()))(t).Count
}

func TestValuesOfAnySize(t *testing.T) {
	db := open(t, Config{})
	_, w := lead(t, db)
	for i, size := range []int{0, 1, maxInline, maxInline + 1, chunkSize, chunkSize + 1, 9*chunkSize + 7, 3} {
		want := noise(size, byte(i))
		check(t, w.Apply(t.Context(), Change{"a/b", want}))
		if got := must(w.Get(t.Context(), "a/b"))(t); got == nil || !bytes.Equal(got, want) {
			t.Fatalf("a value of %d bytes came back with %d, or changed", size, len(got))
		}
	}
	if n := countChunks(t, db); n != 0 {
		t.Errorf("%d chunks are left of replaced values", n)
	}

	// Each of these is small, but together they are over etcd's limit for a request.
	var changes []Change
	want := map[string][]byte{}
	for i := range MaxChanges {
		key := fmt.Sprint("many/", i)
		want[key] = noise(maxInline, byte(i))
		changes = append(changes, Change{key, want[key]})
	}
	check(t, w.Apply(t.Context(), changes...))
	if got := must(w.List(t.Context(), "many/"))(t); !cmp.Equal(got, want, cmp.Comparer(bytes.Equal)) {
		t.Errorf("List returned %d values, which are not the %d written", len(got), len(want))
	}
	for i := range changes {
		changes[i].Value = nil
	}
	check(t, w.Apply(t.Context(), changes...))
	if got, chunks := must(w.List(t.Context(), "many/"))(t), countChunks(t, db); len(got) != 0 || chunks != 0 {
		t.Errorf("%d values and %d chunks outlived their deletion", len(got), chunks)
	}
	check(t, w.Apply(t.Context(), Change{"twice", []byte("first")}, Change{"twice", []byte("second")}))
	if got := must(w.Get(t.Context(), "twice"))(t); string(got) != "second" {
		t.Errorf("of two changes to a key, %q held", got)
	}
	wantError(t, w.Apply(t.Context(), Change{"a\x00b", nil}), "cannot be a key")
}

func TestListReadsEveryPage(t *testing.T) {
	_, w := lead(t, open(t, Config{}))
	const batches = 23
	for batch := range batches {
		var changes []Change
		for i := range MaxChanges {
			changes = append(changes, Change{fmt.Sprintf("k/%d-%d", batch, i), []byte{1}})
		}
		check(t, w.Apply(t.Context(), changes...))
	}
	check(t, w.Apply(t.Context(), Change{"k0", []byte{1}}))
	if got := len(must(w.List(t.Context(), "k/"))(t)); got != batches*MaxChanges {
		t.Errorf("List found %d keys, want %d", got, batches*MaxChanges)
	}
}

func TestRacingWritesLeaveWholeValues(t *testing.T) {
	_, w := lead(t, open(t, Config{}))
	var writers sync.WaitGroup
	for writer, size := range []int{1, 2 * chunkSize, 3 * chunkSize} {
		writers.Go(func() {
			for range 5 {
				err := errors.Join(w.Apply(t.Context(), Change{"key", bytes.Repeat([]byte{byte(writer)}, size)}), w.Sweep(t.Context()))
				got, readErr := w.Get(t.Context(), "key")
				if err != nil || readErr != nil || bytes.Count(got, got[:1]) != len(got) {
					t.Errorf("write: %v; read: %v, of %d bytes that must all be alike", err, readErr, len(got))
				}
			}
		})
	}
	writers.Wait()
}

func TestSweepDeletesOnlyOrphans(t *testing.T) {
	db := open(t, Config{})
	_, w := lead(t, db)
	check(t, w.Apply(t.Context(), Change{"kept", noise(2*chunkSize, 1)}))
	must(db.members[0].Put(t.Context(), db.prefix+chunksOf("lost")+w.upload()+"/000000", "x"))(t)
	must(db.members[0].Put(t.Context(), db.prefix+chunksOf("kept")+w.upload()+"/000000", "x"))(t)
	check(t, w.Sweep(t.Context()))
	if chunks, got := countChunks(t, db), must(w.Get(t.Context(), "kept"))(t); chunks != 2 || !bytes.Equal(got, noise(2*chunkSize, 1)) {
		t.Errorf("after a sweep there are %d chunks and a value of %d bytes, want 2 and %d", chunks, len(got), 2*chunkSize)
	}
}

func TestDeposedLeaderWritesNothing(t *testing.T) {
	db := open(t, Config{})
	old, stale := lead(t, db)
	must(db.members[0].Delete(t.Context(), db.prefix+leaderKey))(t) // as when a lease runs out unnoticed
	_, fresh := lead(t, db)
	check(t, fresh.Apply(t.Context(), Change{"key", []byte("new")}))
	for _, value := range [][]byte{[]byte("old"), noise(chunkSize, 0), nil} {
		if err := stale.Apply(t.Context(), Change{"key", value}); !errors.Is(err, ErrDeposed) {
			t.Errorf("a deposed leader's write returned %v", err)
		}
	}
	if got := must(fresh.Get(t.Context(), "key"))(t); string(got) != "new" || old.Held() || old.Lost() == nil {
		t.Errorf("the value is %.10q, and the old leadership is held: %t", got, old.Held())
	}
	if a, b := stale.Term(), fresh.Term(); b.Number <= a.Number || a.Installation != b.Installation || a.Epoch != b.Epoch {
		t.Errorf("term %+v followed %+v", b, a)
	}
}

func TestLateWriteCannotOverwriteANewerOne(t *testing.T) {
	leadership, w := lead(t, open(t, Config{}))
	check(t, w.Apply(t.Context(), Change{"key", []byte("early")}))
	check(t, w.Apply(t.Context(), Change{"key", []byte("late")}))
	leadership.writes -= 2 // the next request is then the first one, arriving again
	check(t, w.Apply(t.Context(), Change{"key", []byte("early")}))
	if got := must(w.Get(t.Context(), "key"))(t); string(got) != "late" {
		t.Errorf("the value is %q", got)
	}
}

func TestEndedTermWritesNothing(t *testing.T) {
	leadership, _ := lead(t, open(t, Config{}))
	ctx, end := context.WithCancel(t.Context())
	w := must(leadership.NewTerm(ctx))(t)
	end()
	if err := w.Apply(t.Context(), Change{"key", []byte("x")}); !errors.Is(err, ErrDeposed) {
		t.Errorf("a write after its term returned %v", err)
	}
}

func TestEmbeddedIsPrivateAndOutlivesItsProcess(t *testing.T) {
	config := Config{DataDir: t.TempDir()}
	db := must(Open(t.Context(), config))(t)
	_, first := lead(t, db)
	check(t, first.Apply(t.Context(), Change{"key", []byte("kept")}))
	if server := db.embedded.server; len(server.Clients)+len(server.Peers) > 0 {
		t.Error("the embedded etcd listens on a socket")
	}
	if mode := must(os.Stat(filepath.Join(config.DataDir, "etcd")))(t).Mode().Perm(); mode != 0o700 {
		t.Errorf("etcd's folder has mode %o", mode)
	}
	_, err := Open(t.Context(), config)
	wantError(t, err, "in use by a running controller")
	db.Close() // without resigning

	db = must(Open(t.Context(), config))(t)
	defer db.Close()
	_, second := lead(t, db)
	if got := must(second.Get(t.Context(), "key"))(t); string(got) != "kept" || second.Term().Installation != first.Term().Installation {
		t.Errorf("came back with %q in term %+v, after %+v", got, second.Term(), first.Term())
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	db := open(t, Config{})
	must(db.members[0].Put(t.Context(), db.prefix+metaKey, `{"format": 99, "epoch": "of another type"}`))(t)
	_, err := db.Candidate("here:1", time.Minute).Campaign(t.Context(), func(Leader, error) {})
	wantError(t, err, "format version 99 and this ostler reads up to version 1")
}

func TestFullEtcdRecoversUnaided(t *testing.T) {
	db := open(t, Config{Quota: 4 << 20})
	_, w := lead(t, db)
	var err error
	for i := 0; err == nil && i < 1000; i++ {
		err = w.Apply(t.Context(), Change{"key", noise(chunkSize, byte(i))}, Change{"other", []byte("x")})
	}
	if !errors.Is(err, ErrFull) {
		t.Fatalf("filling etcd ended with %v", err)
	}
	check(t, w.Apply(t.Context(), Change{"other", nil}))

	ctx, cancel := context.WithCancel(t.Context())
	var maintenance sync.WaitGroup
	maintenance.Go(func() { db.Maintain(ctx) })
	defer maintenance.Wait()
	defer cancel()
	testenv.Eventually(t, "etcd takes writes", func() bool { return w.Apply(ctx, Change{"other", []byte("y")}) == nil })
}
