package telemetry

import (
	"strings"

	"ostler.example/ostler/internal/osthealth"
	"ostler.example/ostler/internal/site"
)

// These limits on one report are far above what a real node sends.
const (
	maxListed        = 64 // links, collectors, mounts or NIDs
	maxPools         = 1024
	maxJobsPerTarget = 4096
	maxText          = 512
	// implausible is how many times its bandwidth a resource may be said to carry. Site files hold
	// round guesses, so more than once is common, but this much is a broken counter.
	implausible = 100
)

// Report is what a node measured, in bytes per second. Whatever is nil is unknown or unchanged, and never zero.
type Report struct {
	Links []LinkRate
	// Sent and Received are the traffic of the node's own port, and Forwarded is that of a router.
	Sent, Received, Forwarded *float64
	OSTs                      []OSTReport
	MDTs                      []MDT
	// Pools holds all the pools of each file system that it names.
	Pools      map[string]map[string][]int
	Collectors []Collector
	Inventory  *Inventory
}

// LinkRate is the traffic that arrives from the neighbour in a direction, such as "x+".
type LinkRate struct {
	Direction string
	Arriving  float64
}

// Inventory is what a node has mounted, and its addresses.
type Inventory struct{ Filesystems, NIDs []string }

// Source is the kind of node that reports on an OST.
type Source string

// The sources. Their values are stored in checkpoints.
const (
	FromServer   Source = "server"
	FromMetadata Source = "metadata"
	FromClient   Source = "client"
)

// OSTReport is one source's view of an OST. Whatever is nil or empty is unknown.
type OSTReport struct {
	Filesystem     string
	Index          int
	Source         Source
	Status         site.OSTStatus
	Capacity, Free *uint64
	// ServerNID is the server that a client is connected to.
	ServerNID string
	// Timings are those of a server's disks, or of a client's own requests.
	Timings []osthealth.Timing

	// The rest comes from servers alone.
	Read, Write *float64
	Jobs        []JobRate
	// Streams is the number of clients that moved data since the last report, or 0.
	Streams            int
	SyncJournal        *bool
	Medium             osthealth.Medium
	Degraded, NoCreate osthealth.Flag
}

// JobRate is one job's part of an OST's traffic, from job_stats.
type JobRate struct {
	ID          string
	Read, Write float64
	// Bytes is what it read and wrote since the last report, in so many Requests from so many Nodes. Those are 0 if unknown.
	Bytes, Requests uint64
	Nodes           int
	// UID is its user, where its ids name one.
	UID *uint32
}

// clip makes an agent's text short, and safe to print on one line.
func clip(text string, limit int) string {
	return strings.Map(func(r rune) rune {
		if r < ' ' || r >= 0x7f && r < 0xa0 {
			return ' '
		}
		return r
	}, strings.ToValidUTF8(strings.Clone(text[:min(len(text), limit)]), ""))
}
