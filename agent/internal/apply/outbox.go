package apply

import (
	"sync"

	"google.golang.org/protobuf/proto"

	"ostler.example/ostler/internal/lustre/lnetctl"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// smallTable is the most routes that are sent unasked. A larger table is likely to be that of many other nodes too.
const smallTable = 32

// outbox holds what the agent has yet to tell the controller.
type outbox struct {
	updates chan struct{}

	mu      sync.Mutex
	status  *pb.RouteStatus // without its table
	table   *lnetctl.Table  // nil if it is unreadable
	changed bool
	asked   bool // for the table's routes
	lacking *pb.LackingNets
	pings   []*pb.PingResult
}

func (o *outbox) setStatus(status *pb.RouteStatus, table *lnetctl.Table) {
	o.mu.Lock()
	defer o.mu.Unlock()
	sameTable := o.table == table || o.table != nil && table != nil && o.table.Digest == table.Digest
	if !sameTable || !proto.Equal(o.status, status) {
		o.changed = true
		signal(o.updates)
	}
	o.status, o.table = status, table
}

// setAccepted tells of a share whose pass is taking long.
func (o *outbox) setAccepted(version *pb.Version) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.status != nil && newer(version, o.status.Accepted) {
		o.status.Accepted, o.changed = version, true
		signal(o.updates)
	}
}

func (o *outbox) setLacking(lacking *pb.LackingNets) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.lacking = lacking
	signal(o.updates)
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
	report := &pb.Report{Pings: o.pings, Lacking: o.lacking}
	if o.changed && o.status != nil {
		report.Routes = o.statusWithTable()
		o.changed, o.asked = false, false
	}
	o.pings, o.lacking = nil, nil
	if report.Routes == nil && report.Lacking == nil && len(report.Pings) == 0 {
		return nil
	}
	return report
}

func (o *outbox) statusWithTable() *pb.RouteStatus {
	status := proto.CloneOf(o.status)
	switch {
	case o.table == nil:
	case len(o.table.Routes) > smallTable && !o.asked:
		status.TableDigest = o.table.Digest[:]
	default:
		for _, route := range o.table.Routes {
			status.Routes = append(status.Routes, &pb.Route{Net: route.Net, Gateway: route.Gateway, Priority: route.Priority, Up: route.Up})
		}
	}
	return status
}

func (o *outbox) resend() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.changed, o.asked, o.lacking, o.pings = true, false, nil, nil
	signal(o.updates)
}

func (o *outbox) spellOut() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.changed, o.asked = true, true
	signal(o.updates)
}
