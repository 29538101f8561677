package integration

import (
	"os/exec"
	"strings"
	"testing"

	"ostler.example/ostler/internal/testenv"
)

// TestReferee has the independent scorer judge every case, the steered ones included.
func TestReferee(t *testing.T) {
	referee, python := testenv.Shared(t, "referee", "referee.py"), testenv.Tool(t, "python3")
	if exec.Command(python, "-c", "import yaml").Run() != nil {
		testenv.Missing(t, "PyYAML")
	}
	output, err := exec.CommandContext(t.Context(), python, "-B", referee, binary(t, "ostler")).CombinedOutput()
	if t.Logf("\n%s", output); err != nil {
		t.Errorf("the referee: %v", err)
	}
}

func TestLiveAdviceIsOfflineAdvice(t *testing.T) {
	site, job := example(t, "small/site.yaml"), example(t, "small/job.yaml")
	controller := startController(t, "--site", site)
	for _, flags := range [][]string{
		{"--explain"},
		{"--strategy", "dillow", "--min-gain", "0"},
		{"--writers", "3", "--effort", "1", "--min-gain", "900%"},
		{"--pattern", "shared-file", "--strided", "--transfer-size", "1MiB", "--distribution", "cyclic"},
	} {
		args := append([]string{"advise", "--job", job, "-o", "json"}, flags...)
		offline := ostler(t, append(args, "--site", site)...)
		if live := ostler(t, append(args, "--controller", controller.Address, "--insecure")...); live != offline {
			t.Errorf("%v: live advice is\n%s\nand offline\n%s", flags, live, offline)
		}
	}

	booked := ostler(t, "advise", "--job", job, "--controller", controller.Address, "--insecure", "--job-id", "7")
	if !strings.Contains(booked, "7, version 1") {
		t.Errorf("booked advice does not name its job:\n%s", booked)
	}
	refusal, _ := exec.Command(binary(t, "ostler"), "advise", "--job", job, "--controller", controller.Address, "--insecure",
		"--bytes-per-rank", "1PiB").CombinedOutput()
	if !strings.HasPrefix(string(refusal), "ostler: --bytes-per-rank: ") {
		t.Errorf("the controller's refusal does not name the flag: %s", refusal)
	}
}
