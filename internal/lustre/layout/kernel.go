package layout

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// DelayCreate is the open flag that keeps Lustre from giving a file a layout.
const DelayCreate = unix.O_NOCTTY | unix.O_ASYNC

// ErrNotLustre says that a path is on another kind of file system.
var ErrNotLustre = errors.New("not on Lustre")

// Kernel is the system calls whose answers depend on Lustre.
type Kernel interface {
	// Filesystem returns the name of the Lustre that holds a path, or an error that wraps ErrNotLustre.
	// The name is empty if the table of mounts does not give it.
	Filesystem(path string) (string, error)
	// Mounts returns the directories on which a Lustre is mounted.
	Mounts() []string
	// Shared reports whether a directory is on a kind of file system that several nodes mount.
	Shared(dir string) bool
	// Pool returns the OSTs of a file system's pool.
	Pool(filesystem, pool string) ([]int, error)
	// GetDefault returns a directory's default layout, or else the file system's, or ENODATA if there is neither.
	GetDefault(dir string) ([]byte, error)
	// LibraryCalls returns C source to build libostler.so with in place of its lustre.c, or nil.
	LibraryCalls() []byte
	// LocalLocks reports whether a lock on a file holds on this node only, as under the mount option localflock.
	LocalLocks(path string) bool
	// Open is os.OpenFile with mode 0666.
	Open(path string, flags int) (*os.File, error)
	// OSTLimit returns one more than the highest index of an OST in a directory's file system.
	OSTLimit(dir string) (int, error)
	// SetStripe gives a new file its layout, or a directory its default. It may overwrite data.
	SetStripe(file *os.File, data []byte) error
	// GetStripe returns a layout, or ENODATA if there is none.
	GetStripe(path string) ([]byte, error)
	// Lease fails with EBUSY if a process on any node has the file open. The lease lasts
	// until the file is closed here or opened elsewhere.
	Lease(file *os.File) error
	// Swap exchanges two files' layouts in one step, provided that the first one's lease still stands.
	Swap(leased, other *os.File) error
}

// System is the kernel that this package calls. Only tests replace it.
var System Kernel = linux{}

type linux struct{}

// These numbers are the same on x86-64 and arm64.
const (
	lustreSuperMagic = 0x0BD00BD0
	ioctlSetStripe   = 0x4008669A
	ioctlGetStripe   = 0x4008669B
	ioctlCountOSTs   = 0x800866A8
	ioctlSwapLayouts = 0x402066DB
	ioctlSetLease    = 0xC00C66F3
	writeLease       = 2
	swapAndClose     = 0x10
	layoutAttribute  = "lustre.lov"
	maxLayoutBytes   = 64 << 10
)

func (linux) Filesystem(path string) (string, error) {
	var info unix.Statfs_t
	if err := retry(func() error { return unix.Statfs(path, &info) }); err != nil {
		return "", &fs.PathError{Op: "statfs", Path: path, Err: err}
	}
	if info.Type != lustreSuperMagic {
		return "", fmt.Errorf("%s is %w", path, ErrNotLustre)
	}
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return "", err
	}
	mounts, err := procfs.GetMounts()
	if err != nil {
		return "", nil // a container may lack /proc
	}
	return mountedName(mounts, resolved), nil
}

func (linux) Mounts() (points []string) {
	mounts, _ := procfs.GetMounts() // Without /proc, none is known.
	for _, mount := range mounts {
		// A server's targets are mounts of the same type, whose source is a device.
		if mount.FSType == "lustre" && strings.Contains(mount.Source, ":/") {
			points = append(points, unescape.Replace(mount.MountPoint))
		}
	}
	return points
}

// sharedTypes holds what statfs calls Lustre, NFS, GPFS, CephFS, BeeGFS, PanFS and WekaFS.
var sharedTypes = []uint32{lustreSuperMagic, unix.NFS_SUPER_MAGIC, 0x47504653, unix.CEPH_SUPER_MAGIC, 0x19830326, 0xAAD7AAEA, 0x18031977}

func (linux) Shared(dir string) bool {
	var info unix.Statfs_t
	err := retry(func() error { return unix.Statfs(dir, &info) })
	return err == nil && slices.Contains(sharedTypes, uint32(info.Type))
}

func (linux) Pool(filesystem, pool string) ([]int, error) {
	// The file's place differs between releases, and each mount has a copy.
	for _, top := range []string{"/proc/fs", "/sys/fs", "/sys/kernel/debug"} {
		mounts, _ := filepath.Glob(top + "/lustre/lov/*-clilov-*") // The pattern is valid.
		for _, mount := range mounts {
			text, err := os.ReadFile(filepath.Join(mount, "pools", pool))
			if err == nil && strings.HasPrefix(filepath.Base(mount), filesystem+"-clilov-") {
				return poolMembers(string(text)), nil
			}
		}
	}
	return nil, fmt.Errorf("this node knows no pool %q of %s", pool, filesystem)
}

