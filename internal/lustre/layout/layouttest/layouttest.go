// Package layouttest stands in for Lustre's system calls. Files are real; their layouts are kept
// in a folder, so that several processes see one file system. No shipped program links it.
package layouttest

import (
	"bytes"
	_ "embed"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"ostler.example/ostler/internal/lustre/layout"
)

// Variable names the folder of the Lustre that FromEnvironment installs.
const Variable = "OSTLER_TEST_STAND_IN"

const (
	// OSTs is the size of the file system.
	OSTs = 4096
	// DefaultOST is where a file lies that was given no layout.
	DefaultOST = 999
)

// Lustre is a stand-in whose mount point is Dir/mnt. Plain files steer it: Dir/name holds the file
// system's name, Dir/refuse/N the errno of OST N, Dir/pools/NAME the numbers of a pool's OSTs, and Dir/open
// the paths that count as held open.
type Lustre struct{ Dir string }

// Call is one request for a layout.
type Call struct {
	Path string
	Data []byte
}

// New makes a stand-in in an existing folder.
func New(dir, name string) (Lustre, error) {
	return Lustre{dir}, errors.Join(os.Mkdir(filepath.Join(dir, "mnt"), 0o777), os.WriteFile(filepath.Join(dir, "name"), []byte(name), 0o666))
}

// T is the part of testing.TB that Install uses.
type T interface {
	TempDir() string
	Fatal(args ...any)
	Cleanup(func())
}

// Install makes a stand-in this process's Lustre until the test ends.
func Install(t T) Lustre {
	l, err := New(t.TempDir(), "scratch")
	if err != nil {
		t.Fatal(err)
	}
	before := layout.System
	layout.System = l
	t.Cleanup(func() { layout.System = before })
	return l
}

// FromEnvironment installs the stand-in that Variable names, if any.
func FromEnvironment() {
	if dir := os.Getenv(Variable); dir != "" {
		layout.System = Lustre{dir}
	}
}

// Path returns a path below the mount point.
func (l Lustre) Path(elements ...string) string {
	return filepath.Join(append([]string{l.Dir, "mnt"}, elements...)...)
}

// Refuse makes every list that names an OST fail.
func (l Lustre) Refuse(ost int, errno unix.Errno) error {
	dir := filepath.Join(l.Dir, "refuse")
	return errors.Join(os.MkdirAll(dir, 0o777), os.WriteFile(filepath.Join(dir, strconv.Itoa(ost)), []byte(strconv.Itoa(int(errno))), 0o666))
}

// HoldOpen says which files other processes have open.
func (l Lustre) HoldOpen(paths ...string) error {
	return os.WriteFile(filepath.Join(l.Dir, "open"), []byte(strings.Join(paths, "\n")), 0o666)
}

// Calls returns the requests for layouts so far, refused ones included.
func (l Lustre) Calls() []Call {
	var calls []Call
	text, _ := os.ReadFile(filepath.Join(l.Dir, "calls")) // absent before the first call
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		var call Call
		if decoder.Decode(&call) != nil {
			return calls
		}
		calls = append(calls, call)
	}
}

// Filesystem implements layout.Kernel.
func (l Lustre) Filesystem(path string) (string, error) {
	if !strings.HasPrefix(path+"/", l.Path()+"/") {
		return "", fmt.Errorf("%s is %w", path, layout.ErrNotLustre)
	}
	name, err := os.ReadFile(filepath.Join(l.Dir, "name"))
	return strings.TrimSpace(string(name)), err
}

// LocalLocks implements layout.Kernel. It is true if the file Dir/localflock exists.
func (l Lustre) LocalLocks(string) bool {
	_, err := os.Stat(filepath.Join(l.Dir, "localflock"))
	return err == nil
}

// OSTLimit implements layout.Kernel.
func (Lustre) OSTLimit(string) (int, error) { return OSTs, nil }

// Mounts implements layout.Kernel.
func (l Lustre) Mounts() []string { return []string{l.Path()} }

// Shared implements layout.Kernel. The nodes of a test are all one machine.
func (Lustre) Shared(string) bool { return true }

// Pool implements layout.Kernel.
func (l Lustre) Pool(_, pool string) (osts []int, err error) {
	text, err := os.ReadFile(filepath.Join(l.Dir, "pools", pool))
	for word := range strings.FieldsSeq(string(text)) {
		ost, _ := strconv.Atoi(word) // SetPool has written it.
		osts = append(osts, ost)
	}
	return osts, err
}

// SetPool defines a pool.
func (l Lustre) SetPool(name string, osts ...int) error {
	dir := filepath.Join(l.Dir, "pools")
	return errors.Join(os.MkdirAll(dir, 0o777), os.WriteFile(filepath.Join(dir, name), []byte(strings.Trim(fmt.Sprint(osts), "[]")), 0o666))
}

// SetDefault gives a directory, and those below it, a default layout in Lustre's own bytes.
func (l Lustre) SetDefault(dir string, data []byte) error {
	return os.WriteFile(l.record(dir), data, 0o666)
}

