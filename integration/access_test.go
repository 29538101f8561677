package integration

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestTheDefaultControllerKnowsLocalUsers(t *testing.T) {
	t.Parallel()
	const user, other, admin = 65534, 4001, 4002
	c := startController(t, "--site", example(t, "small/site.yaml"), "--admin-uids", "4002")
	ostler(t, c.with(bookJob("roots")...)...)
	for _, tt := range []struct {
		uid     uint32
		args    []string
		refusal string
	}{
		{user, []string{"backup", "-"}, "uid 65534 may not call"},
		{user, []string{"page"}, "uid 65534 may not call"},
		{admin, []string{"page"}, ""},
		{user, []string{"routes", "enable", "--all"}, "uid 65534 may not call"},
		{user, []string{"release", "roots"}, "you have no running job"},
		{user, []string{"status"}, ""},
		{user, bookJob("own"), ""},
		{other, []string{"release", "own"}, "you have no running job"},
		{user, []string{"release", "own"}, ""},
		{admin, []string{"routes", "enable", "--all"}, ""},
	} {
		got := runAs(t, tt.uid, nil, c.with(tt.args...)...)
		if tt.refusal == "" && got.Exit != 0 || !strings.Contains(got.Stderr, tt.refusal) {
			t.Errorf("uid %d: ostler %v ended with %d and %q, want the refusal %q", tt.uid, tt.args, got.Exit, got.Stderr, tt.refusal)
		}
	}
	wantRunning(t, "roots", true, c.Address)
	if history := ostler(t, c.with("routes", "history")...); !strings.Contains(history, "uid 4002") {
		t.Errorf("the record does not name the administrator:\n%s", history)
	}
}

func TestAClientIsToldHowItsTLSDiffersFromTheControllers(t *testing.T) {
	t.Parallel()
	own := t.TempDir()
	ostler(t, "certs", "--dir", own, "--controllers", "127.0.0.1", "--admin", "storage")
	authority, site := filepath.Join(own, "ca.crt"), example(t, "small/site.yaml")
	plain := startController(t, "--site", site, "--insecure").Address
	secured := startController(t, "--site", site, "--tls-ca", authority, "--tls-cert", own+"/controller.crt", "--tls-key", own+"/controller.key").Address
	for remedy, flags := range map[string][]string{
		"give --insecure":          {plain},
		"leave out --insecure":     {secured, "--insecure"},
		"ca.crt as --tls-ca":       {secured},
		"give --controller a name": {strings.Replace(secured, "127.0.0.1", "localhost", 1), "--tls-ca", authority},
	} {
		// The first makes a single call, and the second opens a stream.
		for _, command := range [][]string{{"status", "--controller"}, {"backup", "-", "--controller"}} {
			if got := tryOstler(t, append(command, flags...)...); got.Exit != 1 || !strings.Contains(got.Stderr, remedy) {
				t.Errorf("ostler %v %v ended with %d and %q, want %q", command, flags, got.Exit, got.Stderr, remedy)
			}
		}
	}
}
