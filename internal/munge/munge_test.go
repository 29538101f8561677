package munge_test

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"

	"ostler.example/ostler/internal/munge"
	"ostler.example/ostler/internal/munge/mungetest"
)

func TestAgreesWithMungesOwnTools(t *testing.T) {
	socket := mungetest.Start(t)
	ours, err := munge.Encode(t.Context(), socket, "from ostler")
	if err != nil {
		t.Fatal(err)
	}
	unmunge := exec.Command("unmunge", "--socket", socket, "--metadata", os.DevNull)
	unmunge.Stdin = strings.NewReader(ours)
	if out, err := unmunge.Output(); err != nil || string(out) != "from ostler" {
		t.Errorf("unmunge = %q, %v", out, err)
	}

	theirs, err := exec.Command("munge", "--socket", socket, "--string", "from munge").Output()
	if err != nil {
		t.Fatal(err)
	}
	credential := strings.TrimSpace(string(theirs))
	if uid, payload, err := munge.Decode(t.Context(), socket, credential); err != nil || int(uid) != os.Geteuid() || payload != "from munge" {
		t.Errorf("Decode = %d, %q, %v", uid, payload, err)
	}
	for name, bad := range map[string]string{"replayed": credential, "garbage": "MUNGE:AAAA:", "huge": strings.Repeat("x", 1<<20)} {
		_, _, err := munge.Decode(t.Context(), socket, bad)
		if _, refused := errors.AsType[munge.Refusal](err); !refused {
			t.Errorf("%s: Decode = %v, want a refusal", name, err)
		}
	}
}
