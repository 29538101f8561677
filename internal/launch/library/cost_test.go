package library

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"
)

// BenchmarkOpen sets the CPU time of an open and a close beside that of the C library's own, in one process.
// It runs on a local file system, where the calls are cheapest and the library's share is therefore largest.
func BenchmarkOpen(b *testing.B) {
	for _, kind := range []string{"read", "overwrite", "tiny"} {
		b.Run(kind, func(b *testing.B) {
			r := newRig(b)
			ratio, err := strconv.ParseFloat(strings.TrimSpace(r.run(fmt.Sprint("$writer cost ", kind, " ", max(b.N, 200)))), 64)
			must(b, err)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(100*(ratio-1), "%-slower")
		})
	}
}

// BenchmarkStart reports the CPU time that loading the library adds to a process.
func BenchmarkStart(b *testing.B) {
	r := newRig(b)
	var used [2]time.Duration
	for b.Loop() {
		for side, environment := range [][]string{{"PATH=" + os.Getenv("PATH")}, r.command("").Env} {
			command := exec.Command(r.writer)
			command.Env = environment
			must(b, command.Run())
			used[side] += command.ProcessState.UserTime() + command.ProcessState.SystemTime()
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(used[0].Microseconds())/float64(b.N), "µs-alone")
	b.ReportMetric(float64((used[1]-used[0]).Microseconds())/float64(b.N), "µs-more")
}
