//go:build packages

package integration

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"ostler.example/ostler/integration/internal/rig"
	"ostler.example/ostler/internal/testenv"
)

// These tests need the tag "packages", since they install into the machine itself. They read a release in dist/.

func shell(t *testing.T, dir, script string) string {
	t.Helper()
	command := exec.Command("bash", "-euo", "pipefail", "-c", script)
	command.Dir, command.Env = dir, rig.Environment()
	out, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func contains(t *testing.T, what, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("%s lacks %q:\n%s", what, want, got)
		}
	}
}

func TestPackagesHoldWhatTheyShould(t *testing.T) {
	dist := filepath.Join(testenv.Root(t), "dist")
	shell(t, dist, "sha256sum --check SHA256SUMS")
	// The binaries' own record of their modules is the measure of the list.
	modules := strings.Fields(shell(t, dist, `go version -m ostler*_linux_* | awk '$1 == "dep" {print $2 "@" $3 "/"}'`))
	contains(t, "the licences", shell(t, dist, "cat third-party-licenses.txt"), append(modules, "SIL OPEN FONT LICENSE", "The FreeType Project LICENSE")...)
	for arch, machine := range map[string]string{"amd64": "x86_64", "arm64": "aarch64"} {
		for _, program := range []string{"ostler", "ostler-agent"} {
			contains(t, program, shell(t, dist, fmt.Sprintf("go version -m %s_*_linux_%s", program, arch)), "CGO_ENABLED=0", "GOARCH="+arch)
		}
		for _, list := range []string{"rpm -qlp ostler*." + machine + ".rpm", "for deb in ostler*_" + arch + ".deb; do dpkg-deb -c $deb; done"} {
			contains(t, list, shell(t, dist, list), "/usr/bin/ostler-agent", "/usr/bin/ostler-hook", "/etc/ostler/controller.yaml", "/ostler-agent.service",
				"/man1/ostler-routes-audit.1", "/completions/ostler", "/usr/libexec/ostler/slurm/task-prolog", "/usr/lib/ostler/libostler.so",
				"/usr/share/ostler/slurm/spank.c", "/doc/ostler/third-party-licenses.txt", "/doc/ostler-agent/third-party-licenses.txt")
		}
		contains(t, "the library", shell(t, t.TempDir(), "dpkg-deb -x "+dist+"/ostler_*_"+arch+".deb .; readelf -h usr/lib/ostler/libostler.so | tr A-Z- a-z_"), machine)
	}
	image := fmt.Sprintf("oci-archive:%s/$(cd %[1]s; ls ostler_*_%s.oci.tar)", dist, runtime.GOARCH)
	contains(t, "the image", shell(t, t.TempDir(), "skopeo --insecure-policy copy "+image+" oci:image:tag; umoci unpack --image image:tag pod; "+
		"chroot pod/rootfs /usr/bin/ostler-agent --version; chroot pod/rootfs /usr/bin/etcd --version; cat pod/config.json; ls pod/rootfs/usr/lib/ostler; "+
		"cmp pod/rootfs/usr/share/doc/ostler/third-party-licenses.txt "+dist+"/third-party-licenses.txt"),
		"ostler-agent version", "etcd Version", `"/usr/bin/ostler"`, `"uid": 65532`, "libostler.so")
}

// startUnit runs a unit's own command as its user, and waits for the readiness notification.
func startUnit(t *testing.T, name string, environment ...string) {
	unit := shell(t, "/", "cat /usr/lib/systemd/system/"+name)
	user := "root"
	if match := regexp.MustCompile(`(?m)^User=(.*)`).FindStringSubmatch(unit); match != nil {
		user = match[1]
	}
	socket := fmt.Sprintf("@ostler-test-%d-%s", os.Getpid(), name)
	notices, err := net.ListenPacket("unixgram", socket)
	if err != nil {
		t.Fatal(err)
	}
	defer notices.Close()
	p := start(t, "env", append(append(environment, "NOTIFY_SOCKET="+socket, "setpriv", "--reuid", user, "--regid", user, "--clear-groups"),
		strings.Fields(regexp.MustCompile(`(?m)^ExecStart=(.*)`).FindStringSubmatch(unit)[1])...)...)
	notice := make([]byte, 64)
	_ = notices.SetDeadline(time.Now().Add(90 * time.Second))
	if n, _, err := notices.ReadFrom(notice); err != nil || !strings.Contains(string(notice[:n]), "READY=1") {
		t.Fatalf("%s sent no readiness notification: %v\n%s", name, err, p.Log())
	}
}

