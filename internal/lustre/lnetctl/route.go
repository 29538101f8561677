package lnetctl

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"ostler.example/ostler/internal/nid"
)

// MaxPriority is the worst priority that every version of the tool takes.
const MaxPriority = math.MaxInt32

// Route is one line of a node's table.
type Route struct {
	Net     string
	Gateway string
	// Hops is 1 to 255, or 0 if it was not given. LNet notices a router's dead far side only at one hop.
	Hops int
	// The live routes with the lowest number carry the traffic.
	Priority uint32
	// Up is LNet's belief. A new route is up before any check, and a silent router stays up for a minute.
	Up bool
}

// ParseRoutes reads the output of "lnetctl route show -v", and spells gateways as NID.String does.
func ParseRoutes(text []byte) ([]Route, error) {
	entries, err := records(text, "route", "net", "gateway", "hop", "priority", "state")
	if err != nil {
		return nil, err
	}
	return routesOf(entries)
}

// parseRoutesFile reads the rows of net, hops, priority, state and gateway that follow the file's two headings.
func parseRoutesFile(text []byte) ([]Route, error) {
	var entries []record
	for line := range strings.Lines(string(text)) {
		switch words := strings.Fields(line); {
		case len(words) == 0 || words[0] == "Routing" || words[0] == "net":
		case len(words) == 5:
			entries = append(entries, record{words[0], words[4], words[1], words[2], words[3]})
		default:
			return nil, fmt.Errorf("LNet's routes file has the row %q", excerpt(line))
		}
	}
	return routesOf(entries)
}

// routesOf takes each route's net, gateway, hops, priority and state.
func routesOf(entries []record) ([]Route, error) {
	routes := make([]Route, len(entries))
	for i, entry := range entries {
		hops, hopsErr := strconv.ParseInt(entry[2], 10, 64)
		priority, priorityErr := strconv.ParseInt(entry[3], 10, 64)
		net, gateway, state := entry[0], entry[1], entry[4]
		if hopsErr != nil || priorityErr != nil || net == "" || gateway == "" || (state != "up" && state != "down") {
			return nil, fmt.Errorf("lnetctl route show: route %d lacks its net, gateway, hop, priority or state", i+1)
		}
		if hops < 1 || hops > 255 {
			hops = 0
		}
		if parsed, err := nid.Parse(gateway); err == nil {
			gateway = parsed.String()
		}
		routes[i] = Route{net, gateway, int(hops), uint32(priority), state == "up"}
	}
	slices.SortFunc(routes, CompareRoutes)
	return routes, nil
}

// CompareRoutes orders routes by net and gateway.
func CompareRoutes(a, b Route) int {
	if a.Net != b.Net {
		return strings.Compare(a.Net, b.Net)
	}
	return strings.Compare(a.Gateway, b.Gateway)
}

// AddRoute adds a route. It never changes one that exists: 2.17 then fails, and 2.15 succeeds.
func (t Tool) AddRoute(ctx context.Context, route Route) error {
	if err := checkRoute(route.Net, route.Gateway); err != nil {
		return err
	}
	if route.Hops < 0 || route.Hops > 255 {
		return fmt.Errorf("a route has 1 to 255 hops, not %d", route.Hops)
	}
	if route.Priority > MaxPriority {
		return fmt.Errorf("a route's priority is at most %d, not %d", MaxPriority, route.Priority)
	}
	args := []string{"route", "add", "--net", route.Net, "--gateway", route.Gateway}
	if route.Hops > 0 {
		args = append(args, "--hop", strconv.Itoa(route.Hops))
	}
	_, err := t.run(ctx, append(args, "--priority", fmt.Sprint(route.Priority))...)
	return err
}

// DeleteRoute deletes a route. It also succeeds if the net has no such gateway.
func (t Tool) DeleteRoute(ctx context.Context, net, gateway string) error {
	if err := checkRoute(net, gateway); err != nil {
		return err
	}
	_, err := t.run(ctx, "route", "del", "--net", net, "--gateway", gateway)
	return err
}

func checkRoute(net, gateway string) error {
	_, netErr := nid.ParseNet(net)
	_, gatewayErr := ParseNID(gateway)
	return errors.Join(netErr, gatewayErr)
}
