package kube

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ostler.example/ostler/integration/internal/rig"
)

// Node is a machine on which DaemonSets run.
type Node struct {
	Name   string
	Labels map[string]string
	Root   string // a folder that stands for its /
}

// Pod is a pod that is ready to start.
type Pod struct {
	Name   string
	Labels map[string]string
	Spec   PodSpec

	cluster            *cluster
	node               Node
	subdomain          string
	namespace, address string
	root               string
}

type cluster struct {
	t       testing.TB
	objects []Object
	network *network
}

// Schedule makes the pods of these objects, by name. The image is the programs that go into /usr/bin.
func Schedule(t testing.TB, objects []Object, nodes []Node, image []string) map[string]*Pod {
	c, pods := &cluster{t, objects, newNetwork(t)}, map[string]*Pod{}
	add := func(o Object, name string, node Node) {
		p := &Pod{Name: name, Labels: o.Spec.Template.Metadata.Labels, Spec: o.Spec.Template.Spec, cluster: c, node: node, subdomain: o.Spec.ServiceName}
		if o.Kind == "Pod" {
			p.Labels, p.Spec = o.Metadata.Labels, o.Spec.PodSpec
		}
		p.Spec.Volumes = slices.Clone(p.Spec.Volumes)
		for _, claim := range o.Spec.VolumeClaimTemplates {
			p.Spec.Volumes = append(p.Spec.Volumes, Volume{Name: claim.Metadata.Name})
		}
		p.namespace, p.address = c.network.attach()
		pods[name] = p
	}
	for _, o := range objects {
		switch o.Kind {
		case "Pod":
			add(o, o.Metadata.Name, Node{})
		case "StatefulSet", "Deployment":
			for i := range o.Spec.Replicas {
				add(o, fmt.Sprintf("%s-%d", o.Metadata.Name, i), Node{})
			}
		case "DaemonSet":
			for _, node := range nodes {
				if selects(o.Spec.Template.Spec.NodeSelector, node.Labels) {
					add(o, o.Metadata.Name+"-"+node.Name, node)
				}
			}
		}
	}
	hosts := c.hosts(pods)
	for _, p := range pods {
		p.unpack(image, hosts)
	}
	return pods
}

func selects[V any](selector map[string]V, labels map[string]string) bool {
	for key, value := range selector {
		if labels[key] != fmt.Sprint(value) {
			return false
		}
	}
	return len(selector) > 0
}

// hosts stands in for the cluster's DNS and proxy: a Service's name has the addresses of the pods that it selects.
func (c *cluster) hosts(pods map[string]*Pod) string {
	var hosts strings.Builder
	for _, service := range c.objects {
		name := fmt.Sprintf("%s.%s.svc.cluster.local", service.Metadata.Name, service.Metadata.Namespace)
		for _, p := range pods {
			if service.Kind == "Service" && selects(service.Spec.Selector, p.Labels) {
				fmt.Fprintln(&hosts, p.address, name)
				if p.subdomain == service.Metadata.Name {
					fmt.Fprintln(&hosts, p.address, p.Name+"."+name)
				}
			}
		}
	}
	return hosts.String()
}

func (c *cluster) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (p *Pod) user() int {
	return *cmp.Or(p.Spec.Containers[0].SecurityContext.RunAsUser, p.Spec.SecurityContext.RunAsUser, new(65532))
}

// unpack makes the pod's root folder. An ordinary user can write only to its volumes.
func (p *Pod) unpack(image []string, hosts string) {
	c := p.cluster
	p.root = c.t.TempDir()
	for _, dir := range []string{"usr/bin", "etc"} {
		c.check(os.MkdirAll(filepath.Join(p.root, dir), 0o755))
	}
	c.check(os.Chmod(p.root, 0o755))
	c.check(os.WriteFile(filepath.Join(p.root, "etc/hosts"), []byte(hosts), 0o644))
	for _, program := range image {
		c.check(os.Link(program, filepath.Join(p.root, "usr/bin", filepath.Base(program))))
	}
	for _, mount := range p.Spec.Containers[0].VolumeMounts {
		at := slices.IndexFunc(p.Spec.Volumes, func(v Volume) bool { return v.Name == mount.Name })
		dir := filepath.Join(p.root, mount.MountPath)
		c.check(os.MkdirAll(dir, 0o755))
		c.check(os.Chown(dir, p.user(), p.user()))
		p.fill(dir, p.Spec.Volumes[at])
	}
}

