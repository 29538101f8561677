package layout

import (
	"bytes"
	"encoding/hex"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// unhex reads hexadecimal in which z stands for four zero bytes.
func unhex(t testing.TB, text string) []byte {
	t.Helper()
	data, err := hex.DecodeString(strings.ReplaceAll(strings.Join(strings.Fields(text), ""), "z", "00000000"))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

var progressive = Layout{
	{End: 1 << 20, Size: 1 << 20, Count: 1, Start: AnyOST, OSTs: []int{3}},
	{End: EOF, Size: 4 << 20, Count: AllOSTs, Start: 2},
}

func TestEncode(t *testing.T) {
	for name, tt := range map[string]struct {
		layout Layout
		want   string
	}{
		"a start index": {Layout{{End: EOF, Size: 1 << 20, Count: 3, Start: 2}}, "d00bd10b 01000000 zzzz 00001000 0300 0200"},
		"an exact list": {Exact(1<<20, 4, 1), "d00bd50b 01000000 zzzz 00001000 0200 ffff zzzz zzzzz 04000000 zzzzz 01000000"},
		"overstriped":   {Exact(1<<20, 4, 4), "d00bd50b 01020000 zzzz 00001000 0200 ffff zzzz zzzzz 04000000 zzzzz 04000000"},
		"a pool":        {Layout{{End: EOF, Count: 2, Start: AnyOST, Pool: "fast"}}, "d00bd30b 01000000 zzzz z 0200 ffff 66617374 zzz"},
		"progressive": {progressive, `d00bd60b e8000000 z 0000 0200 zzzz
			zz zz 0000100000000000 80000000 48000000 zzzz
			zz 0000100000000000 ffffffffffffffff c8000000 20000000 zzzz
			d00bd50b 01000000 zzzz 00001000 0100 ffff zzzz zzzzz 03000000
			d00bd10b 01000000 zzzz 00004000 ffff 0200`},
	} {
		got, err := tt.layout.Encode()
		if want := unhex(t, tt.want); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s: Encode() = %x, %v, want %x", name, got, err, want)
		}
		back, err := Decode(got)
		if diff := cmp.Diff(tt.layout, back); err != nil || diff != "" {
			t.Errorf("%s: Decode(Encode()): %v %s", name, err, diff)
		}
	}
}

func TestEncodeRefusesWhatLustreCannotHold(t *testing.T) {
	for want, layout := range map[string]Layout{
		"multiple of 64 KiB": Exact(1000, 1),
		"below 4 GiB":        Exact(4<<30, 1),
		"2000 stripes":       Exact(0, make([]int, 2001)...),
		"OST index":          Exact(0, 1<<16),
		"pool name":          {{End: EOF, Pool: "sixteen-letters!"}},
		"end of the file":    {{End: 1 << 20}},
		"not after":          {{End: 2 << 20}, {End: 1 << 20}, {End: EOF}},
	} {
		if _, err := layout.Encode(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Encode() = %v, want an error about %q", err, want)
		}
	}
}

func TestDecodeTakesOSTsFromTheObjects(t *testing.T) {
	// The 7 is a layout generation, and must not be read as the first OST.
	got, err := Decode(unhex(t, "d00bd10b 01000000 zzzz 00001000 0200 0700 zzzzz 04000000 zzzzz 01000000"))
	if diff := cmp.Diff(Exact(1<<20, 4, 1), got); err != nil || diff != "" {
		t.Errorf("Decode: %v %s", err, diff)
	}
}

func FuzzDecode(f *testing.F) {
	data, _ := progressive.Encode()
	for cut := range len(data) {
		if _, err := Decode(data[:cut]); err == nil {
			f.Errorf("Decode took a layout cut to %d of %d bytes", cut, len(data))
		}
	}
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		if layout, err := Decode(data); err == nil && len(layout) == 0 {
			t.Error("Decode returned neither a layout nor an error")
		}
	})
}

func TestRefused(t *testing.T) {
	for errno, want := range map[unix.Errno]bool{
		unix.ENOSPC: true, unix.ENOBUFS: true, unix.EREMOTEIO: true, unix.EINVAL: true,
		unix.EEXIST: false, unix.EPERM: false, unix.EDQUOT: false, unix.ENOTTY: false,
	} {
		if got := Refused(&os.PathError{Err: errno}); got != want {
			t.Errorf("Refused(%v) = %v, want %v", errno, got, want)
		}
	}
}

func TestAnotherFileSystem(t *testing.T) {
	dir := t.TempDir()
	if _, err := System.Filesystem(dir); err == nil {
		t.Skip("the temporary directory is on Lustre")
	} else if !errors.Is(err, ErrNotLustre) {
		t.Fatalf("Filesystem(%s) = %v, want ErrNotLustre", dir, err)
	}
	file, err := Create(filepath.Join(dir, "file"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if err := Set(file, Exact(0, 1)); !errors.Is(err, unix.ENOTTY) {
		t.Errorf("Set = %v, want ENOTTY", err)
	}
	if DelayCreate != 0x2100 {
		t.Errorf("DelayCreate = %#x, want 0x2100", DelayCreate)
	}
}

func TestMountedName(t *testing.T) {
	mounts := []*procfs.MountInfo{
		{MountPoint: "/", FSType: "ext4", Source: "/dev/sda"},
		{MountPoint: "/lus", FSType: "lustre", Source: "10.0.0.1@o2ib:10.0.0.2@o2ib:/atlas1"},
		{MountPoint: `/lus/my\040project`, FSType: "lustre", Source: "10.0.0.3@tcp:/atlas2/projects/mine"},
	}
	for path, want := range map[string]string{"/lus": "atlas1", "/lus/my project/a": "atlas2", "/lus/my projects": "atlas1", "/lustre": ""} {
		if got := mountedName(mounts, path); got != want {
			t.Errorf("mountedName(%q) = %q, want %q", path, got, want)
		}
	}
}
