package library

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/names"
	"ostler.example/ostler/internal/lustre/layout"
	"ostler.example/ostler/internal/lustre/layout/layouttest"
	"ostler.example/ostler/internal/testenv"
)

// builds holds what the tests have compiled, so that each thing is compiled once.
var builds, testdata string

func TestMain(m *testing.M) {
	var err error
	if builds, err = os.MkdirTemp("", "ostler-library-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(builds)
	if testdata, err = filepath.Abs("testdata"); err != nil {
		panic(err)
	}
	// Some tests load the library as another user.
	if err := os.Chmod(builds, 0o755); err != nil {
		panic(err)
	}
	m.Run()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func buildOnce(t testing.TB, name string, compiler []string, build func(path string) error) string {
	t.Helper()
	testenv.Tool(t, compiler[0])
	path := filepath.Join(builds, fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, release(), compiler))), name)
	if _, err := os.Stat(path); err != nil {
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, build(path))
	}
	return path
}

func builtLibrary(t testing.TB, compiler ...string) string {
	return buildOnce(t, Name, compiler, func(path string) error { return Build(context.Background(), path, compiler...) })
}

func builtWriter(t testing.TB, compiler ...string) string {
	return buildOnce(t, "writer", compiler, func(path string) error {
		output, err := exec.Command(compiler[0], append(compiler[1:], "-pthread", "-o", path, testdata+"/writer.c", "-ldl")...).CombinedOutput()
		if err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
		return nil
	})
}

// rig is a job of four ranks on a stand-in Lustre. Rank r is advised the OSTs 10r and 10r+1.
type rig struct {
	testing.TB
	Plan
	lustre          layouttest.Lustre
	settings        Settings
	folder          Folder
	library, writer string
	// dir is the job's directory, and environment what its tasks have besides the library's variables.
	dir         string
	environment []string
}

// sanitizers is how the library and the test's program are built when OSTLER_TEST_SANITIZE is set.
var sanitizers = []string{"gcc", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"}

func newRig(t testing.TB, templates ...string) *rig {
	r := &rig{TB: t, lustre: layouttest.Install(t)}
	r.dir = r.lustre.Path("job")
	must(t, os.Mkdir(r.dir, 0o777))
	r.library, r.writer = builtLibrary(t, "cc"), builtWriter(t, "cc")
	if sanitizing {
		// The sanitizers' own libraries have to be loaded into the shells too.
		compiler := append(slices.Clone(sanitizers), "-Wl,--no-as-needed", "-lasan", "-lubsan")
		r.library, r.writer = builtLibrary(t, compiler...), builtWriter(t, sanitizers...)
		runtime, err := exec.Command("gcc", "-print-file-name=libasan.so").Output()
		must(t, err)
		r.environment = []string{"LD_PRELOAD=" + strings.TrimSpace(string(runtime)), "ASAN_OPTIONS=detect_leaks=0"}
	}
	var err error
	r.folder, err = NewFolder(r.lustre.Dir + "/plan")
	must(t, err)
	r.Templates, err = names.NewSet(templates, r.dir)
	must(t, err)
	r.Advice, r.SizeKnown = &job.Advice{Version: 1, Filesystem: "scratch", Pattern: job.FilePerProcess, Ranks: 4}, len(templates) > 0
	for rank := range 4 {
		r.Advice.Files = append(r.Advice.Files, job.File{Rank: rank, OSTs: []int{10 * rank, 10*rank + 1}, StripeSize: 1 << 20})
	}
	r.publish()
	return r
}

// sanitizing is set while TestUnderSanitizers repeats the other tests.
var sanitizing bool

func (r *rig) publish() { must(r, r.folder.Publish(r.settings, r.Plan)) }

func (r *rig) command(script string) *exec.Cmd {
	command := exec.Command("/bin/sh", "-ec", script)
	command.Dir, command.Env = r.dir, append([]string{"PATH=" + os.Getenv("PATH"), "writer=" + r.writer}, r.environment...)
	getenv := func(name string) (value string) {
		for _, entry := range r.environment {
			if rest, found := strings.CutPrefix(entry, name+"="); found {
				value = rest
			}
		}
		return value
	}
	for _, v := range r.settings.Variables(r.library, r.folder, getenv) {
		command.Env = append(command.Env, v.Name+"="+v.Value)
	}
	return command
}

// run returns a script's output. The script must succeed, and print nothing on standard error.
func (r *rig) run(script string) string {
	r.Helper()
	var complaints strings.Builder
	command := r.command(script)
	command.Stderr = &complaints
	output, err := command.Output()
	if err != nil || complaints.Len() > 0 {
		r.Fatalf("%s: %v\n%s%s", script, err, output, &complaints)
	}
	return string(output)
}

// Layouts as layoutOf writes them.
const (
	byDefault  = "[999]"
	ladderTail = " 4096M:4 65536M:16 64"
	onLadder   = "256M:1" + ladderTail
)

// layoutOf writes each extent of a file as END:STRIPES@POOL, where the stripes are a count or a list.
func (r *rig) layoutOf(name string) string {
	r.Helper()
	got, err := layout.Read(filepath.Join(r.dir, name))
	if errors.Is(err, layout.ErrNoLayout) {
		return "none"
	}
	must(r, err)
	var words []string
	for _, e := range got {
		word := fmt.Sprint(e.Count)
		switch {
		case e.OnMDT:
			word = "mdt"
		case e.Extension:
			word = "grow"
		case len(e.OSTs) > 0:
			word = fmt.Sprint(e.OSTs)
		}
		if e.End != layout.EOF {
			word = fmt.Sprintf("%dM:%s", e.End>>20, word)
		}
		words = append(words, strings.TrimSuffix(word+"@"+e.Pool, "@"))
	}
	return strings.Join(words, " ")
}

func (r *rig) want(layouts map[string]string) {
	r.Helper()
	for name, want := range layouts {
		if got := r.layoutOf(name); got != want {
			r.Errorf("%s has the layout %q, want %q", name, got, want)
		}
	}
}

func (r *rig) wantTally(want string) {
	r.Helper()
	report, err := r.folder.Tally(r.Context())
	if must(r, err); report.String() != want {
		r.Errorf("the tally is %q, want %q", report, want)
	}
}

func (r *rig) laidOut() int {
	report, err := r.folder.Tally(r.Context())
	must(r, err)
	return report.Files
}

func (r *rig) setDefault(dir string, inherited layout.Layout) {
	for i := range inherited {
		inherited[i].End, inherited[i].Start = cmp.Or(inherited[i].End, layout.EOF), layout.AnyOST
	}
	data, err := inherited.Encode()
	must(r, err)
	must(r, r.lustre.SetDefault(dir, data))
}
