// Package library is ostler's side of libostler.so: it finds or builds the library, writes the plan that the
// library follows, and reads the tally that the library keeps.
package library

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"ostler.example/ostler/internal/launch/export"
	"ostler.example/ostler/internal/lustre/layout"
)

// Settings is what a site may say about the library.
type Settings struct {
	// Path is where the library is installed, if that is not beside the program.
	Path string
	// Never names programs to keep the library out of, besides those that start containers or other jobs.
	Never    []string
	StopFile string
}

// SettingNames lists the flags of AddFlags.
var SettingNames = []string{"library", "never-preload", "stop-file"}

// AddFlags adds a flag for each setting.
func (s *Settings) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&s.Path, "library", "", "the `path` of libostler.so (default: the package's, or else one built from source)")
	flags.StringSliceVar(&s.Never, "never-preload", nil, "`programs` to keep libostler.so out of, with all that they start")
	s.AddStopFlag(flags)
}

// AddStopFlag adds only --stop-file.
func (s *Settings) AddStopFlag(flags *pflag.FlagSet) {
	flags.StringVar(&s.StopFile, "stop-file", "", "set no layouts while this `path` exists (default: "+stopName+" at the top of the file system)")
}

const stopName = ".ostler-stop"

// stopFile returns the site's switch for files below dir. Its default is on Lustre, where every node sees it at once.
func (s Settings) stopFile(dir string) string {
	path, _ := filepath.Abs(cmp.Or(s.StopFile, layout.Top(dir)+"/"+stopName)) // It fails only without a working directory.
	return path
}

// Stopped returns an error if the site has stopped all layouts below dir.
func (s Settings) Stopped(dir string) error {
	if _, err := os.Stat(s.stopFile(dir)); err != nil {
		return nil
	}
	return fmt.Errorf("the site has stopped all layouts, with the file %s", s.stopFile(dir))
}

// elsewhere lists programs that hand their environment to a place where the library's path may not exist, such as a
// container or another job. The loader would complain there on the standard error of every process.
var elsewhere = []string{
	"apptainer", "singularity", "shifter", "enroot", "ch-run", "sarus", "podman", "podman-hpc", "docker", "udocker", "bwrap", "chroot", "proot",
	"sbatch", "salloc", "qsub", "bsub",
}

func (s Settings) never() []string {
	programs := slices.Clone(elsewhere)
	for _, program := range s.Never {
		programs = append(programs, filepath.Base(strings.TrimSpace(program)))
	}
	return programs
}

// Refuses returns an error if a command line shows that the library must be kept out of it. A program that a script
// starts is not seen here: the library is loaded into it, does nothing, and takes itself out of LD_PRELOAD.
func (s Settings) Refuses(command []string) error {
	never := s.never()
	for _, word := range command {
		option, _, _ := strings.Cut(word, "=")
		if option == "--container-image" || option == "--container" {
			return fmt.Errorf("with %s the tasks start in a container, where the library is not preloaded", option)
		}
		if !slices.Contains(never, filepath.Base(word)) {
			continue
		}
		// The word may be only the name of a directory or a data file.
		if _, err := exec.LookPath(word); err == nil || word == command[0] {
			return fmt.Errorf("the library is never preloaded into %s", filepath.Base(word))
		}
	}
	return nil
}

// Variables returns what makes a task load the library and follow a folder's plan. They are the same for all ranks.
func (s Settings) Variables(library string, folder Folder, getenv func(string) string) []export.Variable {
	// The library goes last, so that a tool such as Darshan sees the program's calls and not the library's.
	preloads := strings.FieldsFunc(getenv("LD_PRELOAD"), func(r rune) bool { return r == ':' || r == ' ' })
	preloads = slices.DeleteFunc(preloads, func(path string) bool { return filepath.Base(path) == Name })
	// AddressSanitizer aborts a program in which any other library is preloaded, unless it has this option.
	const anyOrder = "verify_asan_link_order=0"
	options := getenv("ASAN_OPTIONS")
	if !strings.Contains(options, anyOrder) {
		options = strings.TrimSuffix(anyOrder+":"+options, ":")
	}
	return []export.Variable{
		{Name: "LD_PRELOAD", Value: strings.Join(append(preloads, library), ":")},
		{Name: "ASAN_OPTIONS", Value: options},
		{Name: "OSTLER_PRELOAD_PLAN", Value: string(folder)},
		{Name: "OSTLER_PRELOAD_NEVER", Value: strings.Join(s.never(), ",")},
	}
}
