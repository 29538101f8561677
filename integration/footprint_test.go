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
	b.Run("ordinary", func(b *testing.B) { measureFootprint(b, computeNodeFiles()) })
	b.Run("surveyor", func(b *testing.B) {
		files := computeNodeFiles()
		mountScratch(files, 1008)
		measureFootprint(b, files)
	})
}

func measureFootprint(b *testing.B, files map[string]string) {
	dir := b.TempDir()
	orders := []pki.Order{{Stem: "controller", Kind: pki.Controller, Name: "controller", Hosts: []string{"127.0.0.1"}}, {Stem: "compute", Kind: pki.Compute, Name: "compute"}}
	if _, err := pki.IssueAll(dir, orders, time.Hour, false); err != nil {
		b.Fatal(err)
	}
	secured := func(stem string, args ...string) []string {
		return append(args, "--tls-ca", dir+"/ca.crt", "--tls-cert", dir+"/"+stem+".crt", "--tls-key", dir+"/"+stem+".key")
	}
	controller := startController(b, secured("controller", "--site", example(b, "small/site.yaml"))...)
	root := b.TempDir()
	for path, text := range files {
		path = filepath.Join(root, path)
		if err := errors.Join(replaceCounters(path, text), os.Chmod(path, 0o755)); err != nil {
			b.Fatal(err)
		}
	}
	b.Setenv("PATH", root+"/bin:"+os.Getenv("PATH"))
	agent := start(b, binary(b, "ostler-agent"), secured("compute", "--controller", controller.Address, "--name", "nid000", "--root", root, "--state-dir", b.TempDir())...)
	testenv.Eventually(b, "the agent has registered", func() bool { return strings.Contains(agent.Log(), "msg=registered") })
	time.Sleep(10 * time.Second)
	if _, err := os.Stat(root + "/bin/lfs.ran"); err != nil && files["bin/lfs"] != "" {
		b.Fatalf("the agent has made no survey: %s", agent.Log())
	}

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

func computeNodeFiles() map[string]string {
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
	return map[string]string{
		"sys/devices/virtual/gni/gpcdr0/metricsets/links/metrics": links,
		"sys/kernel/debug/lnet/routes":                            routes,
		"sys/kernel/debug/lnet/nis":                               "nid status alive refs peer rtr max tx min\n0@gni up -1 1 8 0 256 256 250\n",
		"sys/fs/lustre/version":                                   "2.15.8\n",
		"proc/mounts":                                             strings.Repeat("tmpfs /run tmpfs rw,nosuid,nodev 0 0\n", 40),
		"bin/lnetctl":                                             "#!/bin/sh\n[ \"$1\" = route ] || exit 0\ncat <<END\n" + shown + "END\n",
	}
}

// mountScratch makes the node the only one that can survey a file system.
func mountScratch(files map[string]string, osts int) {
	var df strings.Builder
	for i := range osts {
		name := fmt.Sprintf("scratch-OST%04x", i)
		fmt.Fprintf(&df, "%s_UUID 15000000000 6000000000 9000000000 40%% /scratch[OST:%d]\n", name, i)
		files["proc/fs/lustre/osc/"+name+"-osc-ffff8800/import"] = fmt.Sprintf(
			"import:\n    name: %s-osc-ffff8800\n    state: FULL\n    connection:\n       current_connection: \"10.0.0.%d@o2ib1\"\n    rpcs:\n%s",
			name, i%144, strings.Repeat("       another_counter: 1234567\n", 40))
	}
	files["proc/mounts"] += "10.0.0.1@o2ib1:/scratch /scratch lustre rw,flock 0 0\n"
	files["bin/lfs"] = "#!/bin/sh\n: >\"$0.ran\"\ncat <<END\nUUID 1K-blocks Used Available Use% Mounted on\n" + df.String() + "END\n"
}
