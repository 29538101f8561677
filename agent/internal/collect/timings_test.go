package collect

import (
	"fmt"
	"math"
	"strings"
	"testing"

	pb "ostler.example/ostler/proto/ostler/v1"
)

// table writes one histogram of brw_stats, from rows of a label, reads and writes.
func table(title string, rows ...any) string {
	text := fmt.Sprintf("\n%26s read      |     write\n%-22s ios   %% cum %% |  ios         %% cum %%\n", "", title)
	for i := 0; i < len(rows); i += 3 {
		text += fmt.Sprintf("%v:\t\t%10d   0   0   | %4d   0   0\n", rows[i], rows[i+1], rows[i+2])
	}
	return text
}

func brwStats(depths, times []any) string {
	return "snapshot_time:            1.5 secs.nsecs\n" + table("pages per bulk r/w", 256, 7, 7) +
		table("disk I/Os in flight", depths...) + table("I/O time (1/1000s)", times...) + table("disk I/O size", "1M", 9, 9)
}

func requestsText(reads, writes int) string {
	return fmt.Sprintf("snapshot_time 1.5\nread_bytes %d samples [bytes] 1 1 %d\nwrite_bytes %d samples [bytes] 1 1 %d", reads, reads<<20, writes, writes<<22)
}

// timings gives a sample's timings as work, requests, MiB, seconds and depth.
func (n *fakeNode) timings() string {
	var all []string
	for _, ost := range n.sample().GetOsts() {
		for _, t := range ost.GetTimings() {
			all = append(all, fmt.Sprintf("%s %g %g %.3g %.3g", strings.TrimPrefix(t.GetWork().String(), "OST_WORK_"),
				t.GetRequests(), math.Round(t.GetBytes()/(1<<20)), t.GetSeconds(), t.GetDepth()))
		}
	}
	return strings.Join(all, "; ")
}

func TestTheDisksOwnTimes(t *testing.T) {
	for name, tt := range map[string]struct {
		depths, times []any
		reads, writes int
		want          string
	}{
		"writes":                   {[]any{1, 0, 5, 3, 0, 5}, []any{32, 0, 10}, 0, 10, "WRITES 10 40 0.24 2"},
		"over a second":            {[]any{1, 0, 2}, []any{"2K", 0, 2}, 0, 2, "WRITES 2 8 3.07 1"},
		"reads that wait for more": {[]any{4, 100, 100}, []any{64, 0, 100, 256, 100, 0}, 100, 100, "READS 100 100 19.2 4.96"},
		"beyond the table":         {[]any{31, 0, 1000}, []any{"1K", 0, 1000}, 0, 1000, "WRITES 1000 4000 768 154"},
		"a burst beyond the table": {[]any{1, 0, 1, 31, 0, 199}, []any{512, 0, 200}, 0, 200, ""},
		"idle":                     {nil, nil, 0, 0, ""},
	} {
		// Lustre 2.15 moved the file.
		for _, folder := range []string{ostProc, "sys/kernel/debug/lustre/osd-ldiskfs/work-OST000a/"} {
			t.Run(name, func(t *testing.T) {
				onNode(t, "server", func(n *fakeNode) {
					n.write(ostProc, "stats", requestsText(0, 0))
					n.write(folder, "brw_stats", brwStats(nil, nil))
					n.sample()
					n.write(ostProc, "stats", requestsText(tt.reads, tt.writes))
					n.write(folder, "brw_stats", brwStats(tt.depths, tt.times))
					if got := n.timings(); got != tt.want {
						t.Errorf("timings = %q, want %q", got, tt.want)
					}
					n.write(ostProc, "stats", requestsText(tt.reads+1, tt.writes+1))
					n.write(folder, "brw_stats", brwStats([]any{1, 0, 1}, []any{8, 0, 1}))
					if got := n.timings(); got != "" && tt.writes > 0 {
						t.Errorf("after the file was cleared, timings = %q, want none", got)
					}
				})
			})
		}
	}
}

