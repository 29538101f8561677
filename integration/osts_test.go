package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ostler.example/ostler/internal/testenv"
)

// TestMarksAndDrains has a real agent on a server of four OSTs, of which number 8 is 97% full.
func TestMarksAndDrains(t *testing.T) {
	t.Parallel()
	root := t.TempDir()
	path := func(index int, name string) string {
		return filepath.Join(root, fmt.Sprintf("sys/fs/lustre/obdfilter/scratch-OST%04x", index), name)
	}
	put := func(index int, name, text string) {
		if err := os.MkdirAll(path(index, ""), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path(index, name), []byte(text+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	for index, free := range map[int]string{0: "500000000", 4: "500000000", 8: "30000000", 12: "500000000"} {
		for name, text := range map[string]string{"degraded": "0", "no_create": "0", "stats": "snapshot_time 1", "kbytestotal": "1000000000", "kbytesavail": free} {
			put(index, name, text)
		}
	}
	flag := func(index int, name, want string) {
		t.Helper()
		testenv.Eventually(t, fmt.Sprintf("%s of OST %d is %s", name, index, want), func() bool {
			text, _ := os.ReadFile(path(index, name))
			return string(text) == want+"\n"
		})
	}
	controller := startController(t, "--site", example(t, "small/site.yaml"))
	says := func(command string, parts ...string) {
		t.Helper()
		for _, part := range parts {
			testenv.Eventually(t, fmt.Sprintf("'ostler %s' says %q", command, part), func() bool {
				result := tryOstler(t, controller.with(strings.Fields(command)...)...)
				return strings.Contains(strings.Join(strings.Fields(result.Stdout+result.Stderr), " "), part)
			})
		}
	}
	start(t, binary(t, "ostler-agent"), "--controller", controller.Address, "--insecure", "--name", "oss1", "--root", root,
		"--apply", "--state-dir", t.TempDir(), "--interval", "200ms")

	says("osts list --sort used", "REMARKS scratch-OST0008 oss1 active idle", "would be marked: it is 97% full, where its peers are 50%",
		"lfs find . --type f --ost 8", "until 'ostler osts enable scratch'")
	flag(8, "degraded", "0")
	says("osts enable home", `no file system "home"`)
	says("osts enable scratch", "Marks are enabled")
	flag(8, "degraded", "1")
	says("status", "OST 8 of scratch: ostler has marked it", "OST 8 of scratch: it is 97% full", "scratch-OST0008 is marked degraded: it is 97% full")
	if got := controller.metric("ostler_ost_marked", `ost="8"`); got != 1 {
		t.Errorf("ostler_ost_marked is %g, want 1", got)
	}

	ostler(t, controller.with("osts", "drain", "OST0004", "--reason", "a new enclosure")...)
	flag(4, "no_create", "1")
	var all []string
	for index := range 16 {
		all = append(all, fmt.Sprintf("scratch-OST%04x", index))
	}
	says("osts drain "+strings.Join(all, ","), "with no OST that takes new files")
	says("osts drain scratch-OST0999", "the site has no OST")
	says("osts avoid scratch-OST0001 --wait 1ms", "oss2 has no agent connected", "Lustre has not been told")
	ostler(t, controller.with("osts", "unavoid", "scratch-OST0001")...)

	if status := ostler(t, controller.with("status")...); !strings.Contains(status, "OST 4 of scratch: it gets no new files: drained\n") {
		t.Errorf("the finding, which anybody may see on the page, should name no person and no reason:\n%s", status)
	}

	controller.restart(t)
	put(4, "no_create", "0") // A mount clears it.
	flag(4, "no_create", "1")
	says("osts list --problems", "a new enclosure", "marked: it is 97% full")

	// A freeze keeps the marks as they are, and the thaw lets the one that is no longer needed go.
	ostler(t, controller.with("routes", "freeze")...)
	says("osts undrain scratch-OST0004", "frozen")
	put(8, "kbytesavail", "500000000")
	says("osts list", "scratch-OST0008 oss1 degraded idle 0 B/s 800 MB/s 50%")
	flag(8, "degraded", "1")
	ostler(t, controller.with("routes", "thaw")...)
	flag(8, "degraded", "0")
	says("status", "the mark on scratch-OST0008 is lifted: it has recovered")
	ostler(t, controller.with("osts", "undrain", "scratch-OST0004")...)
	flag(4, "no_create", "0")
}
