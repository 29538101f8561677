package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"ostler.example/ostler/internal/testenv"
)

// TestKind installs the chart on a whole cluster, with kubelets and the release's own image.
func TestKind(t *testing.T) {
	if _, err := exec.LookPath("kind"); err != nil {
		t.Skip("this test needs kind, a container engine and kind's node image; kind is not installed")
	}
	if exec.Command("docker", "info").Run() != nil && exec.Command("podman", "info").Run() != nil {
		t.Skip("kind needs a container engine, and neither Docker nor Podman answers")
	}
	dir, name := t.TempDir(), fmt.Sprintf("ostler-%d", os.Getpid())
	k := kubernetes{t, filepath.Join(dir, "config")}
	t.Cleanup(func() { k.run("kind", "delete", "cluster", "--name", name) })
	if _, err := k.try("kind", "create", "cluster", "--name", name, "--wait", "5m"); err != nil && strings.Contains(err.Error(), "pull") {
		t.Skipf("kind cannot get its node image: %v", err)
	} else if err != nil {
		t.Fatal(err)
	}
	k.run("go", "-C", "deploy/release", "run", ".", "-version", "0.0.0-kind", "-arch", runtime.GOARCH, "-out", dir)
	k.run("kind", "load", "image-archive", "--name", name, filepath.Join(dir, "ostler_0.0.0-kind_"+runtime.GOARCH+".oci.tar"))
	k.makeSecrets()
	k.run("helm", append([]string{"install", "ostler", "chart", "--wait", "--timeout", "5m",
		"--set", "image.tag=0.0.0-kind,controller.resources=null,etcd.resources=null"}, smallSiteValues...)...)
	k.run("helm", "test", "ostler")

	// A pod with the test's image and certificate asks, since the controllers' own may not book jobs.
	ask := func(id string) {
		args := fmt.Sprintf("%q", slices.Concat(bookJob(id), []string{"-o", "json", "--controller=ostler.default.svc.cluster.local",
			"--tls-ca=/tls/ca.crt", "--tls-cert=/tls/tls.crt", "--tls-key=/tls/tls.key"}))
		k.run("kubectl", "create", "-f", k.file("ask.yaml", fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: ask-%s}, spec: {restartPolicy: OnFailure,
  containers: [{name: ask, image: "localhost/ostler:0.0.0-kind", args: %s, volumeMounts: [{name: tls, mountPath: /tls}]}],
  volumes: [{name: tls, secret: {secretName: ostler-scheduler-tls}}]}}`, id, strings.ReplaceAll(args, `" "`, `", "`))))
		testenv.Eventually(t, "job "+id+" gets advice", func() bool {
			log, _ := k.try("kubectl", "logs", "ask-"+id)
			return strings.Contains(log, `"osts"`)
		})
	}
	ask("1")
	leader := slices.IndexFunc([]int{0, 1, 2}, func(i int) bool {
		return strings.Contains(k.run("kubectl", "get", "--raw", fmt.Sprintf("/api/v1/namespaces/default/pods/ostler-controller-%d:7468/proxy/metrics", i)), "\nostler_leader 1\n")
	})
	if leader < 0 {
		t.Fatal("no controller leads")
	}
	k.run("kubectl", "delete", "pod", fmt.Sprintf("ostler-controller-%d", leader), "--grace-period=0", "--force")
	ask("2")
}
