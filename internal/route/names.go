package route

import (
	"fmt"
	"strings"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/site"
)

// NodeNames writes nodes as a host list.
func NodeNames(s *site.Site, ids []site.NodeID) string {
	return hostList(ids, func(id site.NodeID) string { return s.Nodes[id].Name })
}

// RouterNames writes routers as a host list.
func RouterNames(s *site.Site, ids []site.RouterID) string {
	return hostList(ids, func(id site.RouterID) string { return s.Routers[id].Name })
}

func hostList[ID any](ids []ID, name func(ID) string) string {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = name(id)
	}
	return hostlist.Compress(names)
}

// Abridge cuts a long host list short for a message, and then says how many names it had.
func Abridge(list string) string {
	const most = 120
	if len(list) <= most {
		return list
	}
	short := list[:max(strings.LastIndexByte(list[:most], ','), 0)] + ",..."
	if strings.Count(short, "[") > strings.Count(short, "]") {
		short += "]"
	}
	if count, err := hostlist.Count(list); err == nil {
		short += fmt.Sprintf(" (%d in all)", count)
	}
	return short
}

// Count writes a number of things: "1 client", "2 clients".
func Count(n int, thing string) string {
	if n != 1 {
		thing += "s"
	}
	return fmt.Sprint(n, " ", thing)
}
