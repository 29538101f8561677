package integration

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"ostler.example/ostler/internal/pki"
	"ostler.example/ostler/internal/testenv"
)

// BenchmarkAgentFootprint measures the agent of a compute node with Gemini counters and 108 routes,
// as on Titan, at the default rates and over TLS. An iteration is one interval, so -benchtime 24x is two minutes.
func BenchmarkAgentFootprint(b *testing.B) {
	dir := b.TempDir()
	orders := []pki.Order{{Stem: "controller", Kind: pki.Controller, Name: "controller", Hosts: []string{"127.0.0.1"}}, {Stem: "compute", Kind: pki.Compute, Name: "compute"}}
	if _, err := pki.IssueAll(dir, orders, time.Hour, false); err != nil {
		b.Fatal(err)
	}
	secured := func(stem string, args ...string) []string {
		return append(args, "--tls-ca", dir+"/ca.crt", "--tls-cert", dir+"/"+stem+".crt", "--tls-key", dir+"/"+stem+".key")
	}
	controller := startController(b, secured("controller", "--site", example(b, "small/site.yaml"))...)
	root := computeNodeFiles(b)
	b.Setenv("PATH", root+"/bin:"+os.Getenv("PATH"))
	agent := start(b, binary(b, "ostler-agent"), secured("compute", "--controller", controller.Address, "--name", "nid000", "--root", root, "--state-dir", b.TempDir())...)
	testenv.Eventually(b, "the agent has registered", func() bool { return strings.Contains(agent.Log(), "msg=registered") })
	time.Sleep(10 * time.Second)

	process, err := procfs.NewProc(agent.PID())
	if err != nil {
		b.Fatal(err)
	}
	before := threadTotals(b, agent.PID())
	for b.Loop() {
		time.Sleep(5 * time.Second)
	}
	after := threadTotals(b, agent.PID())
	status, err := process.NewStatus()
	if err != nil {
		b.Fatal(err)
	}
	b.ReportMetric(float64(status.VmHWM)/1e6, "peak-MB")
	b.ReportMetric(float64(status.RssAnon)/1e6, "private-MB")
	b.ReportMetric(100*float64(after.RunningNanoseconds-before.RunningNanoseconds)/float64(b.Elapsed()), "%core")
	b.ReportMetric(float64(after.RunTimeslices-before.RunTimeslices)/float64(b.N), "thread-wakeups/op")
}

func threadTotals(b *testing.B, pid int) (total procfs.ProcSchedstat) {
	threads, err := procfs.AllThreads(pid)
	if err != nil {
		b.Fatal(err)
	}
	for _, thread := range threads {
		stat, err := thread.Schedstat()
		if err != nil {
			b.Fatal(err)
		}
		total.RunningNanoseconds += stat.RunningNanoseconds
		total.RunTimeslices += stat.RunTimeslices
	}
	return total
}

func computeNodeFiles(b *testing.B) (root string) {
	root = b.TempDir()
	links, routes, shown := "timestamp 1 ms\n", "Routing disabled\nnet hops priority state router\n", "route:\n"
	for _, metric := range []string{"traffic", "packets", "inq_stall", "credit_stall", "sendlinkstatus", "recvlinkstatus"} {
		for _, direction := range []string{"X+", "X-", "Y+", "Y-", "Z+", "Z-"} {
			links += fmt.Sprintf("%s:%s 11120553955311 bytes\n", metric, direction)
		}
	}
	for i := range 108 {
		routes += fmt.Sprintf("o2ib%d 1 %d up %d@gni\n", 1+i/3, i%3, 1000+i)
		shown += fmt.Sprintf("- net: o2ib%d\n  gateway: %d@gni\n  hop: 1\n  priority: %d\n  state: up\n", 1+i/3, 1000+i, i%3)
	}
	for path, text := range map[string]string{
		"sys/devices/virtual/gni/gpcdr0/metricsets/links/metrics": links,
		"sys/kernel/debug/lnet/routes":                            routes,
		"sys/kernel/debug/lnet/nis":                               "nid status alive refs peer rtr max tx min\n0@gni up -1 1 8 0 256 256 250\n",
		"sys/fs/lustre/version":                                   "2.15.8\n",
		"proc/mounts":                                             strings.Repeat("tmpfs /run tmpfs rw,nosuid,nodev 0 0\n", 40),
		"bin/lnetctl":                                             "#!/bin/sh\n[ \"$1\" = route ] || exit 0\ncat <<END\n" + shown + "END\n",
	} {
		path = filepath.Join(root, path)
		if err := errors.Join(replaceCounters(path, text), os.Chmod(path, 0o755)); err != nil {
			b.Fatal(err)
		}
	}
	return root
}
