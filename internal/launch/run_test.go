package launch

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/allocation"
	"ostler.example/ostler/internal/launch/names"
	"ostler.example/ostler/internal/launch/remote/remotetest"
	"ostler.example/ostler/internal/launch/request"
	"ostler.example/ostler/internal/lustre/layout"
	"ostler.example/ostler/internal/lustre/layout/layouttest"
	"ostler.example/ostler/internal/testenv"
)

// planDir is shared by the tests, so that the library is built once.
var planDir string

func TestMain(m *testing.M) {
	var err error
	if planDir, err = os.MkdirTemp("", "ostler-plans-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(planDir)
	m.Run()
}

type fixture struct {
	*Run
	service  *remotetest.Service
	lustre   layouttest.Lustre
	messages *strings.Builder
}

// newRun runs a shell script in Slurm job 42, which has a task on each of three nodes.
func newRun(t *testing.T, files, script string) fixture {
	f := fixture{service: remotetest.Start(t), lustre: layouttest.Install(t), messages: &strings.Builder{}}
	testenv.Tool(t, "cc")
	t.Chdir(f.lustre.Path())
	f.Run = &Run{
		Command: []string{"sh", "-c", script}, Request: request.Request{Files: strings.Fields(files), Size: "1GiB"}, Client: f.service.Client,
		Source: allocation.Source{Getenv: func(name string) string {
			return map[string]string{"SLURM_JOB_ID": "42", "SLURM_JOB_NODELIST": "n[1-3]"}[name]
		}},
		Creation: Creation{CreateTimeout: time.Minute, Messages: f.messages}, Timeout: time.Minute, Follow: true, PlanDir: planDir,
	}
	return f
}

func list(dir string) string {
	entries, _ := os.ReadDir(dir)
	var found []string
	for _, entry := range entries {
		found = append(found, entry.Name())
	}
	return strings.Join(found, " ")
}

func lies(path string, ost int) func() bool {
	return func() bool {
		got, err := layout.Read(path)
		return err == nil && slices.Equal(got[0].OSTs, []int{ost})
	}
}

func TestRunLaysOutCountsAndReleases(t *testing.T) {
	f := newRun(t, "out/f{rank}", `test -z "$(ls -A)" && mkdir out && set -C && echo "$OSTLER_JOB_ID" >out/f1 && echo "$OSTLER_PRELOAD_PLAN" >plan && exit 7`)
	if status := f.Execute(); status != 7 {
		t.Errorf("status %d, want the command's 7", status)
	}
	id, _ := os.ReadFile("out/f1")
	if list(".") != "out plan" || list("out") != "f1" || !lies(f.lustre.Path("out/f1"), 101)() || !strings.HasPrefix(string(id), "42:r0:") {
		t.Errorf("left %q and %q, with the id %q", list("."), list("out"), id)
	}
	if said := f.messages.String(); !strings.Contains(said, "modelled") || !strings.HasSuffix(said, "ostler: 1 of 1 as planned\n") {
		t.Errorf("said:\n%s", said)
	}
	folder, _ := os.ReadFile("plan")
	if _, err := os.Stat(strings.TrimSpace(string(folder))); !strings.HasPrefix(string(folder), planDir) || err == nil {
		t.Errorf("the plan's folder %s stays", folder)
	}
	if f.service.Booked() != nil || len(f.service.Reports()) != 1 {
		t.Errorf("after the calls %v, %v is booked", f.service.Calls(), f.service.Booked())
	}
}

func TestNoTemplateIsNeededNorAStartOnLustre(t *testing.T) {
	f := newRun(t, "", "echo data >mnt/any; echo data >local")
	t.Chdir(f.lustre.Dir)
	f.Request.Size = ""
	f.Execute()
	got, err := layout.Read(f.lustre.Path("any"))
	if err != nil || len(got) != 4 || got[0].Count != 1 || !strings.HasSuffix(f.messages.String(), " 1 of 1 as planned\n") {
		t.Errorf("the layout is %v, %v, after:\n%s", got, err, f.messages)
	}
}

func TestTheDirectorysDefaultIsTheBaseline(t *testing.T) {
	f := newRun(t, "new/f{rank}", "until [ -e ../end ]; do sleep 0.01; done")
	data, err := layout.Layout{
		{End: 1 << 20, Size: 1 << 20, Start: -1, OnMDT: true},
		{End: 64 << 20, Count: 2, Start: -1, Pool: "flash"}, {End: -1, Size: 64 << 10, Start: -1, Pool: "flash", Extension: true},
		{End: -1, Count: 8, Start: -1, Pool: "mirror"},
	}.Encode()
	if err = errors.Join(err, f.lustre.SetDefault(f.lustre.Path(), data)); err != nil {
		t.Fatal(err)
	}
	if err := f.DryRun(t.Context(), io.Discard); err != nil {
		t.Fatal(err)
	}
	want := []job.Component{{End: 1 << 20, StripeSize: 1 << 20, OnMDT: true}, {End: -1, StripeCount: 2, Pool: "flash", ExtensionSize: 64 << 20}}
	if !reflect.DeepEqual(f.spec.Layout, want) {
		t.Errorf("the baseline is %+v, want %+v", f.spec.Layout, want)
	}
}

func TestWithoutACompilerTheJobRunsAlone(t *testing.T) {
	f := newRun(t, "f{rank}", `test -z "$LD_PRELOAD" && echo data >f0`)
	f.Command[0], f.PlanDir = "/bin/sh", t.TempDir()
	t.Setenv("PATH", "")
	if status := f.Execute(); status != 0 || !strings.Contains(f.messages.String(), "no C compiler") || !lies("f0", layouttest.DefaultOST)() {
		t.Errorf("status %d, after:\n%s", status, f.messages)
	}
}

func TestThePlanLiesOutsideTheJobsDirectories(t *testing.T) {
	f := newRun(t, "", "")
	f.PlanDir = ""
	own, cache := "ostler-"+strconv.Itoa(os.Geteuid()), t.TempDir()
	t.Setenv("TMPDIR", t.TempDir())
	if err := os.MkdirAll("me/run", 0o777); err != nil {
		t.Fatal(err)
	}
	for _, tt := range []struct{ cache, working, want string }{
		{cache, "me/run", cache + "/ostler"},
		{"/dev/null", "me/run", f.lustre.Path("." + own)},
		{cache + "/a b", "me/run", f.lustre.Path("." + own)},
		{f.lustre.Path("me/run/.cache"), "me/run", f.lustre.Path("." + own)},
		{"/dev/null", ".", os.TempDir() + "/" + own},
	} {
		t.Setenv("XDG_CACHE_HOME", tt.cache)
		t.Chdir(f.lustre.Path(tt.working))
		if got, err := f.planDir(f.lustre.Path("me/run")); got != tt.want {
			t.Errorf("with the cache %s, from %s: got %s, %v, want %s", tt.cache, tt.working, got, err, tt.want)
		}
	}
}

func TestTheCommandRunsAnywayAfterOneLine(t *testing.T) {
	for want, breakIt := range map[string]func(fixture){
		"is not on Lustre":            func(f fixture) { f.Request.Files[0] = f.lustre.Dir + "/f{rank}" },
		"is unknown":                  func(f fixture) { f.Request.Files[0] = "f{rnak}" },
		"size":                        func(f fixture) { f.Request.Size = "5" },
		"add {rank}":                  func(f fixture) { f.Request.Files[0], f.Request.Pattern = "all", "file-per-process" },
		"the advice is for home":      func(f fixture) { f.Request.Filesystem = "home" },
		"found no allocation":         func(f fixture) { f.Source.Getenv = func(string) string { return "" } },
		"no controller":               func(f fixture) { f.Client.Controllers = nil },
		"bad settings":                func(f fixture) { f.Broken = errors.New("bad settings") },
		"control character":           func(f fixture) { f.Request.Files[0] = "f\x1b[2J{rank}" },
		"never preloaded into sh":     func(f fixture) { f.Library.Never = []string{"sh"} },
		"in a container":              func(f fixture) { f.Command = append(f.Command, "--container-image=x") },
		"has stopped all layouts":     func(f fixture) { f.Library.StopFile = f.lustre.Dir },
		"correct the setting library": func(f fixture) { f.Library.Path = "/bin/sh" },
		"no such file":                func(f fixture) { f.PlanDir = f.lustre.Dir + "/missing" },
		"did not answer in time": func(f fixture) {
			f.Timeout = 50 * time.Millisecond
			f.service.Fail(func(context.Context) error { <-t.Context().Done(); return nil })
		},
	} {
		f := newRun(t, "f{rank}", "exit 3")
		breakIt(f)
		status, said := f.Execute(), f.messages.String()
		if status != 3 || !strings.Contains(said, want) || strings.Count(said, "\n") != 1 || strings.Contains(said, "\x1b") || list(".") != "" || f.service.Booked() != nil {
			t.Errorf("%s: status %d, leaving %q, after:\n%s", want, status, list("."), said)
		}
	}
}

func TestExitStatusesAreAShells(t *testing.T) {
	for want, command := range map[int][]string{127: {"no-such-command"}, 126: {"/"}, 128 + 9: {"sh", "-c", "kill -9 $$"},
		5: {"sh", "-c", "trap 'exit 5' USR1; kill -USR1 $PPID; while :; do sleep 0.01; done"}} {
		f := newRun(t, "f{rank}", "")
		if f.Command = command; f.Execute() != want || list(".") != "" {
			t.Errorf("%q did not end with %d, or left %q", command, want, list("."))
		}
	}
}

func TestRefusalsGoUpAndNewAdviceComesDown(t *testing.T) {
	f := newRun(t, "d{dump}.f{rank}", "echo data >d1.f1; echo data >d1.f2; until echo data >d$((n+=1))0.f2 && [ -e ../end ]; do sleep 0.2; done")
	if err := f.lustre.Refuse(101, unix.ENOBUFS); err != nil {
		t.Fatal(err)
	}
	ended := make(chan int)
	go func() { ended <- f.Execute() }()
	testenv.Eventually(t, "the refusal is reported", func() bool {
		reports := f.service.Reports()
		return len(reports) > 0 && slices.Equal(reports[0].RefusedOsts, []uint32{101})
	})
	f.service.Push()
	testenv.Eventually(t, "a new file follows the new advice", func() bool {
		paths, _ := filepath.Glob("d*.f2")
		return slices.ContainsFunc(paths, func(path string) bool { return lies(path, 202)() })
	})
	if err := os.WriteFile("../end", nil, 0o666); err != nil {
		t.Error(err)
	}
	if <-ended; !lies("d1.f1", layouttest.DefaultOST)() || !lies("d1.f2", 102)() || !strings.Contains(f.messages.String(), "1 left to Lustre") {
		t.Errorf("said:\n%s", f.messages)
	}
}

func TestWritersAreTheChosenOrElseTheFirst(t *testing.T) {
	for want, controlled := range map[string]bool{"2 4 n2 n2 n3 n3\n": true, "2 4 n1 n1 n2 n2\n": false} {
		f := newRun(t, "f{rank}", `echo $SLURM_NNODES $SLURM_NTASKS $(cat "$OSTLER_ADVICE_HOSTFILE") >../hosts`)
		bin := t.TempDir()
		t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
		if err := os.Symlink("/bin/false", bin+"/srun"); err != nil {
			t.Fatal(err)
		}
		if f.Request.Writers, f.Request.RanksPerNode = 2, 2; !controlled {
			f.Client.Controllers = nil
		}
		f.Execute()
		if got, _ := os.ReadFile("../hosts"); string(got) != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestWritersUnderPBSAndALPS(t *testing.T) {
	for _, tt := range []struct{ nodes, command, want string }{
		{"a.hsn\nb.hsn\nc.hsn\n", "mpiexec -n 4 app", "-n 4 app on b.hsn b.hsn c.hsn c.hsn"},
		{"7\n12\n13\n", "aprun -n 4 app", "-n 4 -L 12-13 -N 2 app on 7 12 13"},
		{"7\n12\n13\n", "aprun -n 2 -N 1 app", "-n 2 -N 1 -L 12-13 app on 7 12 13"},
		{"7\n12\n13\n", "aprun -n 2 -L 7,12-13 app", "-n 2 -L 7,12-13 app on 7 12 13"},
	} {
		f := newRun(t, "f{rank}", "")
		f.Command, f.Request.Writers, f.Source.Getenv = strings.Fields("./"+tt.command), 2, os.Getenv
		for name, value := range map[string]string{"PBS_NODEFILE": f.lustre.Path("nodes"), "SLURM_JOB_ID": "", "FLUX_URI": ""} {
			t.Setenv(name, value)
		}
		launcher := []byte(`echo "$* on" $(cat "$PBS_NODEFILE") >got`)
		if err := errors.Join(os.WriteFile("nodes", []byte(tt.nodes), 0o666), os.WriteFile(f.Command[0], launcher, 0o777)); err != nil {
			t.Fatal(err)
		}
		f.Execute()
		got, _ := os.ReadFile("got")
		if unmoved := strings.Contains(f.messages.String(), "could not move"); string(got) != tt.want+"\n" || unmoved != strings.Contains(tt.command, "-L") {
			t.Errorf("%s: got %q, want %q, after:\n%s", tt.command, got, tt.want, f.messages)
		}
	}
}

func TestDryRunChangesNothing(t *testing.T) {
	f := newRun(t, "out/f{rank}", "touch ran")
	var out strings.Builder
	if err := f.DryRun(t.Context(), &out); err != nil || !strings.Contains(out.String(), "out/f2  -S 1024K -o 102\n") || list(".") != "" || f.service.Booked() != nil {
		t.Errorf("DryRun = %v, leaving %q, and printed:\n%s", err, list("."), &out)
	}
}

func TestIORWarnings(t *testing.T) {
	templates, _ := names.NewSet([]string{"/f.{rank:08}"}, "/")
	for line, want := range map[string]string{
		"srun /opt/ior -F -o f":               "",
		"srun ior -wFEk":                      "",
		"ior -O filePerProc=1":                "",
		"srun -F ior -b4k":                    "without -F,",
		"ior -F -u -m":                        "with -u, with -m,",
		"ior -F --posix.lustre.stripecount=2": "with its",
	} {
		var got []string
		for _, warning := range warnings(strings.Fields(line), templates, job.FilePerProcess) {
			got = append(got, strings.Fields(warning)[:2]...)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %s", line, got, want)
		}
	}
}
