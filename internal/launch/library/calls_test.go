package library

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/lustre/layout"
	"ostler.example/ostler/internal/testenv"
)

const listing = `find . -printf '%p %y %m %s\n' | sort`

func TestAProgramCannotTell(t *testing.T) { compareCalls(newRig(t)) }

func compareCalls(r *rig) {
	alone := r.run("mkdir ../alone; cd ../alone; LD_PRELOAD= $writer calls; " + listing)
	if diff := cmp.Diff(alone, r.run("$writer calls; "+listing)); diff != "" {
		r.Errorf("the library changes what the program sees:\n%s", diff)
	}
	count := 0
	for name := range strings.FieldsSeq(r.run("find . -type f")) {
		want := byDefault
		if strings.HasPrefix(filepath.Base(name), "new-") {
			want, count = onLadder, count+1
		}
		r.want(map[string]string{name: want})
	}
	if count < 18 {
		r.Errorf("the program made only %d files that should get a layout", count)
	}
	r.wantTally(fmt.Sprintf("%d of %[1]d as planned", count))
}

func TestThreadsForksAndSignalHandlers(t *testing.T) {
	r := newRig(t)
	r.run("$writer storm")
	files, _ := os.ReadDir(r.dir)
	if len(files) < 160 {
		t.Errorf("the program made %d files, want 160 and those of its signal handler", len(files))
	}
	r.wantTally(fmt.Sprintf("%d of %[1]d as planned", len(files)))
}

func TestRacesToCreateOneFile(t *testing.T) {
	for other, want := range map[string]string{"preloaded": "0 failed\n", "bare": "0 failed\n", "exclusive": "100 failed\n"} {
		r := newRig(t)
		if got := r.run("$writer race 100 " + other); got != want || r.laidOut() > 100 {
			t.Errorf("against a process that is %s: %q with %d files counted, want %q", other, got, r.laidOut(), want)
		}
	}
}

func TestTheLoserOfARaceSetsTheLayoutToo(t *testing.T) {
	r := newRig(t, "f.{rank}")
	// This is the state in which a rank finds a file that another has made a moment ago.
	made, err := r.lustre.Open(r.dir+"/f.1", os.O_WRONLY|os.O_CREATE|unix.O_NOCTTY|unix.O_ASYNC)
	must(t, err)
	defer made.Close()
	r.run("echo data >f.1")
	r.want(map[string]string{"f.1": "[10 11]"})
	r.wantTally("0 of 0 as planned")
}

func TestARankThatRewritesOtherFilesStillJoinsTheRaceForASharedOne(t *testing.T) {
	for name, tt := range map[string]struct {
		templates  []string
		pattern    job.Pattern
		mode, want string
	}{
		"one shared file":       {[]string{"all.{dump}"}, job.SharedFile, "777", "[0 1]"},
		"several shared files":  {[]string{"all.{file}"}, job.SharedFile, "777", "[0 1]"},
		"a file for each node":  {[]string{"all.{subfile}"}, job.FilePerProcess, "777", "[0 1]"},
		"in a second template":  {[]string{"f.{rank}", "all.{dump}"}, job.FilePerProcess, "777", onLadder},
		"in a sticky directory": {[]string{"all.{dump}"}, job.SharedFile, "1777", "[0 1]"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, tt.templates...)
			r.Advice.Pattern, r.Advice.Files = tt.pattern, r.Advice.Files[:1]
			r.publish()
			r.run("chmod " + tt.mode + " .; env -u LD_PRELOAD touch status")
			made, err := r.lustre.Open(r.dir+"/all.0", os.O_WRONLY|os.O_CREATE|unix.O_NOCTTY|unix.O_ASYNC)
			must(t, err)
			defer made.Close()
			r.run("for n in $(seq 100); do echo $n >status; done; echo data >all.0")
			r.want(map[string]string{"all.0": tt.want})
		})
	}
}

func TestAFaultyPlanLeavesFilesToLustre(t *testing.T) {
	for name, spoil := range map[string]func(path string, plan []byte) error{
		"missing":              func(path string, _ []byte) error { return os.RemoveAll(filepath.Dir(path)) },
		"empty":                func(path string, _ []byte) error { return os.Truncate(path, 0) },
		"cut in its head":      func(path string, _ []byte) error { return os.Truncate(path, 200) },
		"cut by one byte":      func(path string, plan []byte) error { return os.Truncate(path, int64(len(plan)-1)) },
		"of another release":   func(path string, plan []byte) error { plan[0]++; return os.WriteFile(path, plan, 0) },
		"writable by everyone": func(path string, _ []byte) error { return os.Chmod(path, 0o666) },
		"a pipe":               func(path string, _ []byte) error { return errors.Join(os.Remove(path), unix.Mkfifo(path, 0o600)) },
	} {
		r := newRig(t, "f.{rank}")
		plan, err := os.ReadFile(r.folder.path("plan"))
		must(t, errors.Join(err, spoil(r.folder.path("plan"), plan)))
		if got := r.run("echo data >f.0; cat f.0"); got != "data\n" || r.layoutOf("f.0") != byDefault {
			t.Errorf("with a plan that is %s, the file holds %q and has the layout %s", name, got, r.layoutOf("f.0"))
		}
	}
}

