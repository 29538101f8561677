package routing

import (
	"context"
	"errors"
	"maps"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"ostler.example/ostler/controller/internal/auth"
	"ostler.example/ostler/controller/internal/store"
	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/route"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// settings is what administrators have decided. Its zero value only observes.
type settings struct {
	// Plans is those that were applied and not rolled back, oldest first. Before them came the site's table.
	Plans    []uint64 `json:"plans,omitempty"`
	LastPlan uint64   `json:"last_plan,omitempty"`
	Frozen   bool     `json:"frozen,omitempty"`
	// Applying is for every node but the Exceptions, a host list.
	Applying   bool                  `json:"applying,omitempty"`
	Exceptions string                `json:"exceptions,omitempty"`
	Drains     map[string]drainOrder `json:"drains,omitempty"`

	adding *plan // to be stored together with these settings
}

func (s *settings) plan() uint64 {
	if len(s.Plans) == 0 {
		return 0
	}
	return s.Plans[len(s.Plans)-1]
}

func (s *settings) describeApplying() string {
	switch {
	case s.Applying && s.Exceptions == "":
		return "all nodes"
	case s.Applying:
		return "all nodes but " + s.Exceptions
	case s.Exceptions == "":
		return "no node"
	}
	return s.Exceptions
}

// change stores new settings with an entry in the record, and only then puts them in force. edit runs
// under the Manager's lock; it returns what it did in words, or "" if there was nothing to do.
func (m *Manager) change(ctx context.Context, reason string, edit func(next *settings) (string, error)) error {
	if len(reason) > maxReason {
		return status.Errorf(codes.InvalidArgument, "the reason has %d bytes; the limit is %d", len(reason), maxReason)
	}
	release, err := m.startWriting(ctx)
	if err != nil {
		return err
	}
	defer release()

	m.mu.Lock()
	next := m.settings
	next.Plans, next.Drains = slices.Clone(next.Plans), map[string]drainOrder{}
	maps.Copy(next.Drains, m.settings.Drains)
	what, err := edit(&next)
	if err != nil || what == "" {
		m.mu.Unlock()
		return err
	}
	if reason != "" {
		what += ": " + reason
	}
	entry, changes := m.record.prepare(auth.Caller(ctx).String(), what)
	unused := m.unusedPlans(&next)
	m.mu.Unlock()

	changes = append(changes, store.Change{Key: settingsKey, Value: encode(next)})
	if p := next.adding; p != nil {
		changes = append(changes, store.Change{Key: planKey(p.id), Value: encode(p.stored)})
	}
	for _, id := range unused {
		changes = append(changes, store.Change{Key: planKey(id)})
	}
	if err := m.write(ctx, changes...); errors.Is(err, store.ErrDeposed) {
		return status.Error(codes.Unavailable, err.Error())
	} else if err != nil {
		return status.Errorf(codes.Unavailable, "the change could not be stored, and is not in force; try again: %v", err)
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if p := next.adding; p != nil {
		m.plans[p.id], next.adding = p, nil
	}
	for _, id := range unused {
		delete(m.plans, id)
	}
	m.settings = next
	m.record.commit(entry)
	m.log.Info("routes changed", "who", entry.Who, "what", entry.What)
	m.followSettings()
	m.publishStates()
	m.regroup()
	return nil
}

func (m *Manager) startWriting(ctx context.Context) (release func(), err error) {
	select {
	case m.writing <- struct{}{}:
		return func() { <-m.writing }, nil
	case <-ctx.Done():
		return nil, status.FromContextError(ctx.Err()).Err()
	}
}

func (m *Manager) followSettings() {
	previous := m.current
	m.current = m.plans[m.settings.plan()]
	m.standby = max(m.standby, route.Standby(m.site.Routes, m.current.index.Table))
	for _, n := range m.followers {
		n.enabled = m.settings.Applying
		n.trimming = n.trimming && m.current == previous
	}
	// The list was written by hostlist.Compress, so it is sound.
	_ = hostlist.Each(m.settings.Exceptions, func(name []byte) {
		if n := m.byName[string(name)]; n != nil {
			n.enabled = !m.settings.Applying
		}
	})
	m.followDrains()
}

// SetApplying implements pb.RouteServiceServer.
func (m *Manager) SetApplying(ctx context.Context, request *pb.SetApplyingRequest) (*pb.SetApplyingResponse, error) {
	chosen, err := hostlist.Expand(request.GetNodes())
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	wanted := map[*node]bool{}
	for _, name := range chosen {
		n := m.byName[name]
		if n == nil || !n.isClient() && !m.managedServer(n) {
			return nil, status.Errorf(codes.NotFound, "%q is neither a client of site %s nor a server whose routes ostler manages", name, m.site.Name)
		}
		wanted[n] = true
	}
	response := &pb.SetApplyingResponse{}
	err = m.change(ctx, request.GetReason(), func(next *settings) (string, error) {
		var exceptions []*node
		if len(wanted) == 0 {
			next.Applying = request.GetOn()
		} else {
			for _, n := range m.followers {
				if wanted[n] && request.GetOn() != next.Applying || !wanted[n] && n.enabled != next.Applying {
					exceptions = append(exceptions, n)
				}
			}
		}
		next.Exceptions = names(exceptions)
		if response.Applying = next.describeApplying(); response.Applying == m.settings.describeApplying() {
			return "", nil
		}
		return "apply routes on " + route.Abridge(response.Applying), nil
	})
	if err != nil {
		return nil, err
	}
	return response, nil
}

func (m *Manager) managedServer(n *node) bool {
	return n.server >= 0 && m.site.Nets[m.site.Servers[n.server].Net].Managed
}

// SetFrozen implements pb.RouteServiceServer.
func (m *Manager) SetFrozen(ctx context.Context, request *pb.SetFrozenRequest) (*pb.SetFrozenResponse, error) {
	err := m.change(ctx, request.GetReason(), func(next *settings) (string, error) {
		if next.Frozen == request.GetFrozen() {
			return "", nil
		}
		if next.Frozen = request.GetFrozen(); next.Frozen {
			return "freeze", nil
		}
		return "thaw", nil
	})
	if err != nil {
		return nil, err
	}
	return &pb.SetFrozenResponse{}, nil
}
