package collect

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"ostler.example/ostler/internal/lustre"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const (
	// surveyPause is the least time between two surveys of a file system: each asks every OST.
	surveyPause = time.Minute
	dfTimeout   = 30 * time.Second
)

var conditions = map[lustre.Condition]pb.OstState{
	lustre.Active:   pb.OstState_OST_STATE_ACTIVE,
	lustre.Degraded: pb.OstState_OST_STATE_DEGRADED,
	lustre.Inactive: pb.OstState_OST_STATE_INACTIVE,
	lustre.ReadOnly: pb.OstState_OST_STATE_READ_ONLY,
	lustre.Closed:   pb.OstState_OST_STATE_CLOSED,
	lustre.Full:     pb.OstState_OST_STATE_FULL,
}

// survey reads a client's view of whole file systems. It is the only collector that starts a process
// or sends Lustre a request, and it does so only for the file systems that the controller names.
type survey struct {
	mu          sync.Mutex
	filesystems []string
	orders      int // rises each time they are named, which asks for the findings again

	last map[string]*findings
}

// findings are one survey of one file system.
type findings struct {
	at      time.Time
	osts    []*pb.OstReport
	pools   *pb.FilesystemPools
	err     error
	sentFor int // the orders that they have answered
}

func (s *survey) order(filesystems []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.filesystems = filesystems
	s.orders++
}

func (s *survey) ordered() (filesystems []string, orders int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.filesystems, s.orders
}

func (s *survey) collect(ctx context.Context, node *Node, report *pb.Report) error {
	filesystems, orders := s.ordered()
	if s.last == nil {
		s.last = map[string]*findings{}
	}
	maps.DeleteFunc(s.last, func(_ string, f *findings) bool { return time.Since(f.at) >= surveyPause })
	var failure error
	for _, filesystem := range filesystems {
		found := s.last[filesystem]
		if found == nil {
			mounts, err := readMounts(node.Root)
			at := slices.IndexFunc(mounts, func(m lustre.Mount) bool { return m.Filesystem == filesystem && strings.HasPrefix(m.Path, "/") })
			if at < 0 {
				failure = cmp.Or(failure, err, error(absent(filesystem+" is not mounted")))
				continue
			}
			found = surveyMount(ctx, node, mounts[at])
			s.last[filesystem] = found
		}
		failure = cmp.Or(failure, found.err)
		if found.sentFor != orders {
			found.sentFor = orders
			report.Osts = append(report.Osts, found.osts...)
			if found.pools != nil {
				report.Pools = append(report.Pools, found.pools)
			}
		}
	}
	return failure
}

func surveyMount(ctx context.Context, node *Node, mount lustre.Mount) *findings {
	found := &findings{at: time.Now()}
	osts := ostViews{}
	// Imports come second, so that connections which lfs df has woken are no longer half made.
	dfErr := osts.readDF(ctx, node.Runner, mount)
	importsErr := osts.readImports(node.Root, mount.Filesystem)
	var poolsErr error
	found.pools, poolsErr = readPools(node.Root, mount.Filesystem)
	found.err = cmp.Or(dfErr, optional(importsErr), optional(poolsErr))
	found.osts = slices.SortedFunc(maps.Values(osts), func(a, b *pb.OstReport) int { return cmp.Compare(a.Index, b.Index) })
	reachable := func(view *pb.OstReport) bool { return view.State != pb.OstState_OST_STATE_INACTIVE }
	if len(found.osts) > 0 && !slices.ContainsFunc(found.osts, reachable) {
		found.osts = nil
		found.err = fmt.Errorf("this client reaches no OST of %s, which says more of the client than of them", mount.Filesystem)
	}
	return found
}

// ostViews gathers what a client knows of one file system's OSTs, by index.
type ostViews map[int]*pb.OstReport

func (v ostViews) of(target lustre.Target) *pb.OstReport {
	if v[target.Index] == nil {
		v[target.Index] = newOSTReport(target, pb.OstWitness_OST_WITNESS_CLIENT)
	}
	return v[target.Index]
}