func TestPackagesRunTheLoopOnceInstalled(t *testing.T) {
	if exec.Command("dpkg-query", "--status", "ostler").Run() == nil {
		t.Fatal("ostler is installed on this machine, and this test would remove it")
	}
	t.Cleanup(func() { shell(t, "/", "dpkg --purge ostler ostler-agent; userdel ostler") })
	// Container images tell dpkg to leave out manuals.
	shell(t, filepath.Join(testenv.Root(t), "dist"), "dpkg --path-include='*' --install ostler*_"+runtime.GOARCH+".deb")
	if out := shell(t, "/usr/lib/systemd/system", "systemd-analyze verify --man=no --recursive-errors=no ./ostler-controller.service ./ostler-agent.service"); out != "" {
		t.Errorf("systemd-analyze verify:\n%s", out)
	}
	contains(t, "the installed demo", shell(t, "/", "/usr/bin/ostler demo --site /usr/share/ostler/examples/small/site.yaml"), "modelled")

	// The installed library is of the program's own release, and loads without a word.
	contains(t, "the library's release", shell(t, t.TempDir(), "go -C "+testenv.Root(t)+" run ./deploy/library $PWD/built.so gcc; grep -ao 'libostler [0-9a-f]*' built.so"),
		shell(t, "/", "LD_PRELOAD=/usr/lib/ostler/libostler.so grep -ao 'libostler [0-9a-f]*' /usr/lib/ostler/libostler.so"))

	// With every default written out, the shipped files must still be accepted.
	address, state := freeAddress(t), strings.TrimSpace(shell(t, "/", "dir=$(mktemp -d); chown ostler $dir; echo $dir"))
	t.Cleanup(func() { _ = os.RemoveAll(state) })
	shell(t, "/etc/ostler", fmt.Sprintf(`sed -i -E 's/^#([a-z])/\1/' *.yaml
		set_key() { sed -i "s|^$2:.*|$2: $3|" $1; }
		set_key controller.yaml site /usr/share/ostler/examples/small/site.yaml
		set_key controller.yaml listen %[1]s; set_key controller.yaml http %[2]s; set_key controller.yaml data-dir %[3]s/data
		for file in agent.yaml client.yaml; do set_key $file controller %[1]s; set_key $file insecure true; done
		set_key agent.yaml state-dir %[3]s/agent`, address, freeAddress(t), state))
	startUnit(t, "ostler-controller.service")
	startUnit(t, "ostler-agent.service", "OSTLER_NAME=nid000")
	testenv.Eventually(t, "the agent is connected", func() bool { return strings.Contains(shell(t, "/", "/usr/bin/ostler status"), "1 of 119 compute") })
	contains(t, "the advice", shell(t, "/", "/usr/bin/ostler advise --job /usr/share/ostler/examples/small/job.yaml --job-id 1 -o json; /usr/bin/ostler jobs"), `"osts"`, "running")
}

func TestPackagesAreNotNeededForAFreshClone(t *testing.T) {
	dir := t.TempDir()
	shell(t, dir, "git clone --quiet file://"+testenv.Root(t)+" ostler")
	command := regexp.MustCompile(`(?m)go run [^#\n]*`).FindString(shell(t, dir, "cat ostler/README.md"))
	contains(t, command, shell(t, filepath.Join(dir, "ostler"), command), "modelled")

	// Another module imports the client, with the commands that docs/api.md gives.
	c := startController(t, "--site", example(t, "small/site.yaml"))
	contains(t, "a launcher's output", shell(t, dir, `mkdir launcher; cd launcher
		cp ../ostler/integration/testdata/launcher/main.go .
		go mod init launcher
		go mod edit -require ostler.example/ostler@v0.0.0 -replace ostler.example/ostler=../ostler
		cp ../ostler/go.sum .
		go run -mod=mod . `+c.Address), "2 files")
}
