package resource

import (
	"errors"
	"slices"

	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
)

// Routers lists the site's routers and storage nets. The other kinds name both by their places in these lists.
type Routers struct {
	// Site identifies the order of the routers and nets. Resources fit together only if they agree on it.
	Site string `json:"site"`
	// NIDs holds each router's addresses, primary first.
	NIDs [][]string `json:"nids"`
	Nets []site.Net `json:"nets"`
}

// Health is the state of all routers. It also carries Frozen, which stops every change on every node.
type Health struct {
	Site   string `json:"site"`
	Frozen bool   `json:"frozen,omitempty"`
	// Out holds the routers that are out of service. All others are up.
	Out map[site.RouterID]Outage `json:"out,omitempty"`
}

// Outage says how nodes are to treat a router that is out of service.
type Outage struct {
	// Suspect marks a router that may still work, and so is a better last resort than one that is down.
	Suspect bool `json:"suspect,omitempty"`
	// Stage is Demoted, its zero value, unless the router is being drained.
	Stage DrainStage `json:"stage,omitempty"`
}

// DrainStage says who has to delete their routes through a router. Stages are stored by number.
type DrainStage int

// The stages of a drain. A router that has failed stays at the first.
const (
	Demoted           DrainStage = iota // Both sides put the router behind all others.
	RemovedOnClients                    // Clients delete their routes.
	RemovedEverywhere                   // Servers do too, once no client can send through it.
)

// States returns the state of each of a site's routers, as package route takes them.
func (h *Health) States(routers int) []site.RouterState {
	states := slices.Repeat([]site.RouterState{site.RouterUp}, routers)
	for id, outage := range h.Out {
		states[id] = site.RouterDown
		if outage.Suspect {
			states[id] = site.RouterSuspect
		}
	}
	return states
}

// Plan is the part of the route plan that concerns one node. It does not depend on routers' health.
type Plan struct {
	Site string `json:"site"`
	// Apply is false for a node that only observes.
	Apply bool `json:"apply,omitempty"`
	// Standby is the priority of a route that is installed only so that the other side may use it.
	Standby int `json:"standby,omitempty"`

	// ClientNet is the net by which a client reaches routers.
	ClientNet string `json:"client_net,omitempty"`
	// Held is the routes that a client uses. Next is those of a newer plan, which it keeps on standby.
	Held Table `json:"held,omitempty"`
	Next Table `json:"next,omitempty"`

	// Server is set for a server, with the net that it stands on and the clients that it must follow.
	Server bool       `json:"server,omitempty"`
	Net    site.NetID `json:"net,omitempty"`
	Groups []Group    `json:"groups,omitempty"`
}

// Group is clients of one client net that have equal routes to a server's net.
type Group struct {
	ClientNet string     `json:"client_net"`
	Routes    route.List `json:"routes"`
	// Clients holds their NIDs, as LNet's ranges.
	Clients []string `json:"clients"`
	// Applies says that their agents change their routes, and so find others when all of these are out.
	Applies bool `json:"applies,omitempty"`
	// Followed says that the server is to choose the routers that these clients choose.
	Followed bool `json:"followed,omitempty"`
}

// Orders is what one node does beside following the plan.
type Orders struct {
	Site string `json:"site"`
	// Trim has a client delete the routes to managed nets that it no longer needs.
	Trim bool `json:"trim,omitempty"`
	// UDSP says that a server is known to have selection rules.
	UDSP  bool   `json:"udsp,omitempty"`
	Loans []Loan `json:"loans,omitempty"`
	Trial *Trial `json:"trial,omitempty"`
}

// Loan lends routers of a net to a job. A client adds routes through them, and a server adds a rule.
type Loan struct {
	Job     string          `json:"job"`
	Net     site.NetID      `json:"net"`
	Routers []site.RouterID `json:"routers"`
	// Clients holds the NIDs of the job's nodes, as LNet's ranges. Only servers are given them.
	Clients []string `json:"clients,omitempty"`
}

// Trial has a node prefer a returning router for a moment, so that its pings test that router.
type Trial struct {
	Router site.RouterID `json:"router"`
	// Nets names the far nets on which it is tested.
	Nets []string `json:"nets"`
	// Clients holds the NIDs of the client that a server pings.
	Clients []string `json:"clients,omitempty"`
	// Seconds is how long the controller waits for the outcome. The agent ends the trial by itself soon after.
	Seconds int `json:"seconds"`
}

// These bound Trial.Seconds. A router on trial may forward nothing, and then the node's traffic stalls. Even the
// longest trial is shorter than LNet takes to notice a silent router, which Lustre's clients survive.
const ShortestTrial, LongestTrial = 10, 40

// Set is the resources from which one node's routes follow.
type Set struct {
	Routers *Routers
	Health  *Health
	Plan    *Plan
	Orders  *Orders
}

// Fits reports whether the resources are all of one site. After the site has changed, they are not until
// the last of the new ones has come.
func (s Set) Fits() bool {
	return s.Health.Site == s.Routers.Site && s.Plan.Site == s.Routers.Site && s.Orders.Site == s.Routers.Site
}

// Check refuses a set that names a router or a net which does not exist. The other methods rely on it.
func (s Set) Check() error {
	var routers []site.RouterID
	var nets []site.NetID
	for _, net := range s.Routers.Nets {
		routers = append(routers, net.Routers...)
	}
	for id := range s.Health.Out {
		routers = append(routers, id)
	}
	for _, table := range []Table{s.Plan.Held, s.Plan.Next} {
		for _, list := range table {
			routers = append(routers, list.Routers()...)
		}
	}
	for _, group := range s.Plan.Groups {
		routers, nets = append(routers, group.Routes.Routers()...), append(nets, s.Plan.Net)
	}
	for _, loan := range s.Orders.Loans {
		routers, nets = append(routers, loan.Routers...), append(nets, loan.Net)
	}
	if s.Orders.Trial != nil {
		routers = append(routers, s.Orders.Trial.Router)
	}
	if slices.ContainsFunc(routers, func(id site.RouterID) bool { return id < 0 || int(id) >= len(s.Routers.NIDs) }) ||
		slices.ContainsFunc(nets, func(id site.NetID) bool { return id < 0 || int(id) >= len(s.Routers.Nets) }) {
		return errors.New("it names a router or a net that the site does not have")
	}
	return nil
}
