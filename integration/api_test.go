package integration

import (
	"encoding/json"
	"os/exec"
	"reflect"
	"strings"
	"testing"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/testenv"
)

func adviceOf(t *testing.T, args ...string) *job.Advice {
	t.Helper()
	var advice job.Advice
	if err := json.Unmarshal([]byte(ostler(t, append(args, "-o", "json")...)), &advice); err != nil {
		t.Fatal(err)
	}
	return &advice
}

func TestHugeAdviceIsTheSameOfflineLiveAndAfterAKill(t *testing.T) {
	site := example(t, "small/site.yaml")
	c := startController(t, "--site", site)
	asked := []string{"advise", "--filesystem", "scratch", "--nodes", "nid[000-009,064-073]", "--ranks-per-node", "15000", "--bytes-per-rank", "1MiB"}
	offline := adviceOf(t, append(asked, "--site", site)...)
	if len(offline.Files) != 300_000 {
		t.Fatalf("%d files, want 300,000", len(offline.Files))
	}
	offline.JobID, offline.Version = "42", 1
	for _, when := range []string{"live", "asked again", "after kill -9"} {
		if when == "after kill -9" {
			c.restart(t)
		}
		if live := adviceOf(t, c.with(append(asked, "--job-id", "42")...)...); !reflect.DeepEqual(live, offline) {
			t.Errorf("%s: version %d with %d files at %g differs from the offline advice", when, live.Version, len(live.Files), live.Predicted)
		}
		if got := c.metric("ostler_jobs"); got != 1 {
			t.Errorf("%s: %g jobs are booked", when, got)
		}
	}
}

func TestGrpcurlWorksThroughReflection(t *testing.T) {
	grpcurl := testenv.Tool(t, "grpcurl")
	c := startController(t, "--site", example(t, "small/site.yaml"))
	for method, tt := range map[string]struct{ request, want string }{
		"grpc.health.v1.Health/Check": {`{}`, "SERVING"},
		"ostler.v1.JobService/Advise": {`{"spec": {"filesystem": "scratch", "nodes": "nid000", "bytes_per_rank": 1073741824}}`, `"osts"`},
	} {
		out, err := exec.Command(grpcurl, "-plaintext", "-d", tt.request, c.Address, method).CombinedOutput()
		if err != nil || !strings.Contains(string(out), tt.want) {
			t.Errorf("grpcurl %s: %v\n%s", method, err, out)
		}
	}
}
