// Package integration tests ostler's programs as separate processes.
package integration

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc"

	"ostler.example/ostler/integration/internal/rig"
	"ostler.example/ostler/internal/testenv"
	"ostler.example/ostler/internal/transport"
)

var (
	binaries string   // the folder of the built programs
	builds   sync.Map // a func() error for each program
)

func TestMain(m *testing.M) {
	var err error
	// Some tests run the programs as another user, who must be able to reach them.
	if binaries, err = os.MkdirTemp("", "ostler-bin-"); err == nil {
		err = os.Chmod(binaries, 0o755)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(binaries)
	m.Run()
}

// binary returns the path of "ostler" or "ostler-agent", which is built at its first use.
func binary(t testing.TB, name string) string {
	t.Helper()
	return built(t, "cmd/"+name, "")
}

// built returns the path of any of the module's main packages, built once with these tags.
func built(t testing.TB, path, tags string) string {
	t.Helper()
	dir := filepath.Join(binaries, tags)
	program := filepath.Join(dir, filepath.Base(path))
	build, _ := builds.LoadOrStore(program, sync.OnceValue(func() error { return rig.Build(dir, tags, path) }))
	if err := build.(func() error)(); err != nil {
		t.Fatal(err)
	}
	return program
}

// example returns the path of a file in examples/.
func example(t testing.TB, path string) string {
	t.Helper()
	return filepath.Join(testenv.Root(t), "examples", path)
}

// freeAddress returns a loopback address that stays free for this test, even across restarts.
func freeAddress(t testing.TB) string {
	t.Helper()
	address, err := rig.Address()
	if err != nil {
		t.Fatal(err)
	}
	return address
}

// start runs a program until the test ends, and shows the end of its log if the test fails.
func start(t testing.TB, path string, args ...string) *rig.Process {
	t.Helper()
	// A program that is killed cannot remove its temporary files, so they go where TestMain will.
	p := &rig.Process{Path: path, Args: args, Env: []string{"TMPDIR=" + binaries}, LogFile: filepath.Join(t.TempDir(), "log")}
	if err := p.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			log := p.Log()
			t.Logf("%s %s:\n%s", filepath.Base(path), strings.Join(p.Args, " "), log[max(0, len(log)-6000):])
		}
	})
	return p
}

// result is how a command ended.
type result struct {
	Stdout, Stderr string
	Exit           int
}

// tryOstler runs one ostler command to its end.
func tryOstler(t testing.TB, args ...string) result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	command := exec.CommandContext(t.Context(), binary(t, "ostler"), args...)
	command.Env, command.Stdout, command.Stderr = rig.Environment(), &stdout, &stderr
	if err := command.Run(); err != nil {
		if _, exited := errors.AsType[*exec.ExitError](err); !exited {
			t.Fatal(err)
		}
	}
	return result{stdout.String(), stderr.String(), command.ProcessState.ExitCode()}
}

// ostler runs a command that must succeed, and returns its standard output.
func ostler(t testing.TB, args ...string) string {
	t.Helper()
	got := tryOstler(t, args...)
	if got.Exit != 0 {
		t.Fatalf("ostler %s: exit status %d\n%s%s", strings.Join(args, " "), got.Exit, got.Stdout, got.Stderr)
	}
	return got.Stdout
}

// controllerProcess is a running `ostler controller`.
type controllerProcess struct {
	*rig.Process
	Address, HTTP, DataDir string
}

// startController starts a controller with embedded etcd and these further flags, such as --site,
// and waits until it is ready.
func startController(t testing.TB, args ...string) *controllerProcess {
	t.Helper()
	c := &controllerProcess{Address: freeAddress(t), HTTP: freeAddress(t), DataDir: filepath.Join(t.TempDir(), "data")}
	own := []string{"controller", "--listen", c.Address, "--http", c.HTTP, "--data-dir", c.DataDir}
	c.Process = start(t, binary(t, "ostler"), append(own, args...)...)
	c.waitReady(t)
	return c
}

func (c *controllerProcess) waitReady(t testing.TB) {
	t.Helper()
	testenv.Eventually(t, "the controller is ready", func() bool {
		if !c.Running() {
			t.Fatalf("the controller ended with status %d", c.Wait())
		}
		_, err := rig.Get(c.HTTP, "/readyz")
		return err == nil
	})
}

// restart kills the controller with SIGKILL, starts it with its Args, and waits until it is ready.
func (c *controllerProcess) restart(t testing.TB) {
	t.Helper()
	c.Kill()
	if err := c.Start(); err != nil {
		t.Fatal(err)
	}
	c.waitReady(t)
}

// with adds the flags that point a command or an agent at this controller, without TLS.
func (c *controllerProcess) with(args ...string) []string {
	return append(args[:len(args):len(args)], "--controller", c.Address, "--insecure")
}

// metric adds up a metric's series that have all of the labels, each written as `label="value"`.
func (c *controllerProcess) metric(name string, labels ...string) float64 {
	return rig.Scrape(c.HTTP).Sum(name, labels...)
}

// dial connects to controllers without TLS, until the test ends.
func dial(t testing.TB, addresses ...string) *grpc.ClientConn {
	t.Helper()
	conn, err := transport.Client{Controllers: addresses, Insecure: true}.Dial(grpc.WithDefaultCallOptions(grpc.WaitForReady(true)))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return conn
}