func TestNoDamageToAPlanOrADefaultHurtsTheProgram(t *testing.T) {
	r := newRig(t, "f.{rank:07}", "g*")
	plan, err := os.ReadFile(r.folder.path("plan"))
	must(t, err)
	inherited, err := layout.Layout{{End: 1 << 20, Count: 1, Pool: "flash"}, {End: -1, Count: 4}}.Encode()
	must(t, err)
	random := rand.New(rand.NewPCG(1, 2))
	damaged := func(data []byte, from, count int) []byte {
		data = slices.Clone(data)
		for range count {
			data[from+random.IntN(len(data)-from)] = []byte{0, 1, 0x7F, 0xFF}[random.IntN(4)]
		}
		return data
	}
	for round := range 60 {
		must(t, os.WriteFile(r.folder.path("plan"), damaged(plan, releaseBytes, round%2*20), 0))
		must(t, r.lustre.SetDefault(r.dir, damaged(inherited, 0, (1-round%2)*6)))
		r.run("exec $writer f. 4 1 g 1 1")
		paths, _ := filepath.Glob(r.dir + "/*")
		for _, path := range paths {
			must(t, os.Remove(path))
		}
	}
}

func TestALimitOnFileSizesDoesNotKillTheProgram(t *testing.T) {
	r := newRig(t, "f.{rank}")
	host, _ := os.Hostname()
	must(t, os.WriteFile(r.folder.path("tally."+host), make([]byte, 4800), 0o600))
	r.run("ulimit -f 2; echo data >f.0")
	r.want(map[string]string{"f.0": "[0 1]"})
}

func TestARefusedListCostsOnlyTheList(t *testing.T) {
	r := newRig(t, "f.{rank}")
	r.Advice.Files[2].OSTs = []int{11}
	r.publish()
	must(t, r.lustre.Refuse(11, unix.ENOBUFS))
	r.run("for rank in 0 1 2; do echo data >f.$rank; done")
	r.want(map[string]string{"f.0": "[0 1]", "f.1": "2", "f.2": byDefault})
	r.wantTally("1 of 3 as planned; 2 left to Lustre (no buffer space available); refused by OST 11")
	if !r.folder.Refused() || r.folder.Refused() {
		t.Error("Refused must report the refusals once")
	}
}

func TestSmallFilesStopTheLayouts(t *testing.T) {
	// A process may waste 32 layouts, and one more after each pause of a second, which a busy machine can cause.
	for name, tt := range map[string]struct {
		script      string
		least, most int
	}{
		"small files":             {"$writer a 2100 10", 32, 45},
		"large files":             {"$writer a 200 8000000", 200, 200},
		"a process for each file": {"for n in $(seq 100); do $writer a$n 1 10; done", 32, 80},
		"small ones of two ranks": {"PMI_RANK=0 $writer a 200 10; PMI_RANK=1 $writer b 200 10", 64, 150},
	} {
		r := newRig(t)
		r.run(tt.script)
		if got := r.laidOut(); got < tt.least || got > tt.most {
			t.Errorf("%s: %d files got layouts, want %d to %d", name, got, tt.least, tt.most)
		}
	}
	r := newRig(t, "f.{rank:07}")
	r.run("$writer a 200 10 f. 4 10")
	r.want(map[string]string{"f.0000003": "[30 31]"})
	r = newRig(t, "f.{rank}.*")
	r.Advice.Ranks = 1000
	r.publish()
	if r.run("PMI_RANK=1 $writer f.1. 100 10"); r.laidOut() > 10 {
		t.Errorf("one of 1,000 ranks wasted %d layouts, want 3", r.laidOut())
	}
	r = newRig(t)
	r.run("for n in $(seq 100); do echo >a$n; done; sleep 1.1; echo >later")
	r.want(map[string]string{"later": onLadder})
}

func TestOpensThatCreateNothingDoNotCostTheNextFileItsLayout(t *testing.T) {
	r := newRig(t, "f.{rank}")
	r.run("cd ../..; for n in $(seq 100); do echo >f.$n; echo >/dev/null; done; cd mnt/job; echo >f.0\n" +
		"for n in $(seq 100); do echo $n >f.0; done; echo >f.1; test $(cat f.0) = 100")
	r.want(map[string]string{"f.0": "[0 1]", "f.1": "[10 11]"})
}

func TestTheSitesSwitchStopsARunningProcess(t *testing.T) {
	r := newRig(t, "f.{rank}")
	r.run("echo >f.0; mkdir ../.ostler-stop; echo >f.1; rmdir ../.ostler-stop; echo >f.2")
	r.want(map[string]string{"f.0": "[0 1]", "f.1": byDefault, "f.2": "[20 21]"})
}

func TestNewAdviceReachesARunningProcess(t *testing.T) {
	r := newRig(t, "d{dump}.{rank}")
	must(t, os.Rename(r.folder.path("plan"), r.folder.path("first")))
	r.Advice.Files[0].OSTs = []int{7}
	r.publish()
	r.run("p=$OSTLER_PRELOAD_PLAN; mv $p/plan $p/second; mv $p/first $p/plan; echo >d1.0; mv $p/second $p/plan; echo >d2.0")
	r.want(map[string]string{"d1.0": "[0 1]", "d2.0": "[7]"})
}

func TestUnderSanitizers(t *testing.T) {
	runtime, _ := exec.Command(testenv.Tool(t, "gcc"), "-print-file-name=libasan.so").Output()
	if !filepath.IsAbs(string(runtime)) {
		testenv.Missing(t, "gcc's libasan")
	}
	sanitizing = true
	defer func() { sanitizing = false }()
	for name, test := range map[string]func(*testing.T){
		"calls": TestAProgramCannotTell, "storm": TestThreadsForksAndSignalHandlers, "races": TestRacesToCreateOneFile,
		"faulty plans": TestAFaultyPlanLeavesFilesToLustre, "damage": TestNoDamageToAPlanOrADefaultHurtsTheProgram,
		"refusals": TestARefusedListCostsOnlyTheList, "names": TestNamesSayWhoseAFileIs, "defaults": TestTheDirectorysDefaultIsRespected,
		"a large job": TestALargeJob, "the never list": TestListedProgramsAndTheirChildrenAreLeftAlone,
	} {
		t.Run(name, test)
	}
}
