package lnetctl

import (
	"context"
	"encoding/binary"
	"iter"
	"maps"
	"slices"
	"unique"
)

// Table is all of a node's routes at one moment. Nobody may change it.
type Table struct {
	Routes []Route // in the order of CompareRoutes
	nets   map[string]Net
}

// Table reads the node's routes.
func (t Tool) Table(ctx context.Context) (*Table, error) {
	args := []string{"route", "show", "-v"}
	output, err := t.Runner.Run(ctx, "lnetctl", args...)
	if err != nil {
		return nil, err
	}
	if err := failure(args, output); err != nil {
		return t.longTable(ctx, err)
	}
	routes, err := ParseRoutes(output.Stdout)
	if err != nil {
		return nil, err
	}
	return newTable(routes), nil
}

// MostListed is the most routes that lnetctl can list in Lustre 2.16 and 2.17 on an older kernel. LNet asks for one
// netlink buffer of 284 bytes and 155 more for each route, and those kernels keep its size in 16 bits.
const MostListed = 420

// RoutesFile is the command that prints LNet's routes file, which has no such limit.
var RoutesFile = []string{"lctl", "get_param", "-n", "routes"}

// longTable reads a table that lnetctl failed to list. The tool's words for that differ between kernels, so it is
// known by its length. A shorter one does not explain the failure: the file is empty while LNet is down, for one.
func (t Tool) longTable(ctx context.Context, failure error) (*Table, error) {
	output, err := t.Runner.Run(ctx, RoutesFile[0], RoutesFile[1:]...)
	if err != nil || output.Exit != 0 || len(output.Stderr) > 0 {
		return nil, failure
	}
	routes, err := parseRoutesFile(output.Stdout)
	if err != nil || len(routes) <= MostListed {
		return nil, failure
	}
	return newTable(routes), nil
}

func newTable(routes []Route) *Table {
	t := &Table{Routes: routes, nets: map[string]Net{}}
	for len(routes) > 0 {
		end := 1
		for end < len(routes) && routes[end].Net == routes[0].Net {
			end++
		}
		t.nets[routes[0].Net], routes = NewNet(routes[:end]), routes[end:]
	}
	return t
}

// To returns the part of the table that leads to a net.
func (t *Table) To(net string) Net { return t.nets[net] }

// Nets yields the table's nets in any order.
func (t *Table) Nets() iter.Seq2[string, Net] { return maps.All(t.nets) }

// Net is routes to one net.
type Net struct {
	Routes []Route
	form   unique.Handle[string]
}

// NewNet takes routes in the order of CompareRoutes.
func NewNet(routes []Route) Net {
	if len(routes) == 0 {
		return Net{}
	}
	var form []byte
	for _, r := range routes {
		form = append(binary.BigEndian.AppendUint32(form, r.Priority), r.Gateway+" "...)
	}
	return Net{routes, unique.Make(string(form))}
}

// Like reports, without a look at the routes, whether two nets have the same gateways at the same priorities.
func (n Net) Like(other Net) bool { return n.form == other.form }

// Has reports whether the table has a route to a net through a gateway.
func (t *Table) Has(net, gateway string) bool {
	_, there := slices.BinarySearchFunc(t.To(net).Routes, Route{Net: net, Gateway: gateway}, CompareRoutes)
	return there
}
