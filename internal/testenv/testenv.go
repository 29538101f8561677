// Package testenv finds what tests need from outside the repository, and waits for things to happen.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// Root returns the top folder of the checkout.
func Root(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "buf.gen.yaml")); err == nil {
			return dir
		}
	}
	t.Fatal("the test runs outside the checkout")
	return ""
}

// Shared returns a path in ../shared, whose files may not be shipped. If that is absent it skips the test,
// or fails it if OSTLER_TEST_STRICT is set.
func Shared(t testing.TB, elements ...string) string {
	t.Helper()
	shared := filepath.Join(Root(t), "..", "shared")
	if _, err := os.Stat(shared); err != nil {
		if Strict() {
			t.Fatal("this test reads ../shared, which is absent")
		}
		t.Skip("this test reads ../shared, which is absent")
	}
	return filepath.Join(append([]string{shared}, elements...)...)
}

// Strict reports whether a test that lacks something must fail instead of skipping, as in CI.
func Strict() bool { return os.Getenv("OSTLER_TEST_STRICT") != "" }

// Missing skips a test that lacks a component, or fails it if OSTLER_TEST_STRICT is set, as in CI.
func Missing(t testing.TB, what string) {
	t.Helper()
	if Strict() {
		t.Fatalf("this test needs %s", what)
	}
	t.Skipf("this test needs %s; .ci/run installs it", what)
}

// Tool returns the path of a program, or calls Missing.
func Tool(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name)
	}
	return path
}

// Eventually waits until done reports true. Its patience only bounds a hang: it asserts no speed.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(90 * time.Second)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(pause)
	}
}

// Generated fails unless a file of the checkout has this content. With OSTLER_TEST_UPDATE set, it writes the file instead.
func Generated(t testing.TB, path, content string) {
	t.Helper()
	full := filepath.Join(Root(t), path)
	if os.Getenv("OSTLER_TEST_UPDATE") != "" {
		if err := os.WriteFile(full, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(full); err != nil || string(got) != content {
		t.Errorf("%s is out of date; run this test again with OSTLER_TEST_UPDATE=1", path)
	}
}
