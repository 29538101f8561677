package resource

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"maps"
	"math"
	"slices"

	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/site"
)

// Table is a node's routes by net, with each net named as LNet prints it.
type Table map[string]route.List

// Bytes encodes a table in about three bytes a route. For each net in the order of their names it writes
// the length of the name, the name, the number of routes, and each route's router and priority.
// The numbers are unsigned varints.
func (t Table) Bytes() (data []byte) {
	for _, net := range slices.Sorted(maps.Keys(t)) {
		data = append(binary.AppendUvarint(data, uint64(len(net))), net...)
		data = binary.AppendUvarint(data, uint64(len(t[net])))
		for _, g := range t[net] {
			data = binary.AppendUvarint(binary.AppendUvarint(data, uint64(g.Router)), uint64(g.Priority))
		}
	}
	return data
}

var errBadTable = errors.New("a table of routes is cut short, or names a router that does not exist")

// ParseTable is the reverse of Bytes, for a site with this many routers.
func ParseTable(data []byte, routers int) (t Table, err error) {
	// next reads a number no larger than most. After an error it returns 0 and empties data, which ends the loop.
	next := func(most int) int {
		number, length := binary.Uvarint(data)
		if length <= 0 || most < 0 || number > uint64(most) {
			data, err = nil, errBadTable
			return 0
		}
		data = data[length:]
		return int(number)
	}
	for t = (Table{}); len(data) > 0; {
		length := next(len(data))
		if length > len(data) {
			return nil, errBadTable
		}
		net := string(data[:length])
		data = data[length:]
		// A route takes at least two bytes, so a false count cannot make this allocate more than the input justifies.
		list := make(route.List, next(len(data)/2))
		for i := range list {
			list[i] = route.Gateway{Router: site.RouterID(next(routers - 1)), Priority: next(math.MaxUint32)}
		}
		t[net] = list
	}
	if err != nil {
		return nil, err
	}
	return t, nil
}

// MarshalJSON writes the table's Bytes.
func (t Table) MarshalJSON() ([]byte, error) { return json.Marshal(t.Bytes()) }

// UnmarshalJSON leaves it to Set.Check to see that the routers exist.
func (t *Table) UnmarshalJSON(text []byte) (err error) {
	var data []byte
	if err := json.Unmarshal(text, &data); err != nil {
		return err
	}
	*t, err = ParseTable(data, math.MaxInt32)
	return err
}
