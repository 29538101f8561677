package integration

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ostler.example/ostler/integration/internal/kube"
	"ostler.example/ostler/integration/internal/rig"
	"ostler.example/ostler/internal/testenv"
)

// kubernetes is a cluster that kubectl and helm can talk to.
type kubernetes struct {
	t      *testing.T
	config string
}

func (k kubernetes) try(tool string, args ...string) (string, error) {
	var stderr strings.Builder
	command := exec.Command(testenv.Tool(k.t, tool), args...)
	home := filepath.Dir(k.config)
	command.Env = append(os.Environ(), "KUBECONFIG="+k.config, "KUBECACHEDIR="+home, "HELM_CACHE_HOME="+home)
	command.Dir, command.Stderr = testenv.Root(k.t), &stderr
	out, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s", tool, strings.Join(args, " "), err, stderr.String())
	}
	return string(out), err
}

func (k kubernetes) run(tool string, args ...string) string {
	k.t.Helper()
	out, err := k.try(tool, args...)
	if err != nil {
		k.t.Fatal(err)
	}
	return out
}

func (k kubernetes) file(name, content string) string {
	path := filepath.Join(filepath.Dir(k.config), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		k.t.Fatal(err)
	}
	return path
}

// startAPIServer runs a real kube-apiserver on loopback, over a real etcd.
func startAPIServer(t *testing.T) kubernetes {
	dir, token := t.TempDir(), rand.Text()
	k := kubernetes{t, filepath.Join(dir, "config")}
	server, store, address := testenv.Tool(t, "kube-apiserver"), "http://"+freeAddress(t), freeAddress(t)
	start(t, built(t, "deploy/etcd", ""), "--data-dir", filepath.Join(dir, "etcd"), "--unsafe-no-fsync", "--log-level=error",
		"--listen-client-urls", store, "--advertise-client-urls", store, "--listen-peer-urls", "http://"+freeAddress(t))
	host, port, _ := net.SplitHostPort(address)
	ostler(t, "certs", "--dir", dir, "--controllers", host)
	in := func(name string) string { return filepath.Join(dir, name) }
	process := start(t, server, "--etcd-servers", store, "--bind-address", host, "--advertise-address", host, "--secure-port", port,
		"--endpoint-reconciler-type=none", "--tls-cert-file", in("controller.crt"), "--tls-private-key-file", in("controller.key"), "--cert-dir", dir,
		"--token-auth-file", k.file("tokens", token+",admin,1,system:masters\n"), "--authorization-mode=RBAC", "--allow-privileged",
		"--service-account-issuer=https://localhost", "--service-account-key-file", in("compute.crt"), "--service-account-signing-key-file", in("compute.key"),
		"--service-cluster-ip-range=198.51.100.0/24", "--disable-admission-plugins=ServiceAccount")
	k.file("config", fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: test,
  clusters: [{name: test, cluster: {server: "https://%s", certificate-authority: %q}}],
  users: [{name: test, user: {token: %q}}], contexts: [{name: test, context: {cluster: test, user: test}}]}`, address, in("ca.crt"), token))
	testenv.Eventually(t, "the API server is ready", func() bool {
		if !process.Running() {
			t.Fatal("the API server has ended")
		}
		_, err := k.try("kubectl", "get", "--raw", "/readyz")
		return err == nil
	})
	return k
}

// objects returns what a namespace holds, with the pod of a release's `helm test` as the API server takes it.
func (k kubernetes) objects(namespace, release string) []kube.Object {
	var list struct{ Items []kube.Object }
	var test kube.Object
	hook := k.file("hook.yaml", k.run("helm", "get", "hooks", release, "-n", namespace))
	for text, into := range map[string]any{
		k.run("kubectl", "get", "statefulsets,deployments,daemonsets,services,configmaps,secrets", "-n", namespace, "-o", "json"): &list,
		k.run("kubectl", "create", "--dry-run=server", "--validate=strict", "-f", hook, "-n", namespace, "-o", "json"):            &test,
	} {
		if err := json.Unmarshal([]byte(text), into); err != nil {
			k.t.Fatal(err)
		}
	}
	return append(list.Items, test)
}

// smallSiteValues are the flags that put examples/small into the chart.
var smallSiteValues = []string{"--set-file", `site.files.site\.yaml=examples/small/site.yaml`,
	"--set-file", `site.files.nodes\.csv=examples/small/nodes.csv`, "--set-file", `site.files.routes\.csv=examples/small/routes.csv`}

// makeSecrets follows docs/kubernetes.md, and returns the folder of the certificates.
func (k kubernetes) makeSecrets() string {
	pki, domain := k.t.TempDir(), ".default.svc.cluster.local"
	ostler(k.t, "certs", "--dir", pki, "--site", example(k.t, "small/site.yaml"),
		"--controllers", "ostler"+domain+",*.ostler-replicas"+domain, "--etcd-members", "*.ostler-etcd"+domain)
	for _, stem := range []string{"controller", "compute", "scheduler", "etcd/member", "etcd/client"} {
		path := filepath.Join(pki, stem)
		k.run("kubectl", "create", "secret", "generic", "ostler-"+strings.ReplaceAll(stem, "/", "-")+"-tls", "--from-file=tls.crt="+path+".crt",
			"--from-file=tls.key="+path+".key", "--from-file=ca.crt="+filepath.Join(filepath.Dir(path), "ca.crt"))
	}
	return pki
}

func TestChart(t *testing.T) {
	for _, tool := range []string{"helm", "kubectl", "ip", "curl", "chroot"} {
		testenv.Tool(t, tool)
	}
	if os.Geteuid() != 0 {
		testenv.Missing(t, "root, to give each pod its own network and root folder")
	}
	config := startAPIServer(t).config
	image := []string{binary(t, "ostler"), binary(t, "ostler-agent"), built(t, "deploy/etcd", "")}
	t.Run("replicas with TLS", func(t *testing.T) { chartWithReplicas(kubernetes{t, config}, image) })
	t.Run("demo", func(t *testing.T) { chartInDemoMode(kubernetes{t, config}, image) })
	t.Run("options", func(t *testing.T) { chartOptions(kubernetes{t, config}) })
}

func chartWithReplicas(k kubernetes, image []string) {
	t, pki := k.t, k.makeSecrets()
	k.run("kubectl", "create", "secret", "generic", "nodes", "--from-file", filepath.Join(pki, "nodes"), "--from-file", filepath.Join(pki, "ca.crt"))
	k.run("helm", append([]string{"install", "ostler", "chart", "--set", "agents.router.tlsSecret=nodes,controller.settings.user-files=3000000"}, smallSiteValues...)...)

	k.run("helm", "upgrade", "ostler", "chart", "--reuse-values", "--set", "controller.settings.no-such-flag=1")
	wrong := kube.Schedule(t, k.objects("default", "ostler"), nil, image)["ostler-controller-0"].Start()
	if status := wrong.Wait(); status != 2 || !strings.Contains(wrong.Log(), "no-such-flag") {
		t.Fatalf("a pod with a wrong flag ended with status %d: %s", status, wrong.Log())
	}
	k.run("helm", "rollback", "ostler", "1")

	var nodes []kube.Node
	for name, role := range map[string]string{"nid000": "compute", "nid010": "router", "oss1": "server"} {
		nodes = append(nodes, kube.Node{Name: name, Labels: map[string]string{"ostler/role": role}, Root: t.TempDir()})
		if role == "server" { // which keeps its certificate on the host
			dir := filepath.Join(nodes[len(nodes)-1].Root, "etc/ostler")
			for from, to := range map[string]string{"ca.crt": "ca.crt", "nodes/oss1.crt": "node.crt", "nodes/oss1.key": "node.key"} {
				k.run("install", "-D", filepath.Join(pki, from), filepath.Join(dir, to))
			}
		}
	}
	pods := kube.Schedule(t, k.objects("default", "ostler"), nodes, image)
	test, running := pods["ostler-test"], startPods(t, pods)
	if len(running) != 9 {
		t.Fatalf("%d pods run, want three each of controllers, etcd members and agents", len(running))
	}
	testenv.Eventually(t, "helm's test shows an agent of each role", func() bool {
		check := test.Start()
		return check.Wait() == 0 && strings.Contains(check.Log(), "1 of 119 compute, 1 of 8 router, 1 of 5 server")
	})
	askInPod(t, test, "1")
	leaders := 0
	for name, pod := range pods {
		if metrics, _ := pod.Get("http", "/metrics"); strings.Contains(metrics, "\nostler_leader 1\n") && leaders == 0 {
			running[name].Kill()
			leaders++
		}
	}
	if leaders == 0 {
		t.Fatal("no controller leads")
	}
	askInPod(t, test, "2")
}

// startPods starts all but helm's test, and waits for their probes.
func startPods(t *testing.T, pods map[string]*kube.Pod) map[string]*rig.Process {
	running := map[string]*rig.Process{}
	for name, pod := range pods {
		if !strings.HasSuffix(name, "-test") {
			running[name] = pod.Start()
		}
	}
	for name, process := range running {
		testenv.Eventually(t, name+" is ready", func() bool {
			if !process.Running() {
				t.Fatalf("pod %s ended with status %d", name, process.Wait())
			}
			return pods[name].Ready()
		})
	}
	return running
}

func askInPod(t *testing.T, pod *kube.Pod, id string) {
	t.Helper()
	testenv.Eventually(t, "job "+id+" gets advice", func() bool {
		asked := pod.Start(slices.Concat([]string{"/usr/bin/ostler"}, bookJob(id), []string{"-o", "json"})...)
		return asked.Wait() == 0 && strings.Contains(asked.Log(), `"osts"`)
	})
}

func chartInDemoMode(k kubernetes, image []string) {
	k.run("kubectl", "create", "namespace", "demo")
	k.run("kubectl", "create", "configmap", "site", "-n", "demo", "--from-file=examples/small/site.yaml")
	k.run("kubectl", "create", "configmap", "tables", "-n", "demo", "--from-file=examples/small/nodes.csv", "--from-file=examples/small/routes.csv")
	k.run("helm", "install", "try", "chart", "-n", "demo", "--set", "demo.enabled=true,site.configMaps={site,tables}")
	pods := kube.Schedule(k.t, k.objects("demo", "try"), nil, image)
	if running := startPods(k.t, pods); len(running) != 1 {
		k.t.Fatalf("%d pods run in demo mode, want one", len(running))
	}
	askInPod(k.t, pods["try-ostler-test"], "from-outside")
}

func chartOptions(k kubernetes) {
	// The operators' own definitions are not to be had offline, so these accept any spec.
	var definitions strings.Builder
	for kind, group := range map[string]string{"Certificate": "cert-manager.io", "Issuer": "cert-manager.io",
		"ServiceMonitor": "monitoring.coreos.com", "PrometheusRule": "monitoring.coreos.com"} {
		fmt.Fprintf(&definitions, `---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]ss.%[3]s}, spec: {group: %[3]s, scope: Namespaced,
  names: {kind: %[2]s, plural: %[1]ss}, versions: [{name: v1, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}
`, strings.ToLower(kind), kind, group)
	}
	path := k.file("definitions.yaml", definitions.String())
	k.run("kubectl", "create", "-f", path)
	k.run("kubectl", "wait", "--for=condition=Established", "--timeout=90s", "-f", path)
	k.run("helm", "install", "ostler", "chart", "-n", "options", "--create-namespace", "--set", "site.claim=site,tls.mode=cert-manager,tls.issuerRef.name=site-ca,"+
		"monitoring.serviceMonitor=true,monitoring.rules=true,monitoring.dashboards=true,monitoring.labels.team=storage,networkPolicy.enabled=true,"+
		"controller.mungeSocketDir=/run/munge,agents.compute.apply=true")
	got := k.run("kubectl", "get", "-n", "options", "certificates,servicemonitors,prometheusrules,networkpolicies,poddisruptionbudgets,configmaps", "-o", "yaml")
	for _, want := range []string{"ostler-etcd-member-tls", "kind: ServiceMonitor", "alert: Ostler", "fleet.json", "grafana_dashboard", "kind: NetworkPolicy", "maxUnavailable: 1"} {
		if !strings.Contains(got, want) {
			k.t.Errorf("the release has no %q", want)
		}
	}
	k.run("helm", "upgrade", "ostler", "chart", "-n", "options", "--set", "site.preset=fat-tree,tls.mode=insecure,etcd.endpoints={http://etcd.example:2379}")
	if left := k.run("kubectl", "get", "-n", "options", "statefulsets,certificates", "-o", "name"); left != "statefulset.apps/ostler-controller\n" {
		k.t.Errorf("with an external etcd and no TLS there is still:\n%s", left)
	}
	// A placeholder would replace the applied site as soon as a release changed its text.
	if rendered := k.run("helm", "template", "chart"); strings.Contains(rendered, "--site=") {
		k.t.Error("with no site in the values, the controllers are still given one")
	}
	for values, want := range map[string]string{"controller.replica=1": "replica", "site.preset=x,site.claim=y": "give only one of site.preset"} {
		if _, err := k.try("helm", "template", "chart", "--set", values); err == nil || !strings.Contains(err.Error(), want) {
			k.t.Errorf("--set %s: %v, want an error with %q", values, err, want)
		}
	}
}
