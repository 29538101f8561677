package collect

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"ostler.example/ostler/internal/lustre"
	"ostler.example/ostler/internal/testenv"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func sampleText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(testenv.Shared(t, "samples", path))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// fromLDMS puts the real values of an ldms_ls listing in the form of the kernel's file.
func fromLDMS(listing string) (text string) {
	for line := range strings.Lines(listing) {
		if fields := strings.Fields(line); len(fields) == 4 && fields[0] == "U64" {
			text += fmt.Sprintln(fields[2], fields[1], fields[3])
		}
	}
	return text
}

func TestCraySamples(t *testing.T) {
	got, err := parseGemini(fromLDMS(sampleText(t, "link-counters/gemini-ldms_ls.txt")))
	want := []linkReading{{"y+", 5443101840963}, {"y-", 65444712}, {"z+", 11120553955311}, {"z-", 11863298704980}}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("Gemini: got %v, %v; want %v", got, err, want)
	}
	if _, err := parseGemini(fromLDMS(sampleText(t, "link-counters/aries-ldms_ls.txt"))); err == nil || !strings.Contains(err.Error(), "by tile") {
		t.Errorf("Aries: got %v, want a refusal that says why", err)
	}
}

func TestInfiniBandSample(t *testing.T) {
	text := sampleText(t, "link-counters/infiniband-sysfs.txt")
	onNode(t, "compute", func(n *fakeNode) {
		for line := range strings.Lines(text) {
			if path, value, ok := strings.Cut(line, ":"); ok && path[0] == '/' {
				n.write(path[1:], "", value)
			}
		}
		n.expect(``)
		n.write("sys/class/infiniband/mlx4_0/ports/2/counters/", "port_rcv_data", fmt.Sprint(2460436784+500))
		n.expect(`port {received_bytes_per_second: 400}`)
	})
}

func TestRouterSamples(t *testing.T) {
	for _, version := range []string{"2.15.8", "2.17.0"} {
		files := []string{"routes", sampleText(t, "lustre/public/llnl-1.8.3/lnet-routes")}
		for _, table := range []string{"nis", "stats", "buffers"} {
			files = append(files, table, sampleText(t, "lustre/"+version+"/debugfs-"+table+".router.txt"))
		}
		onNode(t, "router", func(n *fakeNode) {
			n.write(lnetFolder, files...)
			n.sample()
			n.expect(`router {interfaces {nid: "10.1.0.1@tcp1" up: true credits: 256} interfaces {nid: "10.0.0.1@tcp" up: true credits: 256}
				forwarding: true buffer_credits: 256 forwarded_bytes_per_second: 0 forwarded_messages_per_second: 0 dropped_messages_per_second: 0}`)
		})
	}
}

func TestServerSamples(t *testing.T) {
	var params []lustre.Param
	for _, name := range []string{"obdfilter-state", "obdfilter-stats", "obdfilter-job-stats", "osp-state"} {
		params = append(params, lustre.ParseParams([]byte(sampleText(t, "lustre/2.17.0/"+name+".txt")))...)
	}
	onNode(t, "server", func(n *fakeNode) {
		for _, param := range params {
			module, device, name := param.Split()
			folder := map[string]string{"stats": "sys/kernel/debug/lustre/", "job_stats": "proc/fs/lustre/"}[name]
			if folder == "" {
				folder = "sys/fs/lustre/"
			}
			n.write(folder+module+"/"+device+"/", name, param.Value)
		}
		n.sample()
		var want string
		for index := range 6 {
			want += fmt.Sprintf(`osts {filesystem: "testfs" index: %d witness: OST_WITNESS_SERVER state: OST_STATE_ACTIVE
				read_bytes_per_second: 0 written_bytes_per_second: 0 sync_journal: false available_bytes: %d}`, index, 837512<<10)
		}
		for index := range 6 {
			want += fmt.Sprintf(`osts {filesystem: "testfs" index: %d witness: OST_WITNESS_METADATA state: OST_STATE_ACTIVE}`, index)
		}
		n.expect(want)
	})
}

// TestLoadSamples replays real OSTs' counters, gaps and a reset included.
func TestLoadSamples(t *testing.T) {
	for name, wantResets := range map[string]int{"snx11168-counter-reset.csv": 1, "snx11025-5min.csv": 0} {
		rows := strings.Split(strings.TrimSpace(sampleText(t, "ost-load/"+name)), "\n")[1:]
		series := map[string][][]string{}
		for _, row := range rows {
			cells := strings.Split(row, ",")
			series[cells[1]] = append(series[cells[1]], cells)
		}
		resets := 0
		for ost, readings := range series {
			onNode(t, "server", func(n *fakeNode) {
				for i, cells := range readings {
					at, _ := time.Parse(time.DateTime, cells[0])
					read, _ := strconv.Atoi(cells[3])
					written, _ := strconv.Atoi(cells[4])
					time.Sleep(time.Until(at))
					n.write("proc/fs/lustre/obdfilter/"+ost+"/", "stats", statsText(read, written, 0))
					report := &pb.Report{}
					n.Sample(n.Context(), report)
					if view := report.Osts[0]; view.ReadBytesPerSecond == nil && i > 0 {
						resets++
					} else if rate := view.GetReadBytesPerSecond() + view.GetWrittenBytesPerSecond(); rate > 10e9 {
						t.Errorf("%s at %s: %g bytes a second", ost, cells[0], rate)
					}
				}
			})
		}
		if resets != wantResets {
			t.Errorf("%s: %d rates are unknown, want %d", name, resets, wantResets)
		}
	}
}
