package precreate

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"ostler.example/ostler/internal/launch/tally"
	"ostler.example/ostler/internal/lustre/layout"
)

// DefaultParallel is a few times the eight changes that one client may have in flight to an MDT.
const DefaultParallel = 32

// Options tunes Prepare.
type Options struct {
	// Parallel is how many files are made at once; 0 is DefaultParallel.
	Parallel int
	// Progress, if set, is called after each file, from several goroutines.
	Progress func()
}

// Prepare makes the targets that do not exist, lays out anew those that this manifest made and
// that are still untouched, and reads every layout back. A file whose OSTs are refused gets
// the default layout. An error says that it was cut short or could not write the manifest.
func (m *Manifest) Prepare(ctx context.Context, targets []Target, options Options) (*tally.Report, error) {
	batches, err := m.batches()
	if err != nil {
		return nil, err
	}
	missing := make([]bool, len(targets))
	err = each(ctx, len(targets), options.Parallel, func(i int) {
		_, err := os.Lstat(targets[i].Path)
		missing[i] = err != nil
	})
	if err != nil {
		return nil, err
	}
	next := newBatch(targets, missing)
	if len(next.Files)+len(next.Directories) > 0 {
		if err := m.append(next); err != nil {
			return nil, err
		}
	}
	earlier := stamps(batches)
	outcomes := make([]outcome, len(targets))
	var parents sync.Map
	err = each(ctx, len(targets), options.Parallel, func(i int) {
		target, dir := targets[i], filepath.Dir(targets[i].Path)
		once, _ := parents.LoadOrStore(dir, sync.OnceValue(func() *parent { return openParent(dir) }))
		fitted, err := once.(func() *parent)().fit(target.Layout)
		if err == nil {
			target.Layout = fitted
		}
		switch stamp, ours := earlier[target.Path]; {
		case !missing[i] && !ours:
			outcomes[i].existed = true
		case err != nil:
			outcomes[i].err = err
		case missing[i]:
			outcomes[i] = create(target, next.Stamp)
		default:
			outcomes[i] = renew(target, stamp)
		}
		outcomes[i].readBack(target)
		if options.Progress != nil {
			options.Progress()
		}
	})
	if err != nil {
		return nil, err
	}
	report := count(targets, outcomes)
	report.RefusedOSTs = findRefused(ctx, targets, outcomes)
	return report, nil
}

func newBatch(targets []Target, missing []bool) batch {
	// A time in the past, so that any write changes it even in this second and on a node with a slow
	// clock; and a recent one, so that no site's purge takes the files for old.
	b := batch{Stamp: time.Now().Add(-time.Minute).Unix()}
	seen := map[string]bool{}
	for i, target := range targets {
		if !missing[i] {
			continue
		}
		dir := target.Path
		if !target.Directory {
			b.Files, dir = append(b.Files, target.Path), filepath.Dir(dir)
		}
		for ; !seen[dir]; dir = filepath.Dir(dir) {
			seen[dir] = true
			if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
				break
			}
			b.Directories = append(b.Directories, dir)
		}
	}
	return b
}

// create makes one target. A file is stamped before it gets a layout, so that wherever a crash
// falls it can be told from the application's files: by its stamp, or by having no layout.
func create(target Target, stamp int64) outcome {
	var file *os.File
	var err error
	if !target.Directory {
		file, err = layout.Create(target.Path)
	} else {
		err = os.Mkdir(target.Path, 0o777)
		if err == nil {
			file, err = os.Open(target.Path)
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return outcome{existed: true}
	} else if err != nil {
		return outcome{err: err}
	}
	if !target.Directory {
		err = setStamp(file, stamp)
	}
	if err == nil {
		err = layout.Set(file, target.Layout)
	}
	file.Close()
	if err != nil && !target.Directory {
		_ = layout.SetDefault(target.Path) // failing that, the application's own open does the same
	}
	return outcome{err: err}
}

// renew gives a file of ours the layout of newer advice, unless the application has touched it.
func renew(target Target, stamp int64) outcome {
	if got, err := layout.Read(target.Path); err == nil && matches(target.Layout, got) {
		return outcome{}
	}
	file, err := openUntouched(target.Path, stamp)
	if file == nil {
		return outcome{existed: true, err: err}
	}
	defer file.Close()
	volatile, err := layout.Volatile(filepath.Dir(target.Path), target.Layout)
	if err != nil {
		return outcome{err: err}
	}
	defer volatile.Close()
	// The new objects bring their own times with them.
	if err := setStamp(volatile, stamp); err != nil {
		return outcome{err: err}
	}
	err = layout.Swap(file, volatile)
	return outcome{existed: errors.Is(err, layout.ErrInUse), err: err}
}

func setStamp(file *os.File, stamp int64) error {
	at := unix.Timeval{Sec: stamp}
	return os.NewSyscallError("futimes", unix.Futimes(int(file.Fd()), []unix.Timeval{at, at}))
}

// findRefused returns the OSTs to blame for refused layouts. One that another file got is above suspicion.
func findRefused(ctx context.Context, targets []Target, outcomes []outcome) []int {
	suspects := map[int]string{}
	for i, o := range outcomes {
		if layout.Refused(o.err) {
			for _, ost := range targets[i].Layout[0].OSTs {
				suspects[ost] = filepath.Dir(targets[i].Path)
			}
		}
	}
	for _, o := range outcomes {
		if o.asPlanned && !o.existed {
			for _, ost := range o.osts {
				delete(suspects, ost)
			}
		}
	}
	return tally.Refusing(ctx, suspects)
}

// each calls work for 0 to n-1 in parallel. When ctx ends it starts no more, and waits only a
// moment for the rest, since a system call on Lustre can hang for as long as a server is down.
func each(ctx context.Context, n, parallel int, work func(i int)) error {
	if parallel <= 0 {
		parallel = DefaultParallel
	}
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(n, parallel) {
		workers.Go(func() {
			for i := int(next.Add(1)) - 1; i < n && ctx.Err() == nil; i = int(next.Add(1)) - 1 {
				work(i)
			}
		})
	}
	done := make(chan struct{})
	go func() { workers.Wait(); close(done) }()
	select {
	case <-done:
	case <-ctx.Done():
		select {
		case <-done:
		case <-time.After(time.Second):
		}
	}
	return context.Cause(ctx)
}