func (v ostViews) readDF(ctx context.Context, runner lustre.Runner, mount lustre.Mount) error {
	ctx, cancel := context.WithTimeout(ctx, dfTimeout)
	defer cancel()
	// Without --lazy it waits for ever for a dead OST; without -v it leaves out inactive ones.
	output, err := runner.Run(ctx, "lfs", "df", "--lazy", "-v", mount.Path)
	if err != nil {
		return err
	}
	// One OST that is away makes the exit status an error, and leaves the other rows good.
	rows, err := lustre.ParseDF(output.Stdout)
	if err != nil {
		return unexpected(fmt.Errorf("lfs df %s: %w", mount.Path, cmp.Or(output.Err(), err)))
	}
	for _, row := range rows {
		row.Filesystem = cmp.Or(row.Filesystem, mount.Filesystem)
		if row.Kind != lustre.KindOST || row.Filesystem != mount.Filesystem {
			continue
		}
		view := v.of(row.Target)
		view.State = conditions[row.Condition()]
		if row.Problem == "" {
			view.CapacityBytes, view.AvailableBytes = new(uint64(row.Capacity)), new(uint64(row.Available))
		}
	}
	return nil
}

func (v ostViews) readImports(root fs.FS, filesystem string) error {
	names, failure := listIn(root, "osc")
	var buffer bytes.Buffer
	for _, name := range names {
		target, ok := lustre.ParseTarget(name)
		if !ok || target.Filesystem != filesystem || strings.Contains(name, "-osc-MDT") {
			continue
		}
		imports, err := readImport(root, "osc/"+name+"/import", &buffer)
		if errors.Is(err, fs.ErrPermission) || errors.Is(err, fs.ErrNotExist) {
			// Anyone may read which server is in use, if not how the connection fares.
			var text []byte
			text, err = readIn(root, lustreFolders, "osc/"+name+"/ost_conn_uuid", 256)
			imports = []lustre.Import{{Connection: strings.TrimSpace(string(text))}}
		}
		if err != nil {
			failure = cmp.Or(failure, err)
			continue
		}
		// A broken import tries each server in turn, so its connection tells nothing.
		if imports[0].Broken() {
			v.of(target).State = pb.OstState_OST_STATE_INACTIVE
		} else if strings.Contains(imports[0].Connection, "@") {
			v.of(target).ServerNid = strings.ToValidUTF8(imports[0].Connection, "?")
		}
	}
	return failure
}

// readImport makes little garbage, since a survey reads a file for every OST and an agent has little memory to spend.
func readImport(root fs.FS, name string, buffer *bytes.Buffer) ([]lustre.Import, error) {
	file, err := openIn(root, lustreFolders, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	buffer.Reset()
	if _, err := buffer.ReadFrom(io.LimitReader(file, maxFile)); err != nil {
		return nil, err
	}
	beforeStatistics, _, _ := bytes.Cut(buffer.Bytes(), []byte(" rpcs:\n"))
	imports, err := lustre.ParseImports(beforeStatistics)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return imports, nil
}

// readPools returns all of a file system's pools, or nil: a list with some missing would pass for the whole.
func readPools(root fs.FS, filesystem string) (*pb.FilesystemPools, error) {
	devices, err := listIn(root, "lov")
	at := slices.IndexFunc(devices, func(name string) bool { return strings.HasPrefix(name, filesystem+"-clilov-") })
	if at < 0 {
		return nil, err
	}
	folder := "lov/" + devices[at] + "/pools"
	names, err := listIn(root, folder)
	if err != nil {
		return nil, err
	}
	pools := &pb.FilesystemPools{Filesystem: filesystem}
	for _, name := range names {
		text, err := readIn(root, lustreFolders, folder+"/"+name, maxFile)
		if err != nil {
			return nil, err
		}
		pool := &pb.Pool{Name: strings.ToValidUTF8(name, "?")}
		for _, index := range lustre.ParsePool(text) {
			pool.Osts = append(pool.Osts, uint32(index))
		}
		pools.Pools = append(pools.Pools, pool)
	}
	return pools, nil
}
