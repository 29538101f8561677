package launch

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/allocation"
	"ostler.example/ostler/internal/launch/names"
	"ostler.example/ostler/internal/launch/remote/remotetest"
	"ostler.example/ostler/internal/launch/request"
	"ostler.example/ostler/internal/lustre/layout"
	"ostler.example/ostler/internal/lustre/layout/layouttest"
	"ostler.example/ostler/internal/testenv"
)

type fixture struct {
	*Run
	service  *remotetest.Service
	lustre   layouttest.Lustre
	messages *strings.Builder
}

// newRun runs a shell script in Slurm job 42, which has a task on each of three nodes.
func newRun(t *testing.T, files, script string) fixture {
	f := fixture{service: remotetest.Start(t), lustre: layouttest.Install(t), messages: &strings.Builder{}}
	t.Chdir(f.lustre.Path())
	f.Run = &Run{
		Command: []string{"sh", "-c", script}, Request: request.Request{Files: files, Size: "1GiB"}, Client: f.service.Client,
		Source: allocation.Source{Getenv: func(name string) string {
			return map[string]string{"SLURM_JOB_ID": "42", "SLURM_JOB_NODELIST": "n[1-3]"}[name]
		}},
		Creation: Creation{CreateTimeout: time.Minute, Messages: f.messages}, Timeout: time.Minute, Ahead: true, DumpStep: 1,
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

func TestRunCreatesRunsClearsAndReleases(t *testing.T) {
	f := newRun(t, "out/f{rank}", `test -f out/f2 && echo "$OSTLER_JOB_ID" >out/f1 && exit 7`)
	if status := f.Execute(); status != 7 {
		t.Errorf("status %d, want the command's 7", status)
	}
	id, _ := os.ReadFile("out/f1")
	if list(".") != "out" || list("out") != "f1" || !lies(f.lustre.Path("out/f1"), 101)() || !strings.HasPrefix(string(id), "42:r0:") {
		t.Errorf("left %q and %q, with the id %q", list("."), list("out"), id)
	}
	for _, want := range []string{"modelled", "O_EXCL", "3 of 3 as planned", "removed 2 files"} {
		if !strings.Contains(f.messages.String(), want) {
			t.Errorf("no %q in:\n%s", want, f.messages)
		}
	}
	if f.service.Booked() != nil || len(f.service.Reports()) != 1 {
		t.Errorf("after the calls %v, %v is booked", f.service.Calls(), f.service.Booked())
	}
}

func TestTheCommandRunsAnywayAfterOneLine(t *testing.T) {
	for want, breakIt := range map[string]func(fixture){
		"is not on Lustre":       func(f fixture) { f.Request.Files = f.lustre.Dir + "/f{rank}" },
		"is unknown":             func(f fixture) { f.Request.Files = "f{rnak}" },
		"size":                   func(f fixture) { f.Request.Size = "5" },
		"add {rank}":             func(f fixture) { f.Request.Files, f.Request.Pattern = "all", "file-per-process" },
		"the advice is for home": func(f fixture) { f.Request.Filesystem = "home" },
		"found no allocation":    func(f fixture) { f.Source.Getenv = func(string) string { return "" } },
		"no controller":          func(f fixture) { f.Client.Controllers = nil },
		"bad settings":           func(f fixture) { f.Broken = errors.New("bad settings") },
		"exclusively":            func(f fixture) { f.Command = append(f.Command, "ior", "--posix.lustre.stripecount=2") },
		"did not answer in time": func(f fixture) {
			f.Timeout = 50 * time.Millisecond
			f.service.Fail(func(context.Context) error { <-t.Context().Done(); return nil })
		},
	} {
		f := newRun(t, "f{rank}", "exit 3")
		breakIt(f)
		status, said := f.Execute(), f.messages.String()
		if status != 3 || !strings.Contains(said, want) || strings.Count(said, "\n") != 1 || list(".") != "" || f.service.Booked() != nil {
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

func TestEachDumpIsPreparedFromTheNewestAdvice(t *testing.T) {
	f := newRun(t, "d{dump}/f{rank}", "until [ -e ../end ]; do sleep 0.01; done")
	write := func(path string) {
		if err := os.WriteFile(path, []byte("data"), 0o666); err != nil {
			t.Error(err)
		}
	}
	f.Request.Dump = 1
	ended := make(chan int)
	go func() { ended <- f.Execute() }()
	testenv.Eventually(t, "dump 1 is ready", lies(f.lustre.Path("d1/f2"), 102))
	testenv.Eventually(t, "the job is watched", func() bool { return slices.Contains(f.service.Calls(), "Watch") })
	write("d1/f0")
	testenv.Eventually(t, "dump 2 is ready", lies(f.lustre.Path("d2/f2"), 102))
	f.service.Push()
	testenv.Eventually(t, "dump 2 follows the new advice", lies(f.lustre.Path("d2/f2"), 202))
	write("../end")
	if <-ended; list(".") != "d1" || list("d1") != "f0" || !lies(f.lustre.Path("d1/f0"), 100)() {
		t.Errorf("left %q, with %q in d1, after:\n%s", list("."), list("d1"), f.messages)
	}
}

func TestARestartedJobFindsNoEmptyDump(t *testing.T) {
	f := newRun(t, "d{dump}/f{rank}", `test "$(echo d*)" = d0 && mkdir d1 && echo data >d1/f0 && until [ -e d2/f2 ]; do sleep 0.01; done`)
	if err := errors.Join(os.Mkdir("d0", 0o777), os.WriteFile("d0/f0", []byte("data"), 0o666)); err != nil {
		t.Fatal(err)
	}
	if status := f.Execute(); status != 0 || list(".") != "d0 d1" || !strings.Contains(f.messages.String(), "--dump 1 prepares it") {
		t.Errorf("status %d, leaving %q, after:\n%s", status, list("."), f.messages)
	}
}

func TestWritersAreTheChosenOrElseTheFirst(t *testing.T) {
	for want, controlled := range map[string]bool{"arbitrary 4 n2 n2 n3 n3\n": true, "arbitrary 4 n1 n1 n2 n2\n": false} {
		f := newRun(t, "f{rank}", `echo $SLURM_DISTRIBUTION $SLURM_NTASKS $(cat "$SLURM_HOSTFILE") >../hosts`)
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
		{"7\n12\n13\n", "aprun -n 4 app", "-L 12-13 -N 2 -n 4 app on 7 12 13"},
		{"7\n12\n13\n", "aprun -n 2 -N 1 app", "-L 12-13 -n 2 -N 1 app on 7 12 13"},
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
	template, _ := names.Parse("/f.{rank:08}", "/")
	for line, want := range map[string]string{
		"srun /opt/ior -F -E -k -o f":                "",
		"srun ior -wFEk":                             "",
		"ior -F -O useExistingTestFile=1,keepFile=1": "",
		"srun -E -k ior -F -b4k":                     "without -E, without -k,",
		"ior -E -k":                                  "without -F,",
		"ior -FEk -u -m":                             "with -u, with -m,",
	} {
		var got []string
		for _, warning := range warnings(strings.Fields(line), template, job.FilePerProcess) {
			got = append(got, strings.Fields(warning)[:2]...)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %s", line, got, want)
		}
	}
}
