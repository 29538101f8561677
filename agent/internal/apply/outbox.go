package apply

import (
	"cmp"
	"sync"

	"google.golang.org/protobuf/proto"

	"ostler.example/ostler/internal/resource"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// outbox holds what the agent has yet to tell the controller.
type outbox struct {
	updates chan struct{}

	mu sync.Mutex
	// acks is how far each kind has come, and told what the controller was last told of that.
	acks, told [resource.KindLimit]ack
	// table is relative to the accepted resources. It is nil while it is not known for those.
	table     *pb.RouteTable
	tableTold bool
	pings     []*pb.PingResult
}

// ack is a pb.Ack that can be compared. Versions are never changed, so it compares their addresses.
type ack struct {
	accepted, applied, missing *pb.Version
	refusal, problem           string
}

// setReceipt is the inbox's part of an acknowledgement: a version whose body is missing, or why one was refused.
func (o *outbox) setReceipt(kind resource.Kind, missing *pb.Version, refusal string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.acks[kind].missing, o.acks[kind].refusal = missing, refusal
	signal(o.updates)
}

// setAccepted tells of resources whose pass is taking long.
func (o *outbox) setAccepted(accepted []*held) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.accept(accepted)
	signal(o.updates)
}

func (o *outbox) accept(accepted []*held) {
	for _, h := range accepted {
		if o.acks[h.kind].accepted != h.version {
			o.acks[h.kind].accepted, o.table = h.version, nil
		}
	}
}

// setRoutes tells what came of a pass over the routes. Its problem is given with the plan.
func (o *outbox) setRoutes(accepted, applied []*held, problem string, table *pb.RouteTable) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.accept(accepted)
	for _, h := range applied {
		o.acks[h.kind].applied = h.version
	}
	o.acks[resource.KindPlan].problem = problem
	o.table, o.tableTold = table, o.tableTold && proto.Equal(o.table, table)
	signal(o.updates)
}

// setMarks tells how far the OSTs' flags have come.
func (o *outbox) setMarks(accepted, applied *pb.Version, problem string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	a := &o.acks[resource.KindMarks]
	if a.accepted != accepted || a.applied != applied || a.problem != problem {
		a.accepted, a.applied, a.problem = accepted, applied, problem
		signal(o.updates)
	}
}

// forgetAcks is for a controller that remembers nothing.
func (o *outbox) forgetAcks() {
	o.mu.Lock()
	defer o.mu.Unlock()
	clear(o.acks[:])
	clear(o.told[:])
	o.table = nil
}

func (o *outbox) addPing(result *pb.PingResult) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.pings = append(o.pings[max(0, len(o.pings)+1-maxPings):], result)
	signal(o.updates)
}

func (o *outbox) take() *pb.Report {
	o.mu.Lock()
	defer o.mu.Unlock()
	report := &pb.Report{Pings: o.pings}
	for kind, a := range o.acks {
		if a != o.told[kind] {
			report.Acks = append(report.Acks, &pb.Ack{
				Kind: pb.ResourceKind(kind), Accepted: a.accepted, Applied: a.applied, Missing: a.missing, Problem: cmp.Or(a.refusal, a.problem),
			})
		}
	}
	if !o.tableTold {
		report.Table = o.table
	}
	o.told, o.tableTold, o.pings = o.acks, true, nil
	if report.Table == nil && len(report.Acks) == 0 && len(report.Pings) == 0 {
		return nil
	}
	return report
}
