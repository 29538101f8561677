package apply_test

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"ostler.example/ostler/agent/internal/apply"
	"ostler.example/ostler/internal/lustre"
	"ostler.example/ostler/internal/resource"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const ost = "fs-OST0001"

// server is an applier on a folder that has one OST.
type server struct {
	*testing.T
	*apply.Applier
	root, stateDir string
	enabled        bool
	readOnly       bool
	sequence       uint64
	stop           func()
}

func onServer(t *testing.T, test func(*server)) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{T: t, root: t.TempDir(), stateDir: t.TempDir(), enabled: true}
		s.mount("0")
		s.start()
		defer func() { s.stop() }()
		test(s)
	})
}

func (s *server) start() {
	noTools := lustre.RunnerFunc(func(context.Context, string, ...string) (lustre.Output, error) {
		return lustre.Output{}, fs.ErrNotExist
	})
	var root fs.FS = lustre.Root(s.root)
	if s.readOnly {
		root = os.DirFS(s.root)
	}
	s.Applier = apply.New(apply.Config{Runner: noTools, Root: root, Enabled: s.enabled, StateDir: s.stateDir})
	ctx, cancel := context.WithCancel(s.Context())
	done := make(chan struct{})
	go func() { s.Run(ctx); close(done) }()
	s.stop = func() { cancel(); <-done }
	synctest.Wait()
}

// Run is the applier's, and not the test's.
func (s *server) Run(ctx context.Context) { s.Applier.Run(ctx) }

func (s *server) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// put makes a file anew.
func (s *server) put(name, text string) {
	path := filepath.Join(s.root, name)
	s.must(os.MkdirAll(filepath.Dir(path), 0o755))
	s.must(os.WriteFile(path+".new", []byte(text+"\n"), 0o644))
	s.must(os.Rename(path+".new", path))
}

const ostFolder = "sys/fs/lustre/obdfilter/" + ost + "/"

func (s *server) mount(degraded string) {
	s.put(ostFolder+"degraded", degraded)
	s.put(ostFolder+"no_create", "0")
}

func (s *server) send(marks resource.Marks) {
	s.sequence++
	body := resource.Encode(&marks)
	s.Receive(&pb.ConnectResponse{Marks: &pb.Resource{
		Version: &pb.Version{Installation: "one", Term: 1, Sequence: s.sequence}, Hash: body.Hash[:], Body: body.Data, LifetimeSeconds: 60,
	}})
	synctest.Wait()
}

// want waits, and then checks degraded and no_create.
func (s *server) want(after time.Duration, want string) {
	s.Helper()
	time.Sleep(after)
	synctest.Wait()
	got := ""
	for _, name := range []string{"degraded", "no_create"} {
		text, err := os.ReadFile(filepath.Join(s.root, ostFolder, name))
		s.must(err)
		got += strings.TrimSpace(string(text))
	}
	if got != want {
		s.Errorf("the flags are %s, want %s", got, want)
	}
}

func (s *server) wantAck(problem string) {
	s.Helper()
	for _, ack := range s.Take().GetAcks() {
		if ack.GetKind() == pb.ResourceKind_RESOURCE_KIND_MARKS && strings.Contains(ack.GetProblem(), problem) &&
			(ack.GetApplied().GetSequence() == s.sequence) == (problem == "") {
			return
		}
	}
	s.Errorf("no acknowledgement has the problem %q", problem)
}

var this = []string{ost, "fs-OST0099"}

func TestAMarkExpiresAndADrainDoesNot(t *testing.T) {
	onServer(t, func(s *server) {
		s.send(resource.Marks{Degraded: this, Closed: this})
		s.want(50*time.Second, "11")
		s.wantAck("")
		s.send(resource.Marks{Degraded: this, Closed: this})
		s.want(50*time.Second, "11")
		s.want(15*time.Second, "01")
		s.send(resource.Marks{})
		s.want(0, "00")
	})
}

