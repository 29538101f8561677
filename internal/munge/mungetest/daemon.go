// Package mungetest runs a real munged for a test.
package mungetest

import (
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"ostler.example/ostler/internal/testenv"
)

// Start runs munged with a key of its own until the test ends, and returns its socket, which any user can reach.
func Start(t testing.TB) string {
	t.Helper()
	munged := testenv.Tool(t, "munged")
	dir, err := os.MkdirTemp("", "munge") // t.TempDir's is too long for a socket, and private
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	in := func(name string) string { return filepath.Join(dir, name) }
	if err := os.Chmod(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(in("key"), []byte(rand.Text()+rand.Text()), 0o600); err != nil {
		t.Fatal(err)
	}
	daemon := exec.Command(munged, "--foreground", "--force", "--key-file", in("key"), "--socket", in("socket"),
		"--pid-file", in("pid"), "--seed-file", in("seed"), "--log-file", in("log"), "--origin", "127.0.0.1")
	if err := daemon.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = daemon.Process.Kill(); _ = daemon.Wait() })
	testenv.Eventually(t, "munged answers", func() bool {
		return exec.Command(testenv.Tool(t, "munge"), "--no-input", "--socket", in("socket")).Run() == nil
	})
	return in("socket")
}