var memberName = regexp.MustCompile(`-OST([0-9a-f]{4})_UUID`)

func poolMembers(text string) (osts []int) {
	for _, match := range memberName.FindAllStringSubmatch(text, -1) {
		index, _ := strconv.ParseUint(match[1], 16, 16) // The expression has checked it.
		osts = append(osts, int(index))
	}
	return osts
}

func (linux) GetDefault(dir string) ([]byte, error) { return getAttribute(dir + "/.") }

func (linux) LibraryCalls() []byte { return nil }

func (linux) LocalLocks(path string) bool {
	resolved, _ := filepath.EvalSymlinks(path) // without either answer, Lustre's default is assumed
	mounts, _ := procfs.GetMounts()
	_, local := mountOf(mounts, resolved).SuperOptions["localflock"]
	return local
}

// unescape reads a path in the table of mounts.
var unescape = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// mountOf returns the Lustre mount that holds path, or an empty one.
func mountOf(mounts []*procfs.MountInfo, path string) *procfs.MountInfo {
	found, longest := &procfs.MountInfo{}, ""
	for _, mount := range mounts {
		point := strings.TrimSuffix(unescape.Replace(mount.MountPoint), "/") + "/"
		if mount.FSType == "lustre" && strings.HasPrefix(path+"/", point) && len(point) >= len(longest) {
			found, longest = mount, point
		}
	}
	return found
}

// mountedName takes "scratch" from the source "10.0.0.1@tcp:/scratch/subdirectory" of the mount that holds path.
func mountedName(mounts []*procfs.MountInfo, path string) string {
	_, name, _ := strings.Cut(mountOf(mounts, path).Source, ":/")
	name, _, _ = strings.Cut(name, "/")
	return name
}

func (linux) Open(path string, flags int) (*os.File, error) {
	// os.OpenFile would spend more system calls on offering the file to the poller.
	var fd int
	err := retry(func() (err error) {
		fd, err = unix.Open(path, flags|unix.O_CLOEXEC, 0o666)
		return err
	})
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

func (l linux) OSTLimit(dir string) (int, error) {
	file, err := l.Open(dir, os.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	answer := make([]byte, 8)
	err = ioctl(file, ioctlCountOSTs, answer)
	return int(le.Uint32(answer)), err
}

func (linux) SetStripe(file *os.File, data []byte) error {
	// The ioctl takes no progressive layout for a directory; lfs, too, sets those as an attribute.
	if le.Uint32(data) == magicComposite {
		defer runtime.KeepAlive(file)
		return retry(func() error { return unix.Fsetxattr(int(file.Fd()), layoutAttribute, data, 0) })
	}
	return ioctl(file, ioctlSetStripe, data)
}

func (l linux) GetStripe(path string) ([]byte, error) {
	data, err := getAttribute(path)
	if err != nil {
		return nil, err
	}
	// The attribute is the cheaper to read, but it hides the start of an extent that has no objects yet.
	layout, err := Decode(data)
	if err != nil || !slices.ContainsFunc(layout, func(e Extent) bool { return len(e.OSTs) == 0 && !e.OnMDT }) {
		return data, nil
	}
	file, err := l.Open(path, os.O_RDONLY|unix.O_NOFOLLOW|DelayCreate)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// Lustre is not told the buffer's size, and the layout may have grown since.
	whole := make([]byte, maxLayoutBytes)
	copy(whole, data[:headerBytes])
	if err := ioctl(file, ioctlGetStripe, whole); err != nil {
		return nil, err
	}
	if le.Uint32(whole) == magicComposite {
		return whole, nil
	}
	return whole[:len(data)], nil
}

func getAttribute(path string) ([]byte, error) {
	for size := 1 << 10; ; size = maxLayoutBytes {
		data, n := make([]byte, size), 0
		err := retry(func() (err error) {
			n, err = unix.Lgetxattr(path, layoutAttribute, data)
			return err
		})
		if err == nil {
			return data[:n], nil
		}
		if !errors.Is(err, unix.ERANGE) || size == maxLayoutBytes {
			return nil, err
		}
	}
}

func (linux) Lease(file *os.File) error {
	request := make([]byte, 12)
	le.PutUint32(request, writeLease)
	return ioctl(file, ioctlSetLease, request)
}

func (linux) Swap(leased, other *os.File) error {
	defer runtime.KeepAlive(other)
	request := make([]byte, 32)
	le.PutUint64(request, swapAndClose)
	le.PutUint32(request[8:], uint32(other.Fd()))
	return ioctl(leased, ioctlSwapLayouts, request)
}

func ioctl(file *os.File, request uintptr, data []byte) error {
	defer runtime.KeepAlive(file)
	return retry(func() error {
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, file.Fd(), request, uintptr(unsafe.Pointer(&data[0]))); errno != 0 {
			return errno
		}
		return nil
	})
}

// retry repeats a call that one of the Go runtime's own signals interrupted.
func retry(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
