package fleet

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unique"

	"ostler.example/ostler/internal/site"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// Limits on one report, far above what a real node sends.
const (
	maxLinks      = 64
	maxDirection  = 64 // bytes of one that is remembered
	maxCollectors = 32
	maxNIDs       = 64
	maxMounts     = 64
	maxPools      = 1024
	maxJobsPerOST = 4096
	maxText       = 512
	// implausible is how many times its bandwidth a resource may be said to carry. Site files hold
	// round guesses, so more than once is common; this much is a broken counter.
	implausible = 100
)

// Report takes in what an agent measured. It drops the parts that are malformed or
// not the agent's to tell, keeps the rest, and says what it dropped.
func (f *Fleet) Report(node string, report *pb.Report) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	a := f.agents[node]
	if a == nil {
		return fmt.Errorf("%.100q has not registered", node)
	}
	now := f.now()
	a.heard = now
	err := errors.Join(
		f.takeStatus(a, report),
		f.takeFabric(a, report, now),
		f.takeRouter(a, report.GetRouter(), now),
		f.takeOSTs(a, report.GetOsts(), now),
		f.takePools(a, report.GetPools()),
	)
	if err != nil {
		a.rejected, a.rejectedAt = clip(err.Error(), maxText), now
	}
	f.metrics.report(err)
	return err
}

func (f *Fleet) takeStatus(a *agent, report *pb.Report) error {
	inventory := report.GetInventory()
	if len(report.GetCollectors()) > maxCollectors || len(inventory.GetFilesystems()) > maxMounts || len(inventory.GetNids()) > maxNIDs {
		return fmt.Errorf("the report lists more than %d collectors, %d mounts or %d NIDs", maxCollectors, maxMounts, maxNIDs)
	}
	if len(report.GetCollectors()) > 0 {
		a.collectors = nil
		for _, c := range report.GetCollectors() {
			a.collectors = append(a.collectors, &pb.CollectorStatus{Name: clip(c.GetName(), 32), State: c.GetState(), Detail: clip(c.GetDetail(), maxText)})
		}
	}
	if inventory != nil {
		a.filesystems = nil
		for _, name := range inventory.GetFilesystems() {
			if fs := f.site.Filesystem(name); fs != nil {
				a.filesystems = append(a.filesystems, fs.Name)
			}
		}
		f.learnNIDs(a, inventory.GetNids())
	}
	return nil
}

// clip makes an agent's text short and safe to print on one line.
func clip(text string, limit int) string {
	return strings.Map(func(r rune) rune {
		if r < ' ' || r >= 0x7f && r < 0xa0 {
			return ' '
		}
		return r
	}, strings.ToValidUTF8(strings.Clone(text[:min(len(text), limit)]), ""))
}

func (f *Fleet) takeFabric(a *agent, report *pb.Report, now moment) (err error) {
	if len(report.GetLinks()) == 0 && report.GetPort() == nil || a.node == site.None {
		return nil // a server's own port is on the storage network, which its OSTs' loads stand for
	}
	if len(report.GetLinks()) > maxLinks {
		return fmt.Errorf("the report lists more than %d links", maxLinks)
	}
	if !slices.EqualFunc(a.inlets, report.GetLinks(), func(in inlet, rate *pb.LinkRate) bool { return in.direction == rate.GetDirection() }) {
		a.inlets = f.findInlets(a.node, report.GetLinks())
	}
	for i, rate := range report.GetLinks() {
		if in := a.inlets[i]; in.exists {
			err = firstOf(err, f.setLoad(in.link, rate.GetArrivingBytesPerSecond(), now))
		} else if rate.GetArrivingBytesPerSecond() != 0 { // the edge of a mesh has counters without a link
			err = firstOf(err, fmt.Errorf("the site has no link from direction %.20q to this node", rate.GetDirection()))
		}
	}
	if port := report.GetPort(); port != nil {
		err = firstOf(err, f.setLoad(f.site.Resource(site.KindInject, int(a.node)), port.GetSentBytesPerSecond(), now))
		err = firstOf(err, f.setLoad(f.site.Resource(site.KindEject, int(a.node)), port.GetReceivedBytesPerSecond(), now))
	}
	return err
}

// inlet is a direction that an agent reports on.
type inlet struct {
	direction string
	link      site.Resource
	exists    bool
}

func (f *Fleet) findInlets(node site.NodeID, rates []*pb.LinkRate) []inlet {
	inlets := make([]inlet, len(rates))
	for i, rate := range rates {
		if len(rate.GetDirection()) <= maxDirection {
			inlets[i].direction = unique.Make(rate.GetDirection()).Value()
		}
		inlets[i].link, inlets[i].exists = f.arrivingLink(node, rate.GetDirection())
	}
	return inlets
}

func firstOf(a, b error) error {
	if a != nil {
		return a
	}
	return b
}

// arrivingLink finds the link that brings a node the traffic of its neighbour in a direction:
// for "x+", that neighbour's link "x-". Nodes that share a place name the same link.
func (f *Fleet) arrivingLink(node site.NodeID, direction string) (site.Resource, bool) {
	var back string
	if axis, ok := strings.CutSuffix(direction, "+"); ok {
		back = axis + "-"
	} else if axis, ok := strings.CutSuffix(direction, "-"); ok {
		back = axis + "+"
	}
	out, ok := f.site.Fabric.LinkFrom(f.site.Nodes[node].Place, direction)
	if !ok {
		return 0, false
	}
	_, neighbour := f.site.Fabric.Ends(out)
	in, ok := f.site.Fabric.LinkFrom(neighbour, back)
	return site.Resource(in), ok && f.site.Fabric.Bandwidth(in) > 0
}

func (f *Fleet) checkRate(r site.Resource, rate float64) error {
	if math.IsNaN(rate) || rate < 0 || rate > implausible*f.bandwidth[r] {
		return fmt.Errorf("%s cannot carry %g bytes a second", f.site.Describe(r), rate)
	}
	return nil
}

func (f *Fleet) setLoad(r site.Resource, rate float64, now moment) error {
	err := f.checkRate(r, rate)
	if err == nil {
		f.load[r], f.heard[r] = math.Round(rate), now
	}
	return err
}

func (f *Fleet) takeRouter(a *agent, report *pb.RouterReport, now moment) error {
	if report == nil || report.ForwardedBytesPerSecond == nil {
		return nil
	}
	id, ok := f.site.Router(a.registration.GetName())
	if !ok {
		return nil // every LNet node has the counter
	}
	r := f.site.Resource(site.KindRouter, int(id))
	if err := f.setLoad(r, report.GetForwardedBytesPerSecond(), now); err != nil {
		return err
	}
	f.routerLow[id].add(f.load[r], now)
	return nil
}

// trough is the lowest rate of the last 6 to 12 seconds, which spans a report of job_stats.
type trough struct {
	current, previous float64
	started           moment
}

func (t *trough) add(rate float64, now moment) {
	if !t.started.within(6*time.Second, now) {
		t.previous, t.current, t.started = t.current, rate, now
	}
	t.current = min(t.current, rate)
}

func (t *trough) value() float64 { return min(t.current, t.previous) }
