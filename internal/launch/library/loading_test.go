package library

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ostler.example/ostler/internal/lustre/layout/layouttest"
	"ostler.example/ostler/internal/testenv"
)

// oldSymbols is all that the library may take from outside. Each is in glibc 2.28 and in musl.
var oldSymbols = strings.Fields(`__errno_location __getauxval clock_gettime dlerror dlsym fdopen fileno ftello getauxval getenv
	bcmp memchr memcmp memcpy memmove memset strchr strcspn strlen strncmp strrchr strspn syscall`)

func TestTheLibraryCompilesCleanlyAndNeedsOnlyOldSymbols(t *testing.T) {
	for _, compiler := range []string{"x86_64-linux-gnu-gcc", "aarch64-linux-gnu-gcc"} {
		t.Run(compiler, func(t *testing.T) {
			file, err := elf.Open(builtLibrary(t, compiler, "-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-Wvla", "-Wframe-larger-than=1024", "-Werror"))
			must(t, err)
			defer file.Close()
			symbols, err := file.ImportedSymbols()
			must(t, err)
			for _, symbol := range symbols {
				if !slices.Contains(oldSymbols, symbol.Name) || symbol.Version != "" && symbol.Name[:2] != "dl" {
					t.Errorf("the library needs %s %s", symbol.Name, symbol.Version)
				}
			}
			if needed, _ := file.ImportedLibraries(); len(symbols) == 0 || !slices.Equal(needed, []string{"libdl.so.2"}) {
				t.Errorf("the library needs %v", needed)
			}
		})
	}
}

func TestTheShippedLibraryIgnoresTheStandIn(t *testing.T) {
	shipped := builtLibrary(t, "cc")
	r := newRig(t, "f.{rank}")
	r.library, r.environment = shipped, []string{layouttest.Variable + "=" + r.lustre.Dir}
	r.run("echo data >f.0")
	r.want(map[string]string{"f.0": byDefault})
}

func TestProgramsBuiltWithMusl(t *testing.T) {
	r := newRig(t)
	r.writer = builtWriter(t, "musl-gcc")
	compareCalls(r)
}

func TestProgramsBuiltWithAddressSanitizer(t *testing.T) {
	r := newRig(t, "f.{rank:07}")
	if runtime, _ := exec.Command(testenv.Tool(t, "gcc"), "-print-file-name=libasan.so").Output(); !filepath.IsAbs(string(runtime)) {
		testenv.Missing(t, "gcc's libasan")
	}
	r.writer = builtWriter(t, sanitizers...)
	r.run("ASAN_OPTIONS=detect_leaks=0 $writer f. 1 1")
	r.want(map[string]string{"f.0000000": "[0 1]"})
}

func TestSetuidProgramsRunAsTheyDoAlone(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can make a program that is setuid to another user")
	}
	r := newRig(t)
	for dir := r.dir; dir != os.TempDir() && dir != "/"; dir = filepath.Dir(dir) {
		must(t, os.Chmod(dir, 0o777))
	}
	r.run("LD_PRELOAD= cp $writer ../../setuid; chown 65534 ../../setuid; chmod 4755 ../../setuid; ../../setuid f 1 1; test $(stat -c %u f0000000) = 65534")
	r.want(map[string]string{"f0000000": byDefault})
}

func TestAContainerThatLacksTheLibraryHearsNothingOfIt(t *testing.T) {
	r := newRig(t)
	container := testenv.Tool(t, "bwrap") + " --dev-bind / / --tmpfs " + builds
	if output, err := exec.Command("sh", "-c", container+" true").CombinedOutput(); err != nil {
		t.Skipf("this machine allows no containers: %s", output)
	}
	r.run(container + " sh -c 'echo data >f'")
	r.want(map[string]string{"f": byDefault})
}

func TestListedProgramsAndTheirChildrenAreLeftAlone(t *testing.T) {
	r := newRig(t, "f.{rank:07}")
	r.settings.Never = []string{"/opt/bin/writer", "env"}
	r.run("$writer f. 1 1; env sh -c 'echo >f.0000001'; echo >f.0000002")
	r.want(map[string]string{"f.0000000": byDefault, "f.0000001": byDefault, "f.0000002": "[20 21]"})
	if sanitizing {
		return
	}
	for _, tt := range [][2]string{{"@", ""}, {"libm.so.6:@", "libm.so.6"}, {"@ libm.so.6", "libm.so.6"}, {"libm.so.6:@:libdl.so.2:@", "libm.so.6:libdl.so.2"}} {
		if got := r.run("LD_PRELOAD='" + strings.ReplaceAll(tt[0], "@", r.library) + "' env printenv LD_PRELOAD"); got != tt[1]+"\n" {
			t.Errorf("LD_PRELOAD=%s became %q, want %q", tt[0], got, tt[1])
		}
	}
}

func TestOtherPreloadsStayAndSeeTheProgramsCalls(t *testing.T) {
	r := newRig(t, "f.{rank:07}")
	tool := filepath.Join(t.TempDir(), "tool.so")
	must(t, exec.Command("cc", "-shared", "-fPIC", "-o", tool, testdata+"/tool.c", "-ldl").Run())
	r.environment = []string{"LD_PRELOAD=/old/" + Name + " " + tool}
	if got := r.run("exec $writer f. 1 1"); got != "open f.0000000 101\n" {
		t.Errorf("the other library saw %q", got)
	}
	r.want(map[string]string{"f.0000000": "[0 1]"})
}

func TestFindBuildsOnceAndMendsADamagedLibrary(t *testing.T) {
	testenv.Tool(t, "cc")
	cache := filepath.Join(t.TempDir(), "cache")
	path, err := Settings{}.Find(t.Context(), cache)
	must(t, err)
	info, err := os.Stat(path)
	must(t, err)
	t.Setenv("PATH", "")
	if again, err := (Settings{}).Find(t.Context(), cache); err != nil || again != path {
		t.Errorf("without a compiler, Find = %s, %v, want %s", again, err, path)
	}
	copied, err := Settings{Path: path}.FindIn(t.Context(), cache+"2")
	if err != nil || !strings.HasPrefix(copied, cache+"2/") {
		t.Errorf("FindIn = %s, %v, want a copy in its own cache", copied, err)
	}
	must(t, os.Truncate(copied, info.Size()-100))
	if _, err := (Settings{Path: copied}).Find(t.Context(), cache); err == nil {
		t.Error("Find took a library that was cut short")
	}
	if _, err := (Settings{Path: path}).FindIn(t.Context(), cache+"2"); err != nil || !isOurs(copied) {
		t.Errorf("FindIn did not replace a library that was cut short: %v", err)
	}
	must(t, os.Chmod(cache, 0o777))
	if _, err := (Settings{}).Find(t.Context(), cache); err == nil {
		t.Error("Find took a library from a folder that anyone can write to")
	}
	if err := check(t.Context(), testdata+"/tool.c"); err == nil {
		t.Error("check passed a file that cannot be loaded")
	}
}
