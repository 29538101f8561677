package collect

import (
	"context"
	"io/fs"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	"ostler.example/ostler/internal/lustre"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// fakeNode is a node whose files a test edits between samples, which are five seconds apart on a fake clock.
type fakeNode struct {
	*testing.T
	*Sampler

	mu    sync.Mutex
	files fstest.MapFS
	// before, if set, is called for each path that is opened, and may refuse it or hang.
	before func(path string) error
	tool   lustre.RunnerFunc
	runs   []string
}

func onNode(t *testing.T, role string, test func(n *fakeNode)) {
	synctest.Test(t, func(t *testing.T) {
		n := &fakeNode{T: t, files: fstest.MapFS{}}
		n.Sampler = NewSampler(Node{Root: n, Runner: lustre.RunnerFunc(func(ctx context.Context, tool string, args ...string) (lustre.Output, error) {
			n.mu.Lock()
			n.runs = append(n.runs, tool+" "+strings.Join(args, " "))
			run := n.tool
			n.mu.Unlock()
			if run == nil {
				return lustre.Output{}, fs.ErrNotExist
			}
			return run(ctx, tool, args...)
		})})
		n.SetRole(role)
		test(n)
	})
}

func (n *fakeNode) Open(path string) (fs.File, error) {
	if n.before != nil {
		if err := n.before(path); err != nil {
			return nil, &fs.PathError{Op: "open", Path: path, Err: err}
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.files.Open(path)
}

// write takes names, each followed by its text, of files in one folder.
func (n *fakeNode) write(folder string, namesAndTexts ...string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for i := 0; i < len(namesAndTexts); i += 2 {
		n.files[folder+namesAndTexts[i]] = &fstest.MapFile{Data: []byte(namesAndTexts[i+1] + "\n")}
	}
}

func (n *fakeNode) remove(part string) {
	for path := range n.files {
		if strings.Contains(path, part) {
			delete(n.files, path)
		}
	}
}

func (n *fakeNode) forbid(prefix string) {
	n.before = func(path string) error {
		if strings.HasPrefix(path, prefix) {
			return fs.ErrPermission
		}
		return nil
	}
}

func (n *fakeNode) sample() *pb.Report {
	n.Helper()
	time.Sleep(untilNext(5 * time.Second))
	report := &pb.Report{}
	n.Sample(n.Context(), report)
	if _, err := proto.Marshal(&pb.Report{Osts: report.Osts, Links: report.Links, Router: report.Router, Inventory: report.Inventory, Collectors: n.Statuses()}); err != nil {
		n.Errorf("the report cannot be sent: %v", err)
	}
	return report
}

func untilNext(period time.Duration) time.Duration {
	return time.Until(time.Now().Truncate(period).Add(period))
}

// expect compares the next sample, less its inventory and who has set its OSTs' flags, with a report in protobuf's text form.
func (n *fakeNode) expect(text string) {
	n.Helper()
	want := &pb.Report{}
	if err := prototext.Unmarshal([]byte(text), want); err != nil {
		n.Fatal(err)
	}
	if diff := cmp.Diff(want, n.sample(), protocmp.Transform(), protocmp.IgnoreFields(want, "inventory"),
		protocmp.IgnoreFields(&pb.OstReport{}, "degraded", "no_create")); diff != "" {
		n.Errorf("the report differs (-want +got):\n%s", diff)
	}
}

// expectState checks a collector's state, and that its detail has some words.
func (n *fakeNode) expectState(collector, state, words string) {
	n.Helper()
	slot := n.slot(collector)
	if StateName(slot.state) != state || !strings.Contains(slot.detail, words) {
		n.Errorf("%s is %s (%s), want %s (%s)", collector, StateName(slot.state), slot.detail, state, words)
	}
}
