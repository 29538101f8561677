package library

import (
	"fmt"
	"testing"
)

func TestLargeFilesAreSeenWhateverTheirLayout(t *testing.T) {
	const write = " dd if=/dev/zero bs=1M count=1 status=none conv=notrunc"
	for name, tt := range map[string]struct{ script, want string }{
		"one for each rank": {"for r in 0 1; do PMI_RANK=$r" + write + " of=f$r seek=7; done", "2 files by 2: 8M by 1, 8M by 1,"},
		// MPI-IO makes the file empty, and then has all ranks open it.
		"shared":            {": >all; for r in 0 1 2; do PMI_RANK=$r" + write + ",nocreat of=all seek=$((8 * r + 7)); done", "1 files by 3: 24M by 3,"},
		"left open at exit": {"bash -c 'exec 3>f; LD_PRELOAD= truncate -s 5M f 3>&-; exit'", "1 files by 1: 5M by 1,"},
		"a log as stdout":   {"echo >small; LD_PRELOAD= truncate -s 8M log; /bin/echo step >>log", "0 files by 0:"},
		"small, then read":  {"echo >small; LD_PRELOAD= truncate -s 8M input; cat input >/dev/null", "0 files by 0:"},
	} {
		for _, heldOut := range []bool{false, true} {
			r := newRig(t)
			r.Advice.Abstain, r.Advice.HeldOut = heldOut, heldOut
			r.publish()
			r.run(tt.script)
			report, err := r.folder.Tally(t.Context())
			must(t, err)
			got := fmt.Sprintf("%d files by %d:", report.Written.Files, report.Written.Writers)
			for _, file := range report.Written.Largest {
				got += fmt.Sprintf(" %dM by %d,", file.Bytes>>20, file.Ranks)
			}
			if got != tt.want || heldOut != (report.Files == 0) {
				t.Errorf("%s, held out %t: saw %q and set %d layouts, want %q", name, heldOut, got, report.Files, tt.want)
			}
		}
	}
}
