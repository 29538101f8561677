package lustre

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ostler.example/ostler/internal/testenv"
)

// samples returns the captures that match patterns, by their paths below the samples' folder.
func samples(t *testing.T, patterns ...string) map[string][]byte {
	t.Helper()
	folder := testenv.Shared(t, "samples")
	found := map[string][]byte{}
	for _, pattern := range patterns {
		paths := must(filepath.Glob(filepath.Join(folder, pattern)))
		if len(paths) == 0 {
			t.Fatalf("no sample matches %s", pattern)
		}
		for _, path := range paths {
			text := must(os.ReadFile(path))
			if strings.HasSuffix(path, ".gz") {
				text = must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(text)))))
			}
			found[must(filepath.Rel(folder, path))] = text
		}
	}
	return found
}

func sample(t *testing.T, path string) []byte {
	t.Helper()
	return samples(t, path)[path]
}

func TestDFSamples(t *testing.T) {
	for name, text := range samples(t, "lustre/*/lfs-df*", "lustre/public/*/lfs-df*") {
		var unusable []string
		rows := must(ParseDF(text))
		for _, row := range rows {
			if row.Condition() != Active {
				unusable = append(unusable, row.String()+" "+string(row.Condition()))
			} else if row.Available <= 0 || row.Available > row.Capacity {
				t.Errorf("%s: %+v", name, row)
			}
		}
		equal(t, name+": rows", len(rows), bytes.Count(text, []byte("_UUID"))+bytes.Count(text, []byte("inactive")))
		equal(t, name, unusable, map[string][]string{
			"lustre/2.17.0/lfs-df-v.degraded.txt": {"testfs-OST0001 degraded"},
			"lustre/2.17.0/lfs-df-v.inactive.txt": {"testfs-OST0004 inactive"},
		}[name])
	}
	equal(t, "an Edison OST", must(ParseDF(sample(t, "lustre/public/edison/lfs-df.txt.gz")))[1],
		Usage{Target{"snx11035", KindOST, 0}, "/scratch2", 90767651352 << 10, 65387344040 << 10, 24423870832 << 10, "", ""})
}

func TestImportSamples(t *testing.T) {
	for name, text := range samples(t, "lustre/*/osc-import*", "lustre/public/*/osc-import", "theta/osc-current-connection.txt") {
		imports := must(ParseImports(text))
		equal(t, name+": imports", len(imports), bytes.Count(text, []byte("current_connection")))
		for _, i := range imports {
			if i.Broken() != strings.Contains(name, "ost-down") || !strings.Contains(i.Connection, "@") || strings.Contains(i.Connection, `"`) {
				t.Errorf("%s: %+v", name, i)
			}
		}
	}
}

func TestDeviceSamples(t *testing.T) {
	for name, text := range samples(t, "lustre/*/lctl-dl*", "lustre/public/*/lctl-dl*") {
		osts := 0
		for _, device := range must(ParseDevices(text)) {
			if target, _ := ParseTarget(device.Name); target.Kind == KindOST && strings.Contains(device.NID, "@") {
				osts++
			}
		}
		equal(t, name+": OSTs with a server", osts, bytes.Count(text, []byte(" osc ")))
	}
}

func TestStatsSamples(t *testing.T) {
	got := map[string]Stats{}
	for name, text := range samples(t, "lustre/public/*/obdfilter-stats") {
		got[name] = must(ParseStats(text))
	}
	for name, text := range samples(t, "lustre/*/obdfilter-stats.txt", "lustre/public/*/lctl-get_param.txt") {
		for _, param := range ParseParams(text) {
			if module, device, rest := param.Split(); module == "obdfilter" && rest == "stats" {
				got[name+" "+device] = must(ParseStats([]byte(param.Value)))
			}
		}
	}
	equal(t, "files", len(got), 5+6+2)
	equal(t, "1.8", got["lustre/public/llnl-1.8.3/obdfilter-stats"].Traffic(), Traffic{471987441490, 744266735272})
	equal(t, "an idle OST", got["lustre/public/llnl-2.15.4_1/obdfilter-stats"], Stats{})
	equal(t, "2.17", got["lustre/2.17.0/obdfilter-stats.txt testfs-OST0000"].Traffic(), Traffic{251658240, 244318210})
}

func TestJobStatsSamples(t *testing.T) {
	for name, want := range map[string]map[string]Traffic{
		"lustre/2.17.0/obdfilter-job-stats.txt":        {"4242": {16 << 20, 16 << 20}},
		"lustre/public/hpe-2.10.1/obdfilter-job_stats": {"24": {0, 215147593728}},
		"lustre/public/datadog/obdfilter-job_stats":    {"vim.0": {0, 69957}},
	} {
		jobs := must(ParseJobStats(bytes.NewReader(sample(t, name))))
		for id := range want {
			equal(t, name, jobs[id].Traffic, want[id])
		}
	}
}

func TestLNetSamples(t *testing.T) {
	for name, text := range samples(t, "lustre/*/debugfs-stats.*", "lustre/public/*/lnet-stats") {
		isRouter := strings.Contains(name, "router") || strings.Contains(name, "1.8.3")
		equal(t, name+": forwarded", must(ParseLNetStats(text)).RoutedBytes > 0, isRouter)
	}
	for name, text := range samples(t, "lustre/*/debugfs-routes.*", "lustre/public/*/lnet-routes") {
		equal(t, name+": forwards", must(ParseForwarding(text)), strings.Contains(name, "1.8.3"))
	}
	for name, text := range samples(t, "lustre/*/debugfs-nis.*", "lustre/public/*/lnet-nis") {
		interfaces := must(ParseInterfaces(text))
		equal(t, name+": interfaces", len(interfaces), 1+strings.Count(name, "router"))
		equal(t, name, interfaces[0], Interface{interfaces[0].NID, true, 256})
	}
	for name, text := range samples(t, "lustre/*/debugfs-buffers.*") {
		if credits, found, err := ParseBuffers(text); credits != 256 || !found || err != nil {
			t.Errorf("%s: got %d, %v, %v; want 256", name, credits, found, err)
		}
	}
}

func TestClientSamples(t *testing.T) {
	equal(t, "mounts", ParseMounts(sample(t, "lustre/2.17.0/proc-mounts.txt")), []Mount{{"testfs", "/mnt/testfs", "10.0.0.10@tcp"}})
	equal(t, "pool", ParsePool(sample(t, "lustre/2.17.0/lfs-pool-list.txt")), []int{1, 3, 5})
}