func TestAMarkExpiresAfterTheAgentWasKilled(t *testing.T) {
	onServer(t, func(s *server) {
		s.send(resource.Marks{Degraded: this})
		// A killed agent leaves the flag and the record as they are now.
		left := t.TempDir()
		s.must(os.CopyFS(left, os.DirFS(s.stateDir)))
		s.stop()
		s.must(lustre.Root(s.root).Set(ostFolder+"degraded", "1"))
		s.stateDir = left
		s.start()
		s.want(50*time.Second, "10")
		s.want(15*time.Second, "00")
	})
}

func TestAnAgentThatStopsLeavesOnlyWhatIsMeantToStay(t *testing.T) {
	onServer(t, func(s *server) {
		s.send(resource.Marks{Degraded: this, Closed: this})
		s.stop()
		s.want(0, "01")
		s.start()
		s.want(0, "11")
		s.want(65*time.Second, "01")
	})
}

func TestOrdersOutlastARemountAndFollowAFailover(t *testing.T) {
	onServer(t, func(s *server) {
		s.must(os.RemoveAll(filepath.Join(s.root, ostFolder)))
		s.send(resource.Marks{Avoided: this, Closed: this})
		s.stop()
		s.start()
		for range 2 {
			time.Sleep(90*time.Second + time.Millisecond)
			s.mount("0")
			s.want(time.Second, "11")
		}
		if got := s.Owner(ost, "degraded"); got != pb.OstFlag_OST_FLAG_KEPT {
			t.Errorf("the flag is %v, want it kept", got)
		}
	})
}

func TestAFlagOfOthersIsNeverAdopted(t *testing.T) {
	for name, set := range map[string]func(s *server){
		"before the mark": func(s *server) { s.mount("1"); s.send(resource.Marks{Degraded: this}) },
		"after a remount": func(s *server) { s.send(resource.Marks{Degraded: this}); s.mount("1") },
	} {
		t.Run(name, func(t *testing.T) {
			onServer(t, func(s *server) {
				set(s)
				s.want(2*time.Minute, "10")
				if got := s.Owner(ost, "degraded"); got != pb.OstFlag_OST_FLAG_FOREIGN {
					t.Errorf("the flag is %v, want it foreign", got)
				}
			})
		})
	}
}

func TestAFlagThatCouldNotBeWrittenIsNotClaimed(t *testing.T) {
	onServer(t, func(s *server) {
		s.stop()
		s.readOnly = true
		s.start()
		s.send(resource.Marks{Degraded: this})
		s.wantAck("cannot be written")
		s.must(lustre.Root(s.root).Set(ostFolder+"degraded", "1"))
		s.stop()
		s.readOnly = false
		s.start()
		s.want(2*time.Minute, "10")
	})
}

func TestOnZFSAMarkIsLiftedOnlyWhileThePoolIsHealthy(t *testing.T) {
	onServer(t, func(s *server) {
		s.put("sys/fs/lustre/osd-zfs/"+ost+"/mntdev", "tank/ost1")
		s.send(resource.Marks{Degraded: this})
		s.want(0, "00")
		s.wantAck("health of its ZFS pool cannot be read")
		s.put("proc/spl/kstat/zfs/tank/state", "ONLINE")
		s.want(time.Second, "10")
		s.put("proc/spl/kstat/zfs/tank/state", "DEGRADED")
		s.send(resource.Marks{})
		s.want(2*time.Minute, "10")
		s.wantAck("until its ZFS pool is healthy")
		s.put("proc/spl/kstat/zfs/tank/state", "ONLINE")
		s.want(time.Second, "00")
	})
}

func TestNoFlagIsSetWithoutApplyOrWithoutARecord(t *testing.T) {
	onServer(t, func(s *server) {
		s.stop()
		s.enabled = false
		s.start()
		s.send(resource.Marks{Degraded: this, Closed: this})
		s.want(time.Second, "00")
		s.wantAck("without --apply")

		s.stop()
		s.enabled, s.stateDir = true, filepath.Join(s.root, ostFolder, "degraded", "state")
		s.start()
		s.send(resource.Marks{Degraded: this, Closed: this})
		s.want(time.Second, "00")
		s.wantAck("not a directory")
	})
}
