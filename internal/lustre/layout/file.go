package layout

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"
)

// VolatilePrefix starts the name of a file that Lustre never lists, and removes when it is closed.
const VolatilePrefix = ".\x0c\x13\x14\x12:VOLATILE::"

// ErrNoLayout is wrapped by Read's error for a file that has not been given a layout.
const ErrNoLayout = unix.ENODATA

// Create makes a new file that has no layout yet. It fails if the name exists.
func Create(path string) (*os.File, error) {
	return System.Open(path, os.O_RDWR|os.O_CREATE|os.O_EXCL|DelayCreate)
}

// Set gives a file from Create its layout, or an open directory its default.
// After a failure the file still has no layout, and gets the default when it is next opened for writing.
func Set(file *os.File, layout Layout) error {
	data, err := layout.Encode()
	if err == nil {
		err = checkOSTs(file, layout)
	}
	if err == nil {
		err = System.SetStripe(file, data)
	}
	if err != nil {
		return &fs.PathError{Op: "set the layout of", Path: file.Name(), Err: err}
	}
	return nil
}

// limits holds the OSTLimit of each mounted file system.
var limits sync.Map

// checkOSTs refuses an index beyond the file system's last OST, as from a wrong site file.
// The MDS looks such an index up without checking its range, and Lustre 2.17 has crashed on one.
func checkOSTs(file *os.File, layout Layout) error {
	highest := -1
	for _, extent := range layout {
		for _, ost := range extent.OSTs {
			highest = max(highest, ost)
		}
	}
	var info unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &info); err != nil || highest < 0 {
		return err
	}
	key := [2]any{System, info.Dev}
	if limit, known := limits.Load(key); known && highest < limit.(int) {
		return nil
	}
	limit, err := System.OSTLimit(filepath.Dir(file.Name()))
	if err != nil {
		return err
	}
	limits.Store(key, limit)
	if highest >= limit {
		return fmt.Errorf("the file system has no OST %d: %w", highest, unix.EINVAL)
	}
	return nil
}

// SetDefault gives a file that has no layout its directory's default.
func SetDefault(path string) error {
	file, err := System.Open(path, os.O_WRONLY|unix.O_NOFOLLOW)
	if err != nil {
		return err
	}
	return file.Close()
}

// Read returns a file's layout or a directory's default.
func Read(path string) (Layout, error) {
	data, err := System.GetStripe(path)
	var layout Layout
	if err == nil {
		layout, err = Decode(data)
	}
	if err != nil {
		return nil, &fs.PathError{Op: "read the layout of", Path: path, Err: err}
	}
	return layout, nil
}

// Refused reports whether Set's error may be an OST's doing: one is full, closed to new files, inactive or unknown.
func Refused(err error) bool {
	errno, _ := errors.AsType[unix.Errno](err)
	switch errno {
	case unix.ENOSPC, unix.ENOBUFS, unix.EREMOTEIO, unix.EROFS, unix.ENOTCONN, unix.EINVAL:
		return true
	}
	return false
}

// Volatile makes a nameless file with a layout. It is gone once closed, even if this process is killed.
func Volatile(dir string, layout Layout) (*os.File, error) {
	file, err := Create(filepath.Join(dir, fmt.Sprintf("%s%08X", VolatilePrefix, rand.Uint32())))
	if err != nil {
		return nil, err
	}
	if err := Set(file, layout); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// ErrInUse says that some process, on any node, has a file open.
var ErrInUse = errors.New("the file is in use")

// OpenAlone opens a file without changing it, unless another process has it open.
// Where Lustre grants no leases, or the file is not on Lustre, nobody else is known to.
func OpenAlone(path string) (*os.File, error) {
	file, err := System.Open(path, os.O_RDWR|unix.O_NOFOLLOW|DelayCreate)
	if err != nil {
		return nil, err
	}
	switch err := System.Lease(file); {
	case err == nil, errors.Is(err, unix.ENOTTY), errors.Is(err, unix.EOPNOTSUPP):
		return file, nil
	case errors.Is(err, unix.EBUSY):
		file.Close()
		return nil, ErrInUse
	default:
		file.Close()
		return nil, &fs.PathError{Op: "lease", Path: path, Err: err}
	}
}

// Swap gives an empty file from OpenAlone the layout of one from Volatile. It fails with ErrInUse, and
// changes nothing, if anyone has opened the file since; so it is safe beside a running application.
func Swap(alone, volatile *os.File) error {
	if err := System.Swap(alone, volatile); errors.Is(err, unix.ESTALE) || errors.Is(err, unix.ENOLCK) || errors.Is(err, unix.EBUSY) {
		return ErrInUse
	} else if err != nil {
		return &fs.PathError{Op: "change the layout of", Path: alone.Name(), Err: err}
	}
	return nil
}
