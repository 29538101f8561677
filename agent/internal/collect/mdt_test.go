package collect

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"ostler.example/ostler/internal/lustre"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// timedCounters gives counters as Lustre prints them from 2.14 on, each with so many samples of 100 microseconds.
func timedCounters(samples int, names string) (text string) {
	for name := range strings.FieldsSeq(names) {
		text += fmt.Sprintf("\n  %-16s { samples: %11d, unit: usecs, min: %8d, max: %8d, sum: %16d, sumsq: %18d }", name+":", samples, 100, 100, 100*samples, 10000*samples)
	}
	return text
}

func TestMetadataOperations(t *testing.T) {
	onNode(t, "server", func(n *fakeNode) {
		const folder = "proc/fs/lustre/mdt/work-MDT0001/"
		n.sample()
		n.expectState("mdt", "absent", "serves no MDT")
		n.write(folder, "md_stats", "snapshot_time 1", "job_stats", "")
		n.expect(``)
		// A create is counted as open and as mknod, and a rename once more by its kind. Old releases give no times.
		n.write(folder, "md_stats", "snapshot_time 2\nopen 100 samples [usecs] 1 1 100\nmknod 50 samples [usecs] 1 1 50\ngetattr 400 samples [reqs]",
			"job_stats", "job_stats:\n- job_id: 7:1500:n1"+timedCounters(50, "open mknod rename samedir_rename")+
				"\n- job_id: 7:1500:n2"+timedCounters(50, "close")+"\n- job_id: ls.0\n  getattr: { samples: 10, unit: reqs }")
		n.expect(`mdts {filesystem: "work" index: 1 operations_per_second: 100
			jobs {job_id: "7" uid: 1500 operations_per_second: 30 operations: 150 seconds: 0.015}
			jobs {job_id: "ls.0" uid: 0 operations_per_second: 2 operations: 10}}`)
		// Counters that were cleared give no rate.
		n.write(folder, "md_stats", "snapshot_time 3", "job_stats", "job_stats:\n- job_id: 7:1500:n1"+timedCounters(1, "open"))
		n.expect(``)
		n.remove("job_stats")
		n.expect(`mdts {filesystem: "work" index: 1 operations_per_second: 0}`)
		n.expectState("mdt", "ok", "job_stats is missing")
	})
}

// BenchmarkJobStats reads 100 MB of an OST's job_stats in the form of Lustre 2.17, in which every entry has changed.
func BenchmarkJobStats(b *testing.B) {
	root := b.TempDir()
	if err := os.MkdirAll(filepath.Join(root, lustreFolders[0]), 0o755); err != nil {
		b.Fatal(err)
	}
	rest := timedCounters(3, "read write getattr setattr punch sync destroy create statfs get_info set_info quotactl prealloc")
	var size int64
	for round := range 2 {
		file, err := os.Create(filepath.Join(root, lustreFolders[0], fmt.Sprint(round)))
		if err != nil {
			b.Fatal(err)
		}
		fmt.Fprint(file, "job_stats:")
		size = 0
		for entry := 0; size < 100e6; entry++ {
			written, _ := fmt.Fprintf(file, "\n- job_id:          \"%d:%d:nid%06d\"\n  snapshot_time:   1798587046.012946923 secs.nsecs"+
				"\n  write_bytes:     { samples: %11d, unit: bytes, min:  1048576, max:  1048576, sum: %16d, sumsq: 1099511627776, hist: { 1M: 1 } }%s",
				1_000_000+entry%5000, 1000+entry%500, entry, round+1, (round+1)<<20, rest)
			size += int64(max(written, 1))
		}
		if err := file.Close(); err != nil {
			b.Fatal(err)
		}
	}
	b.SetBytes(2 * size)
	for b.Loop() {
		var counters jobCounters
		view := &pb.OstReport{}
		for round := range 2 {
			if err := counters.read(os.DirFS(root), fmt.Sprint(round), lustre.NewJobIDFormat("%j:%u:%H"), view); err != nil {
				b.Fatal(err)
			}
		}
		if len(view.Jobs) != maxJobs {
			b.Fatalf("got %d jobs, want %d", len(view.Jobs), maxJobs)
		}
	}
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	b.ReportMetric(float64(stats.Sys)/(1<<20), "peak-MiB")
}
