package importer

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"ostler.example/ostler/internal/lustre"
	"ostler.example/ostler/internal/nid"
	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/textfile"
)

type ost struct {
	nid            string // of its server; empty if unknown
	capacity, free int64  // capacity is 0 if both are unknown
	condition      lustre.Condition
	inDF           bool
	// unreachable holds the last word of each source. One is enough: `lctl dl` shows a disconnected OST as up.
	unreachable struct{ byDevice, byImport, byConnection, byList bool }
}

type filesystem struct {
	name     string
	osts     map[int]*ost
	metadata []string // NIDs
	pools    map[string][]int
	listings []lustre.Listing // of lfs df
}

func (m *machine) filesystem(name string) *filesystem {
	for _, fs := range m.filesystems {
		if fs.name == name {
			return fs
		}
	}
	fs := &filesystem{name: name, osts: map[int]*ost{}, pools: map[string][]int{}}
	m.filesystems = append(m.filesystems, fs)
	return fs
}

// addTarget notes a target and, unless it is empty, its server's NID. Of several runs in one file,
// the last holds. For an MDT the result is a blank that nothing keeps.
func (m *machine) addTarget(target lustre.Target, server string) (*ost, error) {
	if err := textfile.CheckName(target.Filesystem); err != nil {
		return nil, fmt.Errorf("the file system of %s: %w", target, err)
	} else if target.Index > sitefile.MaxOSTIndex || len(m.filesystems) > 256 {
		return nil, fmt.Errorf("%s is past the limits of index %d and 256 file systems", target, sitefile.MaxOSTIndex)
	}
	if parsed, err := nid.Parse(server); err == nil && parsed.Net != "lo" {
		server = parsed.String()
	} else {
		server = "" // a target that was never reached shows "<none>" or the like
	}
	fs := m.filesystem(target.Filesystem)
	if target.Kind == lustre.KindMDT {
		if server != "" {
			addOnce(&fs.metadata, server)
		}
		return &ost{}, nil
	}
	if fs.osts[target.Index] == nil {
		fs.osts[target.Index] = &ost{condition: lustre.Active}
	}
	o := fs.osts[target.Index]
	o.nid = cmp.Or(server, o.nid)
	return o, nil
}

func readDevices(m *machine, text []byte) error {
	devices, err := lustre.ParseDevices(text)
	mgs := "" // a mount's mgc comes before its other devices
	for _, device := range devices {
		if device.Type == "mgc" {
			mgs = device.NID
		}
		target, ok := lustre.ParseTarget(device.Name)
		if !ok || device.Type != "osc" && device.Type != "mdc" {
			continue
		}
		o, err := m.addTarget(target, device.NID)
		if err == nil && device.Type == "mdc" {
			_, err = m.addTarget(target, mgs)
		}
		if err != nil {
			return err
		}
		o.unreachable.byDevice = device.Status == "IN"
	}
	return err
}

func readImports(m *machine, text []byte) error {
	imports, err := lustre.ParseImports(text)
	for _, i := range imports {
		if len(i.Failover) > 0 && nid.Net(i.Connection) == "" {
			i.Connection = i.Failover[0]
		}
		o, err := m.addTarget(i.Target, i.Connection)
		if err != nil {
			return err
		}
		o.unreachable.byImport = i.Broken()
	}
	return err
}

// readConnections reads `lctl get_param osc.*.ost_conn_uuid`, with or without ost_server_uuid.
func readConnections(m *machine, text []byte) error {
	for _, param := range lustre.ParseParams(text) {
		_, device, name := param.Split()
		target, ok := lustre.ParseTarget(device)
		if !ok {
			continue
		}
		o, err := m.addTarget(target, param.Value)
		if err != nil {
			return err
		}
		if words := strings.Fields(param.Value); name == "ost_server_uuid" && len(words) > 1 {
			o.unreachable.byConnection = lustre.Import{State: words[1]}.Broken() || len(words) > 2
		}
	}
	return nil
}

