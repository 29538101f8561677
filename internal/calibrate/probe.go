package calibrate

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"ostler.example/ostler/internal/lustre/layout"
)

const (
	// Requests start small and grow while they return quickly, so that a slow OST cannot hold a test far past its time.
	firstRequest, largestRequest = 256 << 10, 4 << 20
	// ostStreams is as many requests as a client keeps in flight to one OST by default.
	ostStreams = 8
	// clientStreams are spread over up to half as many OSTs.
	clientStreams = 32
)

// Rates are bytes per second.
type Rates struct {
	Write float64 `json:"write_bytes_per_second"`
	// Read is 0 if it is unknown.
	Read float64 `json:"read_bytes_per_second,omitempty"`
}

// test writes to some OSTs at once, and reads the same bytes back.
type test struct {
	osts  []int
	bytes int64
	time  time.Duration
}

// prober runs a test.
type prober func(context.Context, test) (Rates, error)

// stream has one request in flight at a time.
type stream struct {
	file    *os.File
	buffer  []byte
	written []extent
}

type extent struct{ offset, length int64 }

// probeIn returns the prober that uses real files in a directory. They have no names, so Lustre removes them
// when they are closed, however this process ends.
func probeIn(dir string) prober {
	return func(ctx context.Context, t test) (Rates, error) {
		var files []*os.File
		for _, ost := range t.osts {
			file, err := layout.Volatile(dir, layout.Exact(largestRequest, ost))
			if err != nil {
				return Rates{}, fmt.Errorf("it takes no new file: %w", cause(err))
			}
			defer file.Close()
			if _, err := unix.FcntlInt(file.Fd(), unix.F_SETFL, unix.O_DIRECT); err != nil {
				return Rates{}, fmt.Errorf("direct I/O is refused: %w", err)
			}
			files = append(files, file)
		}
		return t.run(ctx, files)
	}
}

// cause drops a path from an error, since that of a nameless file is not fit to print.
func cause(err error) error {
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno
	} else if inner := errors.Unwrap(err); inner != nil {
		return inner
	}
	return err
}

func (t test) run(ctx context.Context, files []*os.File) (rates Rates, err error) {
	streams := make([]stream, min(clientStreams, ostStreams*len(files), int(t.bytes/largestRequest)))
	// Direct I/O needs memory that starts on a page.
	memory, err := unix.Mmap(-1, 0, len(streams)*largestRequest, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_POPULATE)
	if err != nil {
		return Rates{}, err
	}
	defer func() { err = errors.Join(err, unix.Munmap(memory)) }()
	for i := range streams {
		streams[i] = stream{file: files[i%len(files)], buffer: memory[i*largestRequest:][:largestRequest]}
	}
	rates.Write, err = t.write(ctx, streams)
	if err != nil {
		return Rates{}, fmt.Errorf("writing failed: %w", cause(err))
	}
	uncached := true
	for _, file := range files {
		uncached = dropServerCache(file) == nil && uncached
	}
	rates.Read, err = t.read(ctx, streams)
	if err != nil {
		return Rates{}, fmt.Errorf("reading failed: %w", cause(err))
	}
	// A cache can only flatter, so reads that are no faster than the writes say something even then.
	if !uncached && rates.Read > alike*rates.Write {
		rates.Read = 0
	}
	return rates, nil
}

// noise is what is written, since a server that compresses would store zeros at no cost.
var noise = sync.OnceValue(func() []byte {
	data := make([]byte, largestRequest)
	_, _ = rand.Read(data) // It never fails.
	return data
})

func (t test) write(ctx context.Context, streams []stream) (float64, error) {
	for _, s := range streams {
		copy(s.buffer, noise())
	}
	var claimed atomic.Int64
	return t.timed(ctx, streams, func(s *stream, turn int, more func() bool) (moved int64, err error) {
		for length := int64(firstRequest); more() && claimed.Add(length) <= t.bytes; {
			// The streams take turns in the file, a whole request's room each, so that none shares a page or a lock with another.
			e := extent{int64(len(s.written)*len(streams)+turn) * largestRequest, length}
			began := time.Now()
			if _, err := s.file.WriteAt(s.buffer[:length], e.offset); err != nil {
				return 0, err
			}
			s.written, moved = append(s.written, e), moved+length
			if time.Since(began) < t.time/16 {
				length = min(4*length, largestRequest)
			}
		}
		return moved, s.file.Sync()
	})
}

func (t test) read(ctx context.Context, streams []stream) (float64, error) {
	return t.timed(ctx, streams, func(s *stream, _ int, more func() bool) (moved int64, err error) {
		for _, e := range s.written {
			if !more() {
				break
			}
			if _, err := s.file.ReadAt(s.buffer[:e.length], e.offset); err != nil {
				return 0, err
			}
			moved += e.length
		}
		return moved, nil
	})
}

// timed runs all streams at once, and returns their bytes over the time until the last has ended.
func (t test) timed(ctx context.Context, streams []stream, move func(s *stream, turn int, more func() bool) (int64, error)) (float64, error) {
	var total atomic.Int64
	var running sync.WaitGroup
	errs, began := make([]error, len(streams)), time.Now()
	more := func() bool { return ctx.Err() == nil && time.Since(began) < t.time }
	for i := range streams {
		running.Go(func() {
			moved, err := move(&streams[i], i, more)
			total.Add(moved)
			errs[i] = err
		})
	}
	running.Wait()
	if err := errors.Join(append(errs, ctx.Err())...); err != nil {
		return 0, err
	} else if total.Load() == 0 {
		return 0, errors.New("this node was too busy to start in time")
	}
	return float64(total.Load()) / time.Since(began).Seconds(), nil
}

// dropServerCache does what `lfs ladvise -a dontneed` does. Direct I/O passes only the client's cache.
// A server on ZFS refuses.
func dropServerCache(file *os.File) error {
	const ioctlLadvise, magic, dontNeed = 0x802066FA, 0x1ADF1CE0, 2
	var request [64]byte // struct llapi_ladvise_hdr, and one llapi_lu_ladvise
	binary.NativeEndian.PutUint32(request[0:], magic)
	binary.NativeEndian.PutUint32(request[4:], 1)
	binary.NativeEndian.PutUint16(request[32:], dontNeed)
	binary.NativeEndian.PutUint64(request[48:], 1<<64-1) // to the end of the file
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, file.Fd(), ioctlLadvise, uintptr(unsafe.Pointer(&request))); errno != 0 {
		return errno
	}
	return nil
}
