// Package rollout is the state machine with which the leader manages routers and routes. It weighs the evidence
// of routers' health, says which resources each agent should hold, and follows every change until LNet shows it.
//
// A Machine has no clock, lock or goroutine, and does no I/O. Its caller tells it what has happened and when,
// calls Tick many times a second, and after each call carries out what Ready returns.
//
// A failover is in health.go. A router that falls silent, instead of reporting its fault, is first pinged by other
// nodes (pings.go). The rest is slower work: route plans (plans.go), drains (drain.go), checks of a returning
// router (trial.go) and steering (steer.go). Each of these changes what some nodes should hold, and resources.go
// sends that and follows their acknowledgements.
package rollout

import (
	"errors"
	"iter"
	"slices"
	"time"

	"ostler.example/ostler/internal/resource"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/telemetry"
)

// reviewEvery limits how often all nodes are looked over. Failover does not wait for that.
const reviewEvery = 250 * time.Millisecond

// Config is what a Machine needs.
type Config struct {
	Site   *site.Site
	Limits route.Limits
	// RedialTime is how long a client's agent may wait before it connects again.
	RedialTime time.Duration
	// Stored holds every stored key that starts with Prefix.
	Stored map[string][]byte
	// Nodes yields those whose agents have registered with earlier leaders.
	Nodes iter.Seq[*telemetry.Node]
	// FirstPing numbers the first ping. It must differ widely between terms, since an answer may outlive its term.
	FirstPing uint64
}

// Ready is the work that a Machine hands to its caller.
type Ready struct {
	// Sends is for single agents, and Broadcast for all of them.
	Sends     []Send
	Broadcast []Resource
	// Writes is to be stored. Nothing that is sent waits for it, so failover goes on without etcd.
	Writes []Write
	// Tasks is to be computed elsewhere, so that it does not hold up a failover.
	Tasks []Task
	// Answers ends requests.
	Answers []Answer
	// InForce is set when the planner has to be told of other routers or routes.
	InForce *InForce
	// Failovers holds how long each failover took that has just ended.
	Failovers []time.Duration
	Log       []string
}

// Request numbers a call of Propose, Record or Steer. Each gets one Answer, in the same Ready or a later one.
type Request uint64

// Answer is the outcome of a Request.
type Answer struct {
	Request Request
	Err     error
}

// Task is work that takes too long to do between two reports.
type Task struct {
	// Compute may run on any goroutine.
	Compute func()
	// Finish is to be called afterwards like a method of the Machine, even if Compute has panicked.
	Finish func(now time.Time)
}

// recurring is a Task that is started again and again, but never twice at once.
type recurring struct {
	// due says that something has changed since the last run began.
	due, running bool
	restUntil    time.Time
}

// startIfDue hands out a Task that runs compute on a Snapshot. The function that compute returns is then called like a
// method of the Machine, and may change it. Each run is followed by a rest four times as long, which keeps the work to
// a fifth of a core.
func (m *Machine) startIfDue(r *recurring, compute func(*Snapshot) (finish func())) {
	if !r.due || r.running || m.now.Before(r.restUntil) {
		return
	}
	r.due, r.running = false, true
	snapshot := m.Snapshot(m.now)
	finish := func() { r.due = true } // A run that does not reach its end is made again.
	m.ready.Tasks = append(m.ready.Tasks, Task{
		Compute: func() { finish = compute(snapshot) },
		Finish: func(now time.Time) {
			m.now, r.running, r.restUntil = now, false, now.Add(max(reviewEvery, 4*now.Sub(snapshot.now)))
			finish()
		},
	})
}

// Errors of requests wrap one of these, which says whose fault it is.
var (
	ErrInvalid   = errors.New("the request is malformed")
	ErrNotFound  = errors.New("the site has no such node")
	ErrRefused   = errors.New("the change is not safe now")
	ErrDamaged   = errors.New("stored data is damaged")
	ErrNotStored = errors.New("the change could not be stored")
)

// failure is an error of one of those kinds, with a message of its own.
type failure struct {
	kind    error
	message string
}

func (f failure) Error() string { return f.message }
func (f failure) Unwrap() error { return f.kind }

// Machine lives for one leader's term and one site. It is not safe for use by several goroutines.
type Machine struct {
	// Snapshot copies only state.
	state
	ready       Ready
	lastRequest Request

	monitor   *route.Monitor
	probes    probes
	failovers []*failover
	outbox    outbox
	grouping  grouping
	jobs      map[string]*steering
	inForce   InForce
	store     storage
	record    record

	// reviewDue says that something has happened which may let a waiting step go on.
	reviewDue  bool
	lastReview time.Time
	drainCheck recurring
	lastLeft   time.Time // when an agent last disconnected
}

// New takes up what earlier leaders stored. Its first Ready has InForce set.
func New(now time.Time, config Config) (*Machine, error) {
	m := &Machine{state: newState(now, config), jobs: map[string]*steering{}}
	m.probes.lastID, m.outbox.usualOrders = config.FirstPing, map[[2]bool]*orders{}
	if err := m.load(config.Stored); err != nil {
		return nil, err
	}
	for registered := range config.Nodes {
		// The registered NIDs are ignored, since the stored ones are newer and have been checked.
		if n := m.node(registered.Name); n != nil {
			n.agent, n.before214 = registered, route.Older(registered.LustreVersion, 14)
		}
	}
	m.routerAddressesChanged()
	m.updateStates()
	m.setGroups(m.group(false))
	m.grouping.due = true // The servers' plans take longer, and are left to a Task.
	return m, nil
}

// Ready returns the work that has gathered since it was last called.
func (m *Machine) Ready() Ready {
	ready := m.ready
	m.ready = Ready{}
	return ready
}

// Tick lets time pass, and acts on all that has happened since the last one.
func (m *Machine) Tick(now time.Time) {
	m.now = now
	// Routers come first, so that the pings and resources which their verdicts call for leave in this same tick.
	m.watchRouters()
	m.expireJobs()
	m.sendPings()
	m.sendResources()
	m.confirmJobs()
	if m.reviewDue && now.Sub(m.lastReview) >= reviewEvery {
		m.review()
	}
	m.startIfDue(&m.drainCheck, m.checkDrains)
	m.startIfDue(&m.grouping.recurring, m.regroup)
	m.saveDocuments(false)
}

// review looks over what all nodes have reported, and takes the steps that were waiting for it.
func (m *Machine) review() {
	// Steps that wait for an absent agent go on once it is no longer expected back.
	m.lastReview, m.reviewDue = m.now, m.mayBeReturning(m.lastLeft)
	m.countComplaints()
	m.publishServerRouters()
	m.timeFailovers()
	m.drainCheck.due = slices.ContainsFunc(m.routers, func(r router) bool { return r.drain.unfinished() })
	m.advanceClients()
}

func (m *Machine) newRequest() Request {
	m.lastRequest++
	return m.lastRequest
}

func (m *Machine) answer(request Request, err error) {
	m.ready.Answers = append(m.ready.Answers, Answer{request, err})
}

// Send is what one agent is to be sent.
type Send struct {
	Node      string
	Resources []Resource
	// Pings holds every ping that the node has yet to answer, or is nil if there is no new one.
	Pings []Ping
}

// Resource is one version of a resource.
type Resource struct {
	Kind resource.Kind
	// Sequence rises with each version that a Machine makes, of any kind.
	Sequence uint64
	Body     *resource.Body
	// HashOnly says that the body's data is to be left out.
	HashOnly bool
	// Expires is when the agent is to undo the resource by itself, or zero for never.
	Expires time.Time
}