func TestZFSIsTimedByItsTransactionGroups(t *testing.T) {
	onNode(t, "server", func(n *fakeNode) {
		const heading = "18 0 0x01 100 11200 1 2\ntxg birth state ndirty nread nwritten reads writes otime qtime wtime stime\n"
		row := func(txg int, state string, mebibytes, milliseconds int) string {
			return fmt.Sprintf("%d 1 %s %d 0 0 0 0 5000000000 1 1 %d\n", txg, state, mebibytes<<20, milliseconds*1e6)
		}
		n.write(ostProc, "stats", requestsText(0, 0))
		n.write("sys/fs/lustre/osd-zfs/work-OST000a/", "mntdev", "tank/ost10", "nonrotational", "1", "brw_stats", brwStats(nil, nil))
		n.write("proc/spl/kstat/zfs/tank/", "txgs", heading+row(7, "C", 900, 9000)+row(8, "S", 0, 0))
		if first := n.sample().GetOsts()[0]; len(first.GetTimings()) > 0 || !first.GetFlash() {
			t.Errorf("the first sample is %v, want flash and no timing", first)
		}
		n.write(ostProc, "stats", requestsText(0, 75))
		n.write("sys/fs/lustre/osd-zfs/work-OST000a/", "brw_stats", brwStats([]any{2, 0, 75}, nil))
		n.write("proc/spl/kstat/zfs/tank/", "txgs", heading+row(7, "C", 900, 9000)+row(8, "C", 100, 400)+row(9, "C", 0, 2)+row(10, "C", 200, 600)+row(11, "O", 0, 0))
		if got, want := n.timings(), "COMMITS 2 300 1 1"; got != want {
			t.Errorf("timings = %q, want %q", got, want)
		}
		if got := n.timings(); got != "" {
			t.Errorf("with no new group, timings = %q", got)
		}
	})
}

func TestAClientTimesItsRequestsOnlyWhenAsked(t *testing.T) {
	onNode(t, "compute", func(n *fakeNode) {
		write := func(index, sent, done int) {
			n.write(fmt.Sprintf("sys/kernel/debug/lustre/osc/work-OST%04x-osc-ff00/", index), "stats", fmt.Sprintf("snapshot_time 1.5\n"+
				"req_active %d samples [reqs] 1 3 %d 9\nwrite_bytes %d samples [bytes] 1 1 %d 9\nost_write %[3]d samples [usecs] 1 1 %[5]d 9", sent, 3*sent, done, done<<22, done*7e6))
		}
		for index := range 1000 {
			write(index, 0, 0)
		}
		opened := 0
		n.before = func(path string) error {
			if strings.HasPrefix(path, "sys/kernel/debug/lustre/osc/") {
				opened++
			}
			return nil
		}
		if n.sample(); opened > 0 {
			t.Errorf("unasked, it opened %d files", opened)
		}
		n.SetTiming(true)
		for range 16 {
			n.sample()
		}
		write(900, 5, 1)
		for round := 0; n.timings() == ""; round++ {
			if round > 16 {
				t.Fatal("it never found the OST that is in use")
			}
		}
		// The requests that end now were sent, and their depth counted, before.
		write(900, 5, 5)
		opened = 0
		if got, want := n.timings(), "WRITES 4 16 28 3"; got != want || opened > maxInUse+maxOthers {
			t.Errorf("timings = %q from %d files, want %q from a few", got, opened, want)
		}
		// Most of what was in flight with this one was not a write.
		write(900, 20, 6)
		if got, want := n.timings(), "WRITES 1 4 7 1.4"; got != want {
			t.Errorf("timings = %q, want %q", got, want)
		}
	})
}

func TestOurOwnFlagIsToldFromOthers(t *testing.T) {
	onNode(t, "server", func(n *fakeNode) {
		n.write(ostSys, "degraded", "1", "no_precreate", "1")
		asked := 0
		n.SetOwner(func(ost, parameter string) pb.OstFlag {
			// The mark is lifted just after the flag was read.
			if asked++; asked == 1 && ost == "work-OST000a" && parameter == "degraded" {
				return pb.OstFlag_OST_FLAG_MARKED
			}
			return pb.OstFlag_OST_FLAG_FOREIGN
		})
		if got := n.sample().GetOsts()[0]; got.GetDegraded() != pb.OstFlag_OST_FLAG_MARKED || got.GetNoCreate() != pb.OstFlag_OST_FLAG_FOREIGN {
			t.Errorf("the OST is %v, want it marked by ostler and closed by somebody else", got)
		}
	})
}
