package simnode

import (
	"fmt"
	"strings"
	"time"

	"ostler.example/ostler/internal/site"
)

const (
	geminiFile     = "sys/devices/virtual/gni/gpcdr0/metricsets/links/metrics"
	infinibandPort = "sys/class/infiniband/mlx5_0/ports/1"
	// messageSize is LNet's largest message, which bulk data fills.
	messageSize = 1 << 20
)

// Nodes of a torus or a mesh have Gemini's counters, and all others an InfiniBand port.
func (n *Node) hasGemini() bool {
	kind := n.machine.Site.Fabric.Kind()
	return n.id != site.None && (kind == "torus" || kind == "mesh")
}

func (n *Node) hasInfiniBand() bool { return n.id != site.None && !n.hasGemini() }

func (m *Machine) count(r site.Resource) uint64 {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.meters[r].read(time.Now())
}

// gemini counts, under each direction, the bytes that arrive from the neighbour on that side.
func (n *Node) gemini() ([]byte, bool) {
	if !n.hasGemini() {
		return nil, false
	}
	network, place := n.machine.Site.Fabric, n.machine.Site.Nodes[n.id].Place
	text := fmt.Appendf(make([]byte, 0, 256), "timestamp %d ms\n", time.Now().UnixMilli())
	for _, axis := range network.Axes() {
		for _, signs := range [][2]string{{"+", "-"}, {"-", "+"}} {
			out, ok := network.LinkFrom(place, axis.Name+signs[0])
			if !ok {
				continue
			}
			_, neighbour := network.Ends(out)
			if in, ok := network.LinkFrom(neighbour, axis.Name+signs[1]); ok {
				text = fmt.Appendf(text, "traffic:%s%s %d bytes\n", strings.ToUpper(axis.Name), signs[0], n.machine.count(site.Resource(in)))
			}
		}
	}
	return text, true
}

func (n *Node) infiniband(name string) ([]byte, bool) {
	if !n.hasInfiniBand() {
		return nil, false
	}
	words := func(kind site.Kind) ([]byte, bool) {
		return number(n.machine.count(n.machine.Site.Resource(kind, int(n.id))) / 4)
	}
	switch name {
	case "state":
		return []byte("4: ACTIVE\n"), true
	case "counters/port_xmit_data":
		return words(site.KindInject)
	case "counters/port_rcv_data":
		return words(site.KindEject)
	}
	return nil, false
}

func (n *Node) lnetTable(name string) ([]byte, bool) {
	switch name {
	case "routes":
		return n.LNet.RoutesFile(), true
	case "nis":
		text := []byte("nid status alive refs peer rtr max tx min\n0@lo up 0 2 0 0 0 0 0\n")
		for _, nid := range n.LNet.NIDs {
			status := "down"
			if n.LNet.LinkUp(nid) {
				status = "up"
			}
			text = fmt.Appendf(text, "%s %s -1 1 8 0 256 256 240\n", nid, status)
		}
		return text, true
	case "stats":
		var forwarded uint64
		if n.router != site.None {
			forwarded = n.machine.count(n.machine.Site.Resource(site.KindRouter, int(n.router)))
		}
		return fmt.Appendf(nil, "0 8 0 0 0 %d 0 0 0 %d 0\n", uint32(forwarded/messageSize), forwarded), true
	case "buffers":
		return []byte("pages count credits min\n0 512 512 500\n1 4096 4096 4000\n256 256 256 200\n"), n.router != site.None
	}
	return nil, false
}

func number[T int | int64 | uint64](value T) ([]byte, bool) {
	return fmt.Appendf(nil, "%d\n", value), true
}