func (p *Pod) fill(dir string, volume Volume) {
	c := p.cluster
	switch {
	case volume.Secret != nil:
		for name, value := range c.data("Secret", volume.Secret.SecretName) {
			content, err := base64.StdEncoding.DecodeString(value)
			c.check(cmp.Or(err, os.WriteFile(filepath.Join(dir, name), content, 0o644)))
		}
	case volume.ConfigMap != nil:
		for name, value := range c.data("ConfigMap", volume.ConfigMap.Name) {
			c.check(os.WriteFile(filepath.Join(dir, name), []byte(value), 0o644))
		}
	case volume.Projected != nil:
		for _, source := range volume.Projected.Sources {
			p.fill(dir, source)
		}
	case volume.HostPath != nil && volume.HostPath.Path == "/":
		c.check(os.CopyFS(dir, os.DirFS(p.node.Root)))
	}
}

func (c *cluster) data(kind, name string) map[string]string {
	for _, o := range c.objects {
		if o.Kind == kind && o.Metadata.Name == name {
			return o.Data
		}
	}
	c.t.Fatalf("a pod mounts the %s %s, which does not exist", kind, name)
	return nil
}

// Start runs the pod's own command until the test ends. With args, it runs those in place of the command,
// followed by the pod's own arguments.
func (p *Pod) Start(args ...string) *rig.Process {
	container, t := p.Spec.Containers[0], p.cluster.t
	process := &rig.Process{Path: "ip", LogFile: filepath.Join(t.TempDir(), "log")}
	expansions := []string{"$$", "$"}
	for _, variable := range container.Env {
		fields := map[string]string{"": variable.Value, "metadata.name": p.Name, "spec.nodeName": p.node.Name}
		value := fields[variable.ValueFrom.FieldRef.FieldPath]
		process.Env, expansions = append(process.Env, variable.Name+"="+value), append(expansions, "$("+variable.Name+")", value)
	}
	if args == nil {
		args = container.Command
	}
	process.Args = []string{"netns", "exec", p.namespace, "chroot", fmt.Sprintf("--userspec=%d:%[1]d", p.user()), p.root}
	for _, word := range slices.Concat(args, container.Args) {
		process.Args = append(process.Args, strings.NewReplacer(expansions...).Replace(word))
	}
	process.Env = append(process.Env, "TMPDIR=/tmp")
	p.cluster.check(process.Start())
	t.Cleanup(func() {
		process.Kill()
		if t.Failed() {
			log := process.Log()
			t.Logf("pod %s:\n%s", p.Name, log[max(0, len(log)-2000):])
		}
	})
	return process
}

// Get fetches a path from one of the pod's named ports.
func (p *Pod) Get(port, path string) (string, error) {
	for _, declared := range p.Spec.Containers[0].Ports {
		if declared.Name == port {
			return p.cluster.network.get(fmt.Sprintf("http://%s:%d%s", p.address, declared.ContainerPort, path))
		}
	}
	return "", fmt.Errorf("pod %s has no port %s", p.Name, port)
}

// Ready reports whether all of the pod's probes pass.
func (p *Pod) Ready() bool {
	container := p.Spec.Containers[0]
	for _, probe := range []*Probe{container.StartupProbe, container.LivenessProbe, container.ReadinessProbe} {
		if probe != nil {
			if _, err := p.Get(probe.HTTPGet.Port, probe.HTTPGet.Path); err != nil {
				return false
			}
		}
	}
	return true
}
