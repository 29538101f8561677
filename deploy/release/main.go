// Command release builds static binaries, deb and rpm packages, OCI images and their checksums.
// It needs Go, and gcc for each architecture, for libostler.so. From the top of the checkout:
//
//	go -C deploy/release run . -version 0.1.0
package main

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
)

// programs is all that a release builds from Go.
var programs = []string{"./cmd/ostler", "./cmd/ostler-agent", "./cmd/ostler-hook", "./deploy/etcd"}

// licenses names the file with the licences of what those link. Every package and image holds it.
const licenses = "third-party-licenses.txt"

// release is one run of the tool.
type release struct {
	version   string
	root, out string
	scratch   string
	made      []string // files in out
}

func main() {
	log.SetFlags(0)
	r := &release{}
	flag.StringVar(&r.version, "version", "0.1.0", "the release's `version`")
	flag.StringVar(&r.out, "out", "dist", "`folder` for the results, from the top of the checkout")
	architectures := flag.String("arch", "amd64,arm64", "Go `architectures` to build for")
	flag.Parse()
	if flag.NArg() > 0 || !regexp.MustCompile(`^\d+\.\d+\.\d+(-[0-9A-Za-z.]+)?$`).MatchString(r.version) {
		log.Print("usage: release [-version 1.2.3] [-out FOLDER] [-arch amd64,arm64]")
		os.Exit(2)
	}
	if err := r.run(strings.Split(*architectures, ",")); err != nil {
		log.Fatal("release: ", err)
	}
}

func (r *release) run(architectures []string) (err error) {
	r.root, err = filepath.Abs("../..")
	if err != nil {
		return err
	}
	if !filepath.IsAbs(r.out) {
		r.out = filepath.Join(r.root, r.out)
	}
	r.scratch, err = os.MkdirTemp("", "ostler-release-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(r.scratch)
	if err := os.MkdirAll(r.out, 0o755); err != nil {
		return err
	}
	for _, program := range []string{"ostler", "ostler-agent"} {
		if err := os.Mkdir(r.manual(program), 0o755); err != nil {
			return err
		}
		if err := r.goTool(nil, "run", "-tags=manual", r.linkFlags(), "./cmd/"+program, r.manual(program)); err != nil {
			return err
		}
	}
	if err := r.goTool(nil, "run", append([]string{"./deploy/licenses", r.result(licenses)}, programs...)...); err != nil {
		return err
	}
	for _, arch := range architectures {
		for _, step := range []func(string) error{r.binaries, r.library, r.packages, r.image} {
			if err := step(arch); err != nil {
				return fmt.Errorf("%s: %w", arch, err)
			}
		}
	}
	return r.checksums()
}

// manual is the folder of a program's man pages, completions and configuration files.
func (r *release) manual(program string) string { return filepath.Join(r.scratch, program+"-manual") }

func (r *release) binary(arch, program string) string { return filepath.Join(r.scratch, arch, program) }

func (r *release) linkFlags() string {
	return "-ldflags=-s -w -X ostler.example/ostler/internal/version.Version=" + r.version
}

func (r *release) goTool(environment []string, verb string, args ...string) error {
	command := exec.Command("go", append([]string{verb, "-trimpath", "-buildvcs=false"}, args...)...)
	command.Dir, command.Stdout, command.Stderr = r.root, os.Stderr, os.Stderr
	command.Env = append(append(os.Environ(), "CGO_ENABLED=0"), environment...)
	return command.Run()
}

// result returns the path of a file that the release will hold.
func (r *release) result(name string) string {
	r.made = append(r.made, name)
	fmt.Println(filepath.Join(r.out, name))
	return filepath.Join(r.out, name)
}

func (r *release) binaries(arch string) error {
	err := r.goTool([]string{"GOOS=linux", "GOARCH=" + arch}, "build", append([]string{r.linkFlags(), "-o", r.binary(arch, "") + "/"}, programs...)...)
	if err != nil {
		return err
	}
	for _, program := range []string{"ostler", "ostler-agent"} {
		content, err := os.ReadFile(r.binary(arch, program))
		if err != nil {
			return err
		}
		if err := os.WriteFile(r.result(fmt.Sprintf("%s_%s_linux_%s", program, r.version, arch)), content, 0o755); err != nil {
			return err
		}
	}
	return nil
}

// library builds libostler.so. Whatever the compiler's own glibc, the result needs nothing newer than 2.28.
func (r *release) library(arch string) error {
	compiler := map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[arch] + "-linux-gnu-gcc"
	if arch == runtime.GOARCH {
		compiler = "gcc"
	}
	if _, err := exec.LookPath(compiler); err != nil {
		return fmt.Errorf("%w; install it, or leave this architecture out of -arch", err)
	}
	return r.goTool(nil, "run", "./deploy/library", r.binary(arch, "libostler.so"), compiler)
}

func (r *release) checksums() error {
	var sums []byte
	for _, name := range r.made {
		content, err := os.ReadFile(filepath.Join(r.out, name))
		if err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(content), name)
	}
	return os.WriteFile(r.result("SHA256SUMS"), sums, 0o644)
}
