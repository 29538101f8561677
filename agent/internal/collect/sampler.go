package collect

import (
	"context"
	"fmt"
	"slices"
	"time"

	"ostler.example/ostler/internal/lustre"
	pb "ostler.example/ostler/proto/ostler/v1"
)

const (
	// patience is how long a round waits for one collector before it goes on to the next.
	patience = 100 * time.Millisecond
	// readLimit is how long a collector may be stuck on a file before it has timed out.
	readLimit = 4 * time.Second
	// inventoryRounds is how many rounds pass between looks at the mounts, which can be thousands.
	inventoryRounds = 3
)

// The names of collectors that others refer to.
const (
	nameGemini     = "gemini"
	nameSlingshot  = "slingshot"
	nameInfiniBand = "infiniband"
	nameNetdev     = "netdev"
	nameDevices    = "lnetdevices"
	nameRouter     = "router"
	nameOSS        = "obdfilter"
	nameClient     = "osc"
	nameMDS        = "osp"
	nameMDT        = "mdt"
	nameInventory  = "inventory"
	nameSurvey     = "survey"
)

// Sampler runs a node's collectors. One that hangs holds up no other, and is not started again
// until it has returned. A Sampler is for use by one goroutine.
type Sampler struct {
	// Patient makes a round wait for each collector until it has returned or timed out.
	Patient bool

	node     Node
	role     string
	slots    []slot
	survey   survey
	timing   bool
	finished chan Result
	rounds   int
	news     bool // of a collector's state
}

// slot is a collector and how it has fared.
type slot struct {
	name      string
	collector collector
	started   time.Time // zero unless it is running
	state     pb.CollectorState
	detail    string
}

// Result is the work of one collector.
type Result struct {
	slot   *slot
	report *pb.Report
	err    error
}

// NewSampler returns a sampler for a node whose role is not yet known.
func NewSampler(node Node) *Sampler {
	s := &Sampler{node: node}
	devices := &lnetDevices{}
	s.slots = []slot{
		{name: nameDevices, collector: devices},
		{name: nameRouter, collector: &router{devices: devices}},
		{name: nameOSS, collector: &obdfilter{}},
		{name: nameGemini, collector: &gemini{}},
		{name: nameSlingshot, collector: &slingshot{}},
		{name: nameInfiniBand, collector: &infiniband{}},
		{name: nameNetdev, collector: &netdev{}},
		{name: nameMDS, collector: osp{}},
		{name: nameMDT, collector: &mdt{}},
		{name: nameClient, collector: &osc{}},
		{name: nameInventory, collector: inventory{}},
		{name: nameSurvey, collector: &s.survey},
	}
	s.finished = make(chan Result, len(s.slots))
	return s
}

// SetRole leaves out the collectors that a node of this role has no use for. With "", all run.
func (s *Sampler) SetRole(role string) { s.role = role }

// SetSurvey names the file systems to survey. Their findings are in the next report,
// but a file system is surveyed at most once a minute however often it is named.
func (s *Sampler) SetSurvey(filesystems []string) { s.survey.order(filesystems) }

// SetTiming says whether to time the node's own reads and writes on each OST.
func (s *Sampler) SetTiming(timing bool) { s.timing = timing }

// SetOwner sets Node.Owner. Call it before the first sample.
func (s *Sampler) SetOwner(owner func(ost, parameter string) pb.OstFlag) { s.node.Owner = owner }

// Surveying reports whether any file system is to be surveyed.
func (s *Sampler) Surveying() bool {
	filesystems, _ := s.survey.ordered()
	return len(filesystems) > 0
}

// Sample runs every collector that is due, and adds to the report what they find without delay.
// What they find later comes from Late.
func (s *Sampler) Sample(ctx context.Context, report *pb.Report) {
	for i := range s.slots {
		slot := &s.slots[i]
		switch {
		case !s.wanted(slot.name):
			s.setState(slot, pb.CollectorState_COLLECTOR_STATE_UNSPECIFIED, "")
		case slot.name == nameInventory && s.rounds%inventoryRounds != 0:
		default:
			s.run(ctx, slot, report)
		}
	}
	s.rounds++
}

// SampleRouter is Sample for the router's collector alone.
func (s *Sampler) SampleRouter(ctx context.Context, report *pb.Report) {
	s.run(ctx, s.slot(nameRouter), report)
}

// SampleSurvey is Sample for the survey alone.
func (s *Sampler) SampleSurvey(ctx context.Context, report *pb.Report) {
	if s.Surveying() {
		s.run(ctx, s.slot(nameSurvey), report)
	}
}

