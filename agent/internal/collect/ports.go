package collect

import (
	"fmt"
	"io/fs"
	"math"
	"slices"
	"strconv"
	"time"

	pb "ostler.example/ostler/proto/ostler/v1"
)

// portReading is the bytes that one port had sent and received at some moment.
type portReading struct {
	name           string
	sent, received uint64
	at             time.Time
}

// ports adds up the rates of a node's ports of one kind.
type ports struct {
	counters map[string]*[2]counter
}

// report gives the node's rate only if that of every port is known: a part would pass for the whole.
func (p *ports) report(readings []portReading, report *pb.Report) {
	if p.counters == nil {
		p.counters = map[string]*[2]counter{}
	}
	total, known := &pb.PortRate{}, true
	for _, reading := range readings {
		pair := p.counters[reading.name]
		if pair == nil {
			pair = &[2]counter{}
			p.counters[reading.name] = pair
		}
		sent, received := pair[0].rate(reading.sent, reading.at), pair[1].rate(reading.received, reading.at)
		if sent == nil || received == nil {
			known = false
			continue
		}
		total.SentBytesPerSecond += *sent
		total.ReceivedBytesPerSecond += *received
	}
	if known {
		report.Port = total
	}
}

// devices lists the devices of a sysfs class that are on the fabric.
func (n *Node) devices(class string) ([]string, error) {
	entries, err := fs.ReadDir(n.Root, class)
	var names []string
	for _, entry := range entries {
		if len(n.Ports) == 0 || slices.Contains(n.Ports, entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	if err == nil && len(names) == 0 && len(n.Ports) > 0 {
		return nil, absent("--ports names no device in /" + class)
	}
	return names, orAbsent(err, absent("there is no /"+class))
}

// stuck reports whether a counter stands at the end of its range, where hardware leaves it.
func stuck(value uint64) bool { return value == math.MaxUint32 || value == math.MaxUint64 }

// parseCount reads a hardware counter, and fails for one that no longer counts.
func parseCount(path, text string) (uint64, error) {
	value, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("/%s holds %q, not a count", path, text)
	}
	if stuck(value) {
		return 0, fmt.Errorf("/%s is stuck at its maximum", path)
	}
	return value, nil
}

func readCount(root fs.FS, path string) (uint64, error) {
	text, err := readWord(root, path)
	if err != nil {
		return 0, err
	}
	return parseCount(path, text)
}
