package simnode

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unique"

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

// inlet is a link by which bytes arrive, and the name of its counter.
type inlet struct {
	link site.Resource
	name unique.Handle[string]
}

// findInlets lists, under each direction, the link from the neighbour on that side.
func (n *Node) findInlets() (inlets []inlet) {
	network, place := n.machine.Site.Fabric, n.machine.Site.Nodes[n.id].Place
	for _, axis := range network.Axes() {
		for _, signs := range [][2]string{{"+", "-"}, {"-", "+"}} {
			out, ok := network.LinkFrom(place, axis.Name+signs[0])
			if !ok {
				continue
			}
			_, neighbour := network.Ends(out)
			if in, ok := network.LinkFrom(neighbour, axis.Name+signs[1]); ok {
				inlets = append(inlets, inlet{site.Resource(in), unique.Make("traffic:" + strings.ToUpper(axis.Name) + signs[0] + " ")})
			}
		}
	}
	return inlets
}

// gemini is written without fmt, since every node reads it on the same tick.
func (n *Node) gemini() ([]byte, bool) {
	if !n.hasGemini() {
		return nil, false
	}
	n.inletsOnce.Do(func() { n.inlets = n.findInlets() })
	now := time.Now()
	text := append(strconv.AppendInt(append(make([]byte, 0, 256), "timestamp "...), now.UnixMilli(), 10), " ms\n"...)
	n.machine.mu.RLock()
	defer n.machine.mu.RUnlock()
	for _, in := range n.inlets {
		text = append(strconv.AppendUint(append(text, in.name.Value()...), n.machine.meters[in.link].read(now), 10), " bytes\n"...)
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
