package kube

import (
	"fmt"
	"os"
	"os/exec"
	"sync/atomic"
	"testing"
)

var networks atomic.Int32

// network is a bridge in a namespace of its own, with no way out. Its addresses are from the range for documentation.
type network struct {
	t    testing.TB
	hub  string
	pods int
}

func newNetwork(t testing.TB) *network {
	n := &network{t: t, hub: fmt.Sprintf("ostler-%d-%d", os.Getpid(), networks.Add(1))}
	n.namespace(n.hub)
	n.ip("-n", n.hub, "link", "add", "bridge0", "type", "bridge")
	n.ip("-n", n.hub, "address", "add", "192.0.2.254/24", "dev", "bridge0")
	n.ip("-n", n.hub, "link", "set", "bridge0", "up")
	return n
}

func (n *network) ip(args ...string) {
	n.t.Helper()
	if out, err := exec.Command("ip", args...).CombinedOutput(); err != nil {
		n.t.Fatalf("ip %v: %v\n%s", args, err, out)
	}
}

func (n *network) namespace(name string) {
	n.ip("netns", "add", name)
	n.t.Cleanup(func() { n.ip("netns", "delete", name) })
	n.ip("-n", name, "link", "set", "lo", "up")
}

// attach makes a namespace for a pod.
func (n *network) attach() (namespace, address string) {
	n.pods++
	namespace, address = fmt.Sprintf("%s-%d", n.hub, n.pods), fmt.Sprintf("192.0.2.%d", n.pods)
	port := fmt.Sprintf("pod%d", n.pods)
	n.namespace(namespace)
	n.ip("-n", n.hub, "link", "add", port, "type", "veth", "peer", "name", "eth0", "netns", namespace)
	n.ip("-n", n.hub, "link", "set", port, "master", "bridge0", "up")
	n.ip("-n", namespace, "address", "add", address+"/24", "dev", "eth0")
	n.ip("-n", namespace, "link", "set", "eth0", "up")
	return namespace, address
}

// get fetches a URL from inside the network.
func (n *network) get(url string) (string, error) {
	out, err := exec.Command("ip", "netns", "exec", n.hub, "curl", "--silent", "--fail", "--noproxy", "*", "--max-time", "10", url).Output()
	return string(out), err
}