// GetDefault implements layout.Kernel.
func (l Lustre) GetDefault(dir string) ([]byte, error) {
	for ; strings.HasPrefix(dir, l.Path()); dir = filepath.Dir(dir) {
		if data, err := os.ReadFile(l.record(dir)); err == nil {
			return data, nil
		}
	}
	return nil, unix.ENODATA
}

//go:embed src/lustre.c
var libraryCalls []byte

// LibraryCalls implements layout.Kernel.
func (Lustre) LibraryCalls() []byte { return libraryCalls }

// record is where a file's layout is kept. An empty record is no layout, and a missing one the default.
// It is named after the inode and its time of birth, so that a layout follows a rename and ends with the file.
func (l Lustre) record(path string) string { return l.recordAt(unix.AT_FDCWD, path) }

func (l Lustre) recordOf(file *os.File) string { return l.recordAt(int(file.Fd()), "") }

func (l Lustre) recordAt(fd int, path string) string {
	var status unix.Statx_t
	_ = unix.Statx(fd, path, unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW, unix.STATX_INO|unix.STATX_BTIME, &status) // A missing file has no record.
	return filepath.Join(l.Dir, fmt.Sprintf("layout-%d-%d-%d", status.Ino, status.Btime.Sec, status.Btime.Nsec))
}

// Open implements layout.Kernel.
func (l Lustre) Open(path string, flags int) (*os.File, error) {
	_, missing := os.Lstat(path)
	file, err := os.OpenFile(path, flags&^layout.DelayCreate, 0o666)
	if err != nil {
		return nil, err
	}
	record, _ := os.ReadFile(l.recordOf(file)) // Most files have none.
	if flags&layout.DelayCreate == 0 && len(record) == 0 {
		_ = os.Remove(l.recordOf(file))
	} else if missing != nil {
		err = os.WriteFile(l.recordOf(file), nil, 0o666)
	}
	if err == nil && strings.HasPrefix(filepath.Base(path), layout.VolatilePrefix) {
		err = os.Remove(path)
	}
	return file, err
}

// SetStripe implements layout.Kernel.
func (l Lustre) SetStripe(file *os.File, data []byte) error {
	defer clear(data) // as the ioctl spoils its buffer
	if err := l.log(Call{file.Name(), data}); err != nil {
		return err
	}
	asked, err := layout.Decode(data)
	if err != nil {
		return unix.EINVAL
	}
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return os.WriteFile(l.recordOf(file), data, 0o666)
	}
	if record, err := os.ReadFile(l.recordOf(file)); err != nil || len(record) > 0 {
		return unix.EEXIST
	}
	first := &asked[0]
	for _, ost := range first.OSTs {
		if errno := l.refusal(ost); errno != 0 {
			return errno
		}
	}
	for ost := max(first.Start, 0); !first.OnMDT && len(first.OSTs) < max(first.Count, 1); ost++ {
		if l.refusal(ost) == 0 {
			first.OSTs = append(first.OSTs, ost)
		}
	}
	return os.WriteFile(l.recordOf(file), answer(asked), 0o666)
}

// answer writes a layout as Lustre returns a file's: never as a specific list, and with objects in its first extent.
func answer(l layout.Layout) []byte {
	data, _ := l.Encode() // it was decoded from a request
	first := data
	if len(l) > 1 {
		data[32+4] = 0x10
		first = data[binary.LittleEndian.Uint32(data[32+24:]):]
	}
	if !l[0].OnMDT {
		first[2] = 0xD3
	}
	return data
}

func (l Lustre) refusal(ost int) unix.Errno {
	text, _ := os.ReadFile(filepath.Join(l.Dir, "refuse", strconv.Itoa(ost))) // absent for a good OST
	errno, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return unix.Errno(errno)
}

func (l Lustre) log(call Call) error {
	file, err := os.OpenFile(filepath.Join(l.Dir, "calls"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(call), file.Close())
}

// GetStripe implements layout.Kernel.
func (l Lustre) GetStripe(path string) ([]byte, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return nil, unix.ENOENT
	}
	data, err := os.ReadFile(l.record(path))
	if errors.Is(err, fs.ErrNotExist) || len(data) == 0 && info.Size() > 0 {
		return answer(layout.Exact(4<<20, DefaultOST)), nil
	}
	if err == nil && len(data) == 0 {
		return nil, unix.ENODATA
	}
	return data, err
}

// Lease implements layout.Kernel.
func (l Lustre) Lease(file *os.File) error {
	open, _ := os.ReadFile(filepath.Join(l.Dir, "open")) // absent if none is
	if slices.Contains(strings.Split(string(open), "\n"), file.Name()) {
		return unix.EBUSY
	}
	return nil
}

// Swap implements layout.Kernel.
func (l Lustre) Swap(leased, other *os.File) error {
	if err := l.Lease(leased); err != nil {
		return err
	}
	return os.Rename(l.recordOf(other), l.recordOf(leased))
}
