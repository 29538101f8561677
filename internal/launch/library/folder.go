package library

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/private"
	"ostler.example/ostler/internal/launch/tally"
	"ostler.example/ostler/internal/lustre/layout"
)

// Folder is the path of a directory, private to the job's user, that holds a job's plan and each node's tally.
type Folder string

// NewFolder makes a folder, or takes over the user's own at that path.
func NewFolder(path string) (Folder, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return Folder(path), private.Folder(path)
}

func (f Folder) path(name string) string { return filepath.Join(string(f), name) }

// Publish replaces the plan in one step. Files that are created afterwards follow the new one.
func (f Folder) Publish(settings Settings, plan Plan) error {
	root := layout.Nearest(Root(plan.Templates, plan.Advice.Filesystem))
	data, err := plan.encode(root, settings.stopFile(root))
	if err != nil {
		return err
	}
	// Tally tries OSTs in this directory.
	if err := replaceFile(f.path("root"), []byte(root)); err != nil {
		return err
	}
	return replaceFile(f.path("plan"), data)
}

// Remove deletes the folder. Processes that still run then create their files as they would alone.
func (f Folder) Remove() error { return os.RemoveAll(string(f)) }

// Refused reports whether Lustre has refused a layout since the last call. It costs one system call.
func (f Folder) Refused() bool { return os.Remove(f.path("refused")) == nil }

// Tally sums up what the library has done so far on all nodes that share the folder.
func (f Folder) Tally(ctx context.Context) (*tally.Report, error) {
	entries, err := os.ReadDir(string(f))
	if err != nil {
		return nil, err
	}
	sum := summary{lists: map[list]bool{}, device: f.device(), large: newLargeFiles()}
	var mutex sync.Mutex
	var readers sync.WaitGroup
	// A large job has thousands of tallies, each a round trip to a server away.
	slots, failures := make(chan struct{}, 32), make([]error, len(entries))
	for i, entry := range entries {
		if !strings.HasPrefix(entry.Name(), "tally.") {
			continue
		}
		slots <- struct{}{}
		readers.Go(func() {
			defer func() { <-slots }()
			failures[i] = readEvents(ctx, f.path(entry.Name()), func(e event) {
				mutex.Lock()
				defer mutex.Unlock()
				sum.add(e)
			})
		})
	}
	readers.Wait()
	if err := cmp.Or(failures...); err != nil {
		return nil, err
	}
	sum.RefusedOSTs = tally.Refusing(ctx, f.suspects(sum.lists))
	sum.Written = sum.large.written()
	return &sum.Report, nil
}

// device returns that of the file system which the plan is for, or 0 if there is no plan.
func (f Folder) device() uint64 {
	var head planHead
	if file, err := os.Open(f.path("plan")); err == nil {
		_ = binary.Read(file, le, &head) // A failure leaves the head empty.
		file.Close()
	}
	return head.Device
}

func readEvents(ctx context.Context, path string, add func(event)) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	reader := bufio.NewReader(file)
	for ctx.Err() == nil {
		var e event
		err := binary.Read(reader, le, &e)
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) { // A full disk may have cut the last event short.
			return nil
		} else if err != nil {
			return err
		}
		add(e)
	}
	return ctx.Err()
}

// list names the OSTs of one file in one version of the plan.
type list struct {
	version uint64
	index   uint32
}

type summary struct {
	tally.Report
	// lists holds those that were refused.
	lists map[list]bool
	// large holds the large files on the device that the plan is for.
	large  largeFiles
	device uint64
}

func (s *summary) add(e event) {
	switch e.Kind {
	case eventPlanned:
		s.AsPlanned++
	case eventRefused:
		s.Failed++
		s.Failure = cmp.Or(s.Failure, unix.Errno(e.Error).Error())
		if layout.Refused(unix.Errno(e.Error)) {
			s.lists[list{e.Version, e.Index}] = true
		}
	case eventDifferent:
	case eventLarge:
		if e.Device == s.device {
			s.large.add(e)
		}
		return
	default:
		return
	}
	s.Files++
	if e.Kind != eventPlanned {
		s.Deviations = append(s.Deviations, job.File{Rank: int(e.Rank)})
	}
}

// suspects returns the OSTs of the refused lists in the present plan. Those of an earlier one have been dealt with.
func (f Folder) suspects(refused map[list]bool) map[int]string {
	if len(refused) == 0 {
		return nil
	}
	// Without the plan, nobody is blamed.
	data, _ := os.ReadFile(f.path("plan"))
	root, _ := os.ReadFile(f.path("root"))
	var head planHead
	if _, err := binary.Decode(data, le, &head); err != nil || head.WishSize < wishHeadBytes {
		return nil
	}
	suspects := map[int]string{}
	for list := range refused {
		at := int(head.HeadSize) + int(list.index)*int(head.WishSize)
		if list.version != head.Version || at+int(head.WishSize) > len(data) {
			continue
		}
		for _, ost := range ostsOf(data[at : at+int(head.WishSize)]) {
			suspects[ost] = string(root)
		}
	}
	return suspects
}
