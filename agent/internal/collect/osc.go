package collect

import (
	"cmp"
	"context"
	"io/fs"
	"strings"
	"time"

	"ostler.example/ostler/internal/lustre"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const (
	// A round reads the files of at most maxInUse OSTs that the node is using, and of maxOthers more in turn.
	maxInUse, maxOthers = 64, 64
	// inUseFor is how long an OST counts as in use after its last request. The list of OSTs is as old at most.
	inUseFor = time.Minute
)

// osc times a client's reads and writes, which shows a slow server as well as slow disks, whatever the OST is
// made of. It runs only on the few clients that the controller asks.
type osc struct {
	connections []*connection
	listed      time.Time
	next        int
}

// connection is a client's to one OST.
type connection struct {
	device   string
	target   lustre.Target
	last     lustre.ClientStats
	at, used time.Time
	// inFlight is the mean of the last interval in which requests were sent. Slow ones end in a later one.
	inFlight float64
}

func (o *osc) collect(_ context.Context, node *Node, report *pb.Report) error {
	if time.Since(o.listed) >= inUseFor {
		if err := o.list(node.Root); err != nil {
			return orAbsent(err, "this node has mounted no Lustre")
		}
	}
	var failure error
	inUse, others, first := 0, 0, o.next
	for i := range o.connections {
		at := (first + i) % len(o.connections)
		c := o.connections[at]
		switch {
		case time.Since(c.used) < inUseFor && inUse < maxInUse:
			inUse++
		case others < maxOthers:
			others, o.next = others+1, at+1
		default:
			continue
		}
		// A file that has gone is that of a file system which was unmounted.
		timings, err := c.read(node.Root)
		failure = cmp.Or(failure, optional(err))
		if len(timings) > 0 {
			view := newOSTReport(c.target, pb.OstWitness_OST_WITNESS_CLIENT)
			view.Timings, report.Osts = timings, append(report.Osts, view)
		}
	}
	return failure
}

func (o *osc) list(root fs.FS) error {
	devices, err := listIn(root, "osc")
	if err != nil {
		return err
	}
	known := map[string]*connection{}
	for _, c := range o.connections {
		known[c.device] = c
	}
	o.connections, o.listed = nil, time.Now()
	for _, device := range devices {
		if target, ok := lustre.ParseTarget(device); ok && target.Kind == lustre.KindOST && !strings.Contains(device, "-osc-MDT") {
			o.connections = append(o.connections, cmp.Or(known[device], &connection{device: device, target: target}))
		}
	}
	return nil
}

func (c *connection) read(root fs.FS) (timings []*pb.OstTiming, err error) {
	stats, err := readParsed(root, lustreFolders, "osc/"+c.device+"/stats", lustre.ParseClientStats)
	if err != nil {
		return nil, err
	}
	last, since := c.last, c.at
	c.last, c.at = stats, time.Now()
	// Requests from before a long pause say nothing of the OST as it is now.
	interval := c.at.Sub(since)
	if since.IsZero() || interval <= 0 || interval > 5*time.Minute {
		return nil, nil
	}
	depth := max(c.inFlight, 1)
	if sent, sum := increase(last.InFlight, stats.InFlight); sent > 0 {
		c.inFlight = sum / sent
		depth = max(depth, c.inFlight)
	}
	for direction, work := range works {
		requests, microseconds := increase(last.Microseconds[direction], stats.Microseconds[direction])
		transfers, bytes := increase(last.Bytes[direction], stats.Bytes[direction])
		if requests > 0 && microseconds > 0 && bytes > 0 {
			// Lustre counts lock requests and the like as in flight too. A request has waited only for those that
			// ended in its own time, which are the ones of this interval, or as many as Little's law gives.
			depth := min(depth, max(requests, microseconds/1e6/interval.Seconds()))
			c.used = c.at
			timings = append(timings, &pb.OstTiming{
				Work: work, Requests: requests, Bytes: requests * bytes / transfers, Seconds: microseconds / 1e6, Depth: depth, IntervalSeconds: interval.Seconds(),
			})
		}
	}
	return timings, nil
}

// increase returns what was added to a counter, and nothing if it has been cleared.
func increase(before, after lustre.Counter) (samples, sum float64) {
	if after.Samples <= before.Samples || after.Sum < before.Sum {
		return 0, 0
	}
	return float64(after.Samples - before.Samples), float64(after.Sum - before.Sum)
}
