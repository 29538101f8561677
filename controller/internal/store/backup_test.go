package store

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestBackupAndRestore(t *testing.T) {
	db := open(t, Config{})
	leadership, w := lead(t, db)
	want := map[string][]byte{"large": noise(5*chunkSize, 1), "empty": {}}
	for i := range 3 * MaxChanges {
		want[fmt.Sprint("small/", i)] = noise(i, 2)
	}
	for key, value := range want {
		check(t, w.Apply(t.Context(), Change{key, value}))
	}
	var file bytes.Buffer
	check(t, db.Backup(t.Context(), &file))
	check(t, w.Apply(t.Context(), Change{"later", noise(chunkSize, 3)}, Change{"large", nil}))
	archive := must(ReadArchive(bytes.NewReader(file.Bytes())))(t)

	wantError(t, db.restore(t.Context(), archive, true), "a controller is running at here:1")
	leadership.Resign()
	wantError(t, db.restore(t.Context(), archive, false), "--replace")
	last := w.Term()
	for range 2 {
		check(t, db.restore(t.Context(), archive, true))
		leadership, w = lead(t, db)
		if got := must(w.List(t.Context(), ""))(t); !cmp.Equal(got, want, cmp.Comparer(bytes.Equal)) {
			t.Errorf("restored %d values, which are not the %d saved", len(got), len(want))
		}
		if w.Term().Installation != last.Installation || w.Term().Epoch <= last.Epoch {
			t.Errorf("after a restore, term %+v followed %+v", w.Term(), last)
		}
		last = w.Term()
		leadership.Resign()
	}

	for _, size := range []int{0, 10, file.Len() / 2, file.Len() - 1} {
		if _, err := ReadArchive(bytes.NewReader(file.Bytes()[:size])); err == nil {
			t.Errorf("the first %d of a backup's %d bytes passed for all of it", size, file.Len())
		}
	}
}

func TestInterruptedRestoreElectsNobody(t *testing.T) {
	db := open(t, Config{})
	must(db.members[0].Put(t.Context(), db.prefix+metaKey, meta{Format: 1, Installation: "x", Restoring: true}.String()))(t)
	if leadership, _, err := db.Candidate("here:1", time.Minute).try(t.Context()); leadership != nil || !errors.Is(err, errRestoring) {
		t.Fatalf("the election returned %v, %v", leadership, err)
	}
	check(t, db.restore(t.Context(), &Archive{meta: meta{Format: 1, Installation: "x"}}, false))
	lead(t, db)
}

func TestBackupOfNewerFormatIsRefused(t *testing.T) {
	var file bytes.Buffer
	packed := gzip.NewWriter(&file)
	fmt.Fprintln(packed, `{"kind": "ostler backup", "meta": {"format": 2}}`)
	check(t, packed.Close())
	_, err := ReadArchive(&file)
	wantError(t, err, "format version 2")
}
