package lnetctl

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"ostler.example/ostler/internal/intern"
)

// Table is all of a node's routes at one moment. Nobody may change it: equal readings give the same Table.
type Table struct {
	Routes []Route // in the order of CompareRoutes
	Digest Digest
}

// tables spares parsing a listing that has not changed, and lets agents in one process share theirs.
var tables intern.Pool[uint64, Table]

// Table reads the node's routes.
func (t Tool) Table(ctx context.Context) (*Table, error) {
	args := []string{"route", "show", "-v"}
	output, err := t.Runner.Run(ctx, "lnetctl", args...)
	if err != nil {
		return nil, err
	}
	key := xxhash.Sum64(output.Stdout)
	if known := tables.Find(key); known != nil && output.Exit == 0 && len(output.Stderr) == 0 {
		return known, nil
	}
	if err := failure(args, output); err != nil {
		return nil, err
	}
	routes, err := ParseRoutes(output.Stdout)
	if err != nil {
		return nil, err
	}
	return tables.Keep(key, &Table{routes, DigestOf(routes)}), nil
}

// To returns the part of the table that leads to a net.
func (t *Table) To(net string) []Route {
	from, _ := slices.BinarySearchFunc(t.Routes, net, func(r Route, net string) int { return strings.Compare(r.Net, net) })
	to := from
	for to < len(t.Routes) && t.Routes[to].Net == net {
		to++
	}
	return t.Routes[from:to]
}

// Has reports whether the table has a route to a net through a gateway.
func (t *Table) Has(net, gateway string) bool {
	_, there := slices.BinarySearchFunc(t.Routes, Route{Net: net, Gateway: gateway}, CompareRoutes)
	return there
}

// Digest stands for a table between agents and controllers. lnet.proto defines it.
type Digest [sha256.Size]byte

// DigestOf takes routes in the order given, and leaves out their hops.
func DigestOf(routes []Route) Digest {
	hash, line := sha256.New(), make([]byte, 0, 128)
	for _, r := range routes {
		line = append(binary.BigEndian.AppendUint32(line[:0], uint32(len(r.Net))), r.Net...)
		line = append(binary.BigEndian.AppendUint32(line, uint32(len(r.Gateway))), r.Gateway...)
		if line = append(binary.BigEndian.AppendUint32(line, r.Priority), 0); r.Up {
			line[len(line)-1] = 1
		}
		hash.Write(line)
	}
	return Digest(hash.Sum(line[:0]))
}
