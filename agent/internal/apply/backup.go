package apply

import (
	"errors"
	"slices"
	"strings"
	"time"

	"ostler.example/ostler/internal/lustre/lnetctl"
)

const (
	// settleTime is how long LNet is given to ask a new gateway who it is and what it reaches.
	// Until then the route shows as up, whatever the answer will be.
	settleTime = 3 * time.Second
	// proofLife is how long a gateway's answer to a ping counts.
	proofLife   = time.Second
	pingTimeout = time.Second
)

// probe is the outcome of a ping.
type probe struct {
	nids []string
	err  error
	at   time.Time
}

// reaches pings a route's gateway, unless it has just been pinged. The error wraps lnetctl.ErrUnanswered
// if the gateway is silent or is not on the route's net. One that is silent is tried only once in a pass.
func (p *pass) reaches(route lnetctl.Route) error {
	result, known := p.probes[route.Gateway]
	if !known || (result.err == nil && time.Since(result.at) > proofLife) {
		result.nids, result.err = p.tool.Ping(p.ctx, route.Gateway, pingTimeout)
		result.at = time.Now()
		p.probes[route.Gateway] = result
	}
	onNet := func(nid string) bool { return strings.HasSuffix(nid, "@"+route.Net) }
	if result.err == nil && route.Hops == 1 && !slices.ContainsFunc(result.nids, onNet) {
		return notOnNet(route)
	}
	return result.err
}

type notOnNet lnetctl.Route

func (n notOnNet) Error() string { return n.Gateway + " has no interface on " + n.Net }
func (notOnNet) Unwrap() error   { return lnetctl.ErrUnanswered }

// need is why a route is to be deleted, which decides how sure of another one must be.
type need int

const (
	toEvict   need = iota // its router is dead, and every moment counts
	toReorder             // it works, and comes back at once
	toRemove              // it works, and stays away
)

var (
	errNoOther   = errors.New("the net has no other live gateway")
	errUnsettled = errors.New("the net's other gateways are too new to be trusted")
)

// checkBackup returns nil if the node has a working route to the net without this one: a route that LNet
// has up, that the controller does not hold dead, and whose gateway answers now.
func (p *pass) checkBackup(net *netPlan, route lnetctl.Route, why need) error {
	verdict, settles := errNoOther, time.Time{}
	for _, other := range p.routesTo(net) {
		if !other.Up || net.isDead(other) || net.sameRouter(other, route) || (why == toRemove && net.removes(other)) {
			continue
		}
		settled := p.memory.seen.since(other).Add(settleTime)
		isNew := time.Now().Before(settled)
		if isNew && why != toEvict {
			settles = earliest(settles, settled)
			continue
		}
		// Where no ping can be sent, as while an earlier one hangs, LNet's word is enough to leave a dead router.
		verdict = p.reaches(other)
		if verdict == nil || (why == toEvict && !isNew && !errors.Is(verdict, lnetctl.ErrUnanswered)) {
			return nil
		}
		if p.stopIfSuperseded() != nil {
			break
		}
	}
	if !settles.IsZero() {
		p.resume = earliest(p.resume, settles)
		return errUnsettled
	}
	return verdict
}
