package collect

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"strconv"
	"syscall"
	"time"

	pb "ostler.example/ostler/proto/ostler/v1"
)

// portReading is the bytes that one port had sent and received at some moment.
type portReading struct {
	name           string
	sent, received uint64
	at             time.Time
}

// portReadings is one look at a node's ports.
type portReadings struct {
	counted []portReading
	// uncounted is about the first port that has no counters, and failure about the first whose counters have failed.
	uncounted, failure error
}

func (r *portReadings) add(reading portReading, err error) {
	switch {
	case err == nil:
		r.counted = append(r.counted, reading)
	case lacksCounters(err):
		r.uncounted = cmp.Or(r.uncounted, err)
	default:
		r.failure = cmp.Or(r.failure, err)
	}
}

// ports adds up the rates of a node's ports of one kind.
type ports struct {
	counters map[string]*[2]counter
}

// report adds up the ports that have counters, and remarks on any other. It gives no rate while that of a
// port with counters is unknown, since a part would pass for the whole. With no ports at all it returns none.
func (p *ports) report(found portReadings, none absent, report *pb.Report) error {
	if found.failure != nil || len(found.counted) == 0 {
		return cmp.Or(unexpected(cmp.Or(found.failure, found.uncounted)), error(none))
	}
	if p.counters == nil {
		p.counters = map[string]*[2]counter{}
	}
	total, known := &pb.PortRate{}, true
	for _, reading := range found.counted {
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
	if found.uncounted != nil {
		return remark("a port without counters is left out: " + found.uncounted.Error())
	}
	return nil
}

// errNoCounter is for a file that stands in the place of a counter, as on a virtual or an iWARP adapter.
var errNoCounter = errors.New("not a count")

// lacksCounters tells a port that never counts from one whose counters have failed.
// Some drivers refuse to read a counter that they do not have.
func lacksCounters(err error) bool {
	return errors.Is(err, errNoCounter) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported)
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
		return 0, fmt.Errorf("/%s holds %q, %w", path, text, errNoCounter)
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