// Late delivers the results that a round did not wait for. Pass each to Add.
func (s *Sampler) Late() <-chan Result { return s.finished }

// Add takes a collector's result into a report.
func (s *Sampler) Add(result Result, report *pb.Report) {
	result.slot.started = time.Time{}
	state, detail := classify(result.err)
	s.setState(result.slot, state, detail)
	from := result.report
	report.Osts = append(report.Osts, from.Osts...)
	report.Mdts = append(report.Mdts, from.Mdts...)
	report.Pools = append(report.Pools, from.Pools...)
	if len(from.Links) > 0 {
		report.Links = from.Links
	}
	if from.Port != nil {
		report.Port = from.Port
	}
	if from.Router != nil {
		report.Router = from.Router
	}
	if from.Inventory != nil {
		report.Inventory = from.Inventory
	}
}

// Statuses returns how each collector that is in use has fared.
func (s *Sampler) Statuses() []*pb.CollectorStatus {
	var statuses []*pb.CollectorStatus
	for _, slot := range s.slots {
		if slot.state != pb.CollectorState_COLLECTOR_STATE_UNSPECIFIED {
			statuses = append(statuses, &pb.CollectorStatus{Name: slot.name, State: slot.state, Detail: slot.detail})
		}
	}
	return statuses
}

// NewStatuses is Statuses if any has changed since it was last called, and otherwise nil.
func (s *Sampler) NewStatuses() []*pb.CollectorStatus {
	if !s.news {
		return nil
	}
	s.news = false
	return s.Statuses()
}

func (s *Sampler) setState(slot *slot, state pb.CollectorState, detail string) {
	if slot.state != state || slot.detail != detail {
		slot.state, slot.detail, s.news = state, detail, true
	}
}

func (s *Sampler) slot(name string) *slot {
	return &s.slots[slices.IndexFunc(s.slots, func(slot slot) bool { return slot.name == name })]
}

// wanted reports whether a collector has work on this node. It goes by the
// states of collectors that come earlier in a round.
func (s *Sampler) wanted(name string) bool {
	// A kind of port that is there but unreadable must not let the management network stand in for it.
	lacks := func(name string) bool { return s.slot(name).state == pb.CollectorState_COLLECTOR_STATE_ABSENT }
	named := len(s.node.Ports) > 0
	switch name {
	case nameDevices, nameRouter:
		return s.role == "router" || s.role == ""
	case nameOSS, nameMDS, nameMDT:
		return s.role != "compute" && s.role != "router"
	case nameSlingshot:
		// Only the site can say which of a router's ports face the fabric.
		return named || s.role != "router" && lacks(nameGemini)
	case nameInfiniBand:
		return lacks(nameSlingshot)
	case nameNetdev:
		return lacks(nameInfiniBand)
	case nameClient:
		return s.timing
	case nameSurvey:
		return s.Surveying()
	}
	return true
}

func (s *Sampler) run(ctx context.Context, slot *slot, report *pb.Report) {
	if !slot.started.IsZero() {
		s.noteIfHung(slot)
		return
	}
	slot.started = time.Now()
	go func() {
		result := Result{slot: slot, report: &pb.Report{}}
		defer func() {
			// The agent also keeps the node's routes, so a file that trips a parser must not end it.
			if cause := recover(); cause != nil {
				result.report, result.err = &pb.Report{}, fmt.Errorf("panic: %v", cause)
			}
			s.finished <- result
		}()
		result.err = slot.collector.collect(ctx, &s.node, result.report)
	}()
	wait := patience
	if s.Patient {
		wait = s.limit(slot)
	}
	s.await(ctx, slot, wait, report)
	s.noteIfHung(slot)
}

// await takes in results until one collector has returned, or for so long.
func (s *Sampler) await(ctx context.Context, slot *slot, wait time.Duration, report *pb.Report) {
	timer := time.NewTimer(wait)
	defer timer.Stop()
	for !slot.started.IsZero() {
		select {
		case result := <-s.finished:
			s.Add(result, report)
		case <-timer.C:
			return
		case <-ctx.Done():
			return
		}
	}
}

func (s *Sampler) limit(slot *slot) time.Duration {
	if slot.name != nameSurvey {
		return readLimit
	}
	filesystems, _ := s.survey.ordered()
	return readLimit + time.Duration(len(filesystems))*dfTimeout
}

func (s *Sampler) noteIfHung(slot *slot) {
	if limit := s.limit(slot); !slot.started.IsZero() && time.Since(slot.started) >= limit {
		state, detail := classify(fmt.Errorf("a read %w: no answer within %v", lustre.ErrTimedOut, limit))
		s.setState(slot, state, detail)
	}
}