func readDF(m *machine, text []byte) error {
	df, err := lustre.ReadDF(text)
	if df.GuessedUnits {
		m.assume("the sizes in `lfs df` are those of -h; if it was run with -H they are up to 13%% too large, so run it with neither")
	}
	rows := df.Rows
	for i, row := range rows {
		// An inactive target may be printed without its file system, which its neighbours then give.
		for step := 1; row.Filesystem == "" && step < len(rows); step++ {
			row.Filesystem = cmp.Or(rows[max(0, i-step)].Filesystem, rows[min(len(rows)-1, i+step)].Filesystem)
		}
		if row.Filesystem == "" {
			row.Filesystem = "lustre"
			m.assume("the file system that `lfs df` does not name is called lustre")
		}
		rows[i].Filesystem = row.Filesystem
		o, err := m.addTarget(row.Target, "")
		if err != nil {
			return err
		}
		o.capacity, o.free, o.condition, o.inDF = row.Capacity, row.Available, row.Condition(), true
	}
	for _, listing := range df.Listings {
		// Rows that were picked out of several listings run together.
		for _, rows := range groupBy(listing.Rows, func(row lustre.Usage) string { return row.Filesystem }) {
			fs := m.filesystem(rows[0].Filesystem)
			fs.listings = append(fs.listings, lustre.Listing{Rows: rows, Total: listing.Total})
		}
	}
	return err
}

// resolveOmitted judges the OSTs that other inputs name and `lfs df` does not. Without -v it leaves out
// those that are deactivated, but so does a listing that was cut short or is of one pool.
func (m *machine) resolveOmitted(fs *filesystem) {
	first, last := math.MaxInt, -1 // the indices for which the listings speak
	for _, listing := range fs.listings {
		var listed []int
		for _, row := range listing.Rows {
			if row.Kind == lustre.KindOST {
				listed = append(listed, row.Index)
			}
		}
		slices.Sort(listed)
		ofPool := slices.ContainsFunc(slices.Collect(maps.Values(fs.pools)), func(pool []int) bool {
			return slices.Equal(slices.Compact(slices.Sorted(slices.Values(pool))), listed)
		})
		switch {
		case len(listed) == 0 || ofPool || float64(listing.Total) > 1.1*listing.Capacity():
		case listing.Total > 0:
			first, last = 0, math.MaxInt
		default:
			first, last = min(first, listed[0]), max(last, listed[len(listed)-1])
		}
	}
	var inactive, unknown []int
	for _, index := range slices.Sorted(maps.Keys(fs.osts)) {
		switch o := fs.osts[index]; {
		case o.inDF:
		case first <= index && index <= last:
			o.condition, inactive = lustre.Inactive, append(inactive, index)
		default:
			unknown = append(unknown, index)
		}
	}
	if len(inactive) > 0 {
		m.assume("the OSTs of %s that `lfs df` leaves out, %s, are deactivated; `lfs df -v` of the whole file system would show it", fs.name, indexList(inactive))
	}
	if len(unknown) == len(fs.osts) {
		m.need("the OSTs' sizes and states: `lfs df -v` from a client")
	} else if len(unknown) > 0 {
		m.need("the sizes and states of OSTs %s of %s: the whole of `lfs df -v` from a client", indexList(unknown), fs.name)
	}
}

func readOSTList(m *machine, text []byte) error {
	return eachLine(text, func(line string) error {
		if words := strings.Fields(line); len(words) == 3 {
			if target, ok := lustre.ParseTarget(words[1]); ok {
				o, err := m.addTarget(target, "")
				if err != nil {
					return err
				}
				o.unreachable.byList = words[2] != "ACTIVE"
			}
		}
		return nil
	})
}

// readPools reads one or more runs of `lfs pool_list FS.POOL`.
func readPools(m *machine, text []byte) error {
	pool := ""
	return eachLine(text, func(line string) error {
		if name, ok := strings.CutPrefix(line, "Pool: "); ok {
			_, pool, _ = strings.Cut(name, ".")
			return textfile.CheckName(pool)
		}
		target, ok := lustre.ParseTarget(line)
		if !ok || pool == "" {
			return nil
		}
		_, err := m.addTarget(target, "")
		fs := m.filesystem(target.Filesystem)
		fs.pools[pool] = append(fs.pools[pool], target.Index)
		return err
	})
}
