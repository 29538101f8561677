package layout

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
)

// mounted returns a new directory on the real Lustre that OSTLER_TEST_LUSTRE names. OSTs 0 to 2 must take files.
func mounted(t *testing.T) string {
	t.Helper()
	root := os.Getenv("OSTLER_TEST_LUSTRE")
	if root == "" {
		t.Skip("this test needs a directory on Lustre in OSTLER_TEST_LUSTRE")
	}
	if name, err := System.Filesystem(root); name == "" {
		t.Fatalf("Filesystem(%s) gave no name: %v", root, err)
	}
	dir, err := os.MkdirTemp(root, "ostler-test-")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	return dir
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func create(t *testing.T, path string, layout Layout) error {
	t.Helper()
	file, err := Create(path)
	must(t, err)
	defer file.Close()
	return Set(file, layout)
}

func read(t *testing.T, path string) Layout {
	t.Helper()
	layout, err := Read(path)
	must(t, err)
	return layout
}

func TestMountKeepsLayoutsThroughTruncation(t *testing.T) {
	dir := mounted(t)
	cases := map[string]Layout{"one": Exact(1<<20, 2), "ordered": Exact(4<<20, 2, 0, 1), "overstriped": Exact(1<<20, 1, 0, 1)}
	if pool := os.Getenv("OSTLER_TEST_LUSTRE_POOL"); pool != "" { // a pool that holds OST 1
		cases["pool"] = Exact(1<<20, 1)
		cases["pool"][0].Pool = pool
	}
	for name, want := range cases {
		path := filepath.Join(dir, name)
		must(t, create(t, path, want))
		must(t, os.WriteFile(path, []byte("data"), 0o666))
		if diff := cmp.Diff(want, read(t, path)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestMountProgressive(t *testing.T) {
	path := filepath.Join(mounted(t), "file")
	want := Layout{
		{End: 1 << 20, Size: 1 << 20, Count: 1, Start: AnyOST, OSTs: []int{0}},
		{End: EOF, Size: 1 << 20, Count: 2, Start: 1},
	}
	must(t, create(t, path, want))
	if diff := cmp.Diff(want, read(t, path)); diff != "" {
		t.Errorf("before a write: %s", diff)
	}
	must(t, os.WriteFile(path, make([]byte, 1<<20+1), 0o666))
	want[1].Start, want[1].OSTs = AnyOST, []int{1, 2}
	if diff := cmp.Diff(want, read(t, path)); diff != "" {
		t.Errorf("after a write: %s", diff)
	}
}

func TestMountRefusalFallsBackToTheDirectorysDefault(t *testing.T) {
	dir := mounted(t)
	opened, err := os.Open(dir)
	must(t, err)
	defer opened.Close()
	inherited := Layout{{End: EOF, Size: 2 << 20, Count: 2, Start: 1}}
	must(t, Set(opened, inherited))
	if diff := cmp.Diff(inherited, read(t, dir)); diff != "" {
		t.Errorf("the default: %s", diff)
	}
	path := filepath.Join(dir, "file")
	limit, err := System.OSTLimit(dir)
	must(t, err)
	if err := create(t, path, Exact(0, limit)); !Refused(err) {
		t.Fatalf("Set on an unknown OST = %v, want a refusal", err)
	}
	if _, err := Read(path); !errors.Is(err, ErrNoLayout) {
		t.Errorf("Read after a refusal = %v, want ErrNoLayout", err)
	}
	must(t, SetDefault(path))
	if diff := cmp.Diff(Exact(2<<20, 1, 2), read(t, path)); diff != "" {
		t.Errorf("after SetDefault: %s", diff)
	}
	if _, err := Create(path); !errors.Is(err, fs.ErrExist) {
		t.Errorf("a second Create = %v, want ErrExist", err)
	}
}

func TestMountSwapsOnlyAFileThatNobodyOpens(t *testing.T) {
	dir := mounted(t)
	path := filepath.Join(dir, "file")
	must(t, create(t, path, Exact(1<<20, 0)))
	openForWriting := func() *os.File {
		file, err := os.OpenFile(path, os.O_WRONLY|unix.O_CREAT, 0o666)
		must(t, err)
		return file
	}
	application := openForWriting()
	if _, err := OpenAlone(path); !errors.Is(err, ErrInUse) {
		t.Errorf("OpenAlone of an open file = %v, want ErrInUse", err)
	}
	must(t, application.Close())

	for _, disturbed := range []bool{true, false} {
		alone, err := OpenAlone(path)
		must(t, err)
		volatile, err := Volatile(dir, Exact(1<<20, 1))
		must(t, err)
		want := []int{1}
		if disturbed {
			must(t, openForWriting().Close())
			want = []int{0}
		}
		err = Swap(alone, volatile)
		must(t, errors.Join(alone.Close(), volatile.Close()))
		if got := read(t, path)[0].OSTs; (err != nil) != disturbed || !slices.Equal(got, want) {
			t.Errorf("disturbed %v: Swap = %v and left OSTs %v, want %v", disturbed, err, got, want)
		}
	}
	if entries, err := os.ReadDir(dir); err != nil || len(entries) != 1 {
		t.Errorf("the directory holds %v, %v, want the one file", entries, err)
	}
}
