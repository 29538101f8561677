package apply

import (
	"sync"

	"google.golang.org/protobuf/proto"

	pb "ostler.example/ostler/proto/ostler/v1"
)

// outbox holds what the agent has yet to tell the controller.
type outbox struct {
	updates chan struct{}

	mu      sync.Mutex
	status  *pb.RouteStatus // never changed in place, since Take hands it out
	changed bool
	pings   []*pb.PingResult
}

func (o *outbox) setStatus(status *pb.RouteStatus) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !proto.Equal(o.status, status) {
		o.status, o.changed = status, true
		signal(o.updates)
	}
}

// setAccepted tells of a share whose pass is taking long.
func (o *outbox) setAccepted(version *pb.Version) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.status != nil && newer(version, o.status.Accepted) {
		o.status, o.changed = proto.CloneOf(o.status), true
		o.status.Accepted = version
		signal(o.updates)
	}
}

func (o *outbox) addPing(result *pb.PingResult) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.pings = append(o.pings[max(0, len(o.pings)+1-maxPings):], result)
	signal(o.updates)
}

func (o *outbox) take() (status *pb.RouteStatus, pings []*pb.PingResult) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.changed {
		status = o.status
	}
	pings, o.pings, o.changed = o.pings, nil, false
	return status, pings
}

func (o *outbox) resend() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.changed, o.pings = true, nil
	signal(o.updates)
}
