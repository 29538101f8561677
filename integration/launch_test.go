package integration

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"ostler.example/ostler/integration/internal/rig"
	"ostler.example/ostler/internal/lustre/layout/layouttest"
	"ostler.example/ostler/internal/testenv"
)

func TestLaunchers(t *testing.T) {
	controller := startController(t, "--site", example(t, "small/site.yaml"))
	lustre, err := layouttest.New(t.TempDir(), "scratch")
	mustDo(t, err)
	program := built(t, "cmd/ostler", "standin")
	command := func(path string, args ...string) *exec.Cmd {
		c := exec.CommandContext(t.Context(), path, args...)
		c.Dir = lustre.Path()
		c.Env = append(rig.Environment(), layouttest.Variable+"="+lustre.Dir, "OSTLER_PLAN_DIR="+lustre.Dir, "PATH="+filepath.Dir(program)+":"+os.Getenv("PATH"))
		return c
	}
	output := func(t *testing.T, c *exec.Cmd, want string) {
		t.Helper()
		if got, err := c.CombinedOutput(); err != nil || !strings.Contains(string(got), want) {
			t.Fatalf("%s: %v, want %q in:\n%s", c, err, want, got)
		}
	}
	run := func(script string) *exec.Cmd {
		args := controller.with("run", "--nodes", "nid[000-003]", "--files", "d{dump}/f{rank}", "--min-gain", "0", "--timeout", "1m", "--follow=false")
		return command(program, append(args, "--", "sh", "-ec", script)...)
	}
	wantLeft := func(t *testing.T, want string) {
		t.Helper()
		got, err := command("find", ".", "-mindepth", "1").Output()
		if err != nil || strings.Join(strings.Fields(string(got)), " ") != want {
			t.Errorf("the job left %q, %v, want %q", got, err, want)
		}
	}

	t.Run("a signal reaches the command, and prepared files are cleared", func(t *testing.T) {
		c := run("ostler prepare --strict; trap 'exit 9' TERM; kill -TERM $PPID; while :; do sleep 0.01; done")
		if text, _ := c.CombinedOutput(); c.ProcessState.ExitCode() != 9 {
			t.Errorf("status %d, want 9, after:\n%s", c.ProcessState.ExitCode(), text)
		}
		wantLeft(t, "")
	})
	t.Run("after kill -9, clean removes what was prepared and never written", func(t *testing.T) {
		c := run("ostler prepare --strict --dump 1; kill -9 $PPID; ostler clean")
		text, _ := c.CombinedOutput()
		if c.ProcessState.Sys().(syscall.WaitStatus).Signal() != syscall.SIGKILL || !bytes.Contains(text, []byte("is running; its files stay")) {
			t.Fatalf("want the files kept while the command outlives ostler:\n%s", text)
		}
		output(t, command(program, "clean"), "removed 4 files")
		mustDo(t, os.Remove(lustre.Path("d1")))
		wantLeft(t, "")
	})
	t.Run("a script prepares a dump across a restart of the controller", func(t *testing.T) {
		gate := filepath.Join(t.TempDir(), "gate")
		c := run("touch " + gate + "; while [ -e " + gate + " ]; do sleep 0.01; done; ostler prepare --strict --timeout 1m --dump 5; echo data >d5/f2")
		var text bytes.Buffer
		c.Stdout, c.Stderr = &text, &text
		mustDo(t, c.Start())
		testenv.Eventually(t, "the command runs", func() bool { _, err := os.Stat(gate); return err == nil })
		controller.Kill()
		mustDo(t, os.Remove(gate))
		mustDo(t, controller.Start())
		if err := c.Wait(); err != nil {
			t.Errorf("%v:\n%s", err, &text)
		}
		wantLeft(t, "./d5 ./d5/f2")
	})
	t.Run("the Go example", func(t *testing.T) {
		output(t, command(built(t, "examples/go-launcher", ""), "-controller", controller.Address, "-for", "100ms"), "advice 1: 4 files")
	})
	t.Run("the Python example", func(t *testing.T) {
		const python = "/usr/bin/python3"
		if exec.Command(python, "-c", "import grpc, google.protobuf").Run() != nil {
			testenv.Missing(t, "python3-grpcio and python3-protobuf")
		}
		stubs, protos := t.TempDir(), filepath.Join(testenv.Root(t), "proto")
		output(t, command(testenv.Tool(t, "protoc"), "-I", protos, "--plugin=protoc-gen-grpc_python="+testenv.Tool(t, "grpc_python_plugin"),
			"--python_out="+stubs, "--grpc_python_out="+stubs,
			protos+"/ostler/v1/advice.proto", protos+"/ostler/v1/job.proto"), "")
		c := command(python, example(t, "python-launcher/launcher.py"), "--controller", controller.Address, "--nodes", "nid[000-003]", "--", "cat", "advice.json")
		c.Dir, c.Env = t.TempDir(), append(c.Env, "PYTHONPATH="+stubs)
		output(t, c, `{"rank": 3, "osts": [`)
	})
}
