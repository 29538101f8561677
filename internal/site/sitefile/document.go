package sitefile

import (
	"fmt"
	"strconv"
	"strings"

	"ostler.example/ostler/internal/fabric"
	"ostler.example/ostler/internal/textfile"
)

// The types in this file mirror site.yaml. Their doc tags become the descriptions in its JSON Schema.

type siteDocument struct {
	Pos             textfile.Pos
	Version         int               `yaml:"version,required" doc:"The version of this format: 1."`
	Name            string            `yaml:"name,required" doc:"The machine's name."`
	Lustre          *versions         `yaml:"lustre" doc:"The Lustre releases in use."`
	ReturnPath      string            `yaml:"return_path" doc:"How servers pick the router for a client's data; pinned if left out." enum:"pinned,any"`
	Fabric          fabric.Config     `yaml:"fabric,required" doc:"The network between the nodes."`
	Nodes           string            `yaml:"nodes,required" doc:"A CSV file of name, role and a column for each axis, relative to this file."`
	Ports           []portGroup       `yaml:"ports" doc:"Nodes whose ports differ from the fabric's injection."`
	ClientBandwidth textfile.Rate     `yaml:"client_bandwidth" doc:"The most that one node's Lustre client can drive, each way; its ports' bandwidth if left out."`
	NIDs            []nidRule         `yaml:"nids" doc:"Rules that give nodes their NIDs, primary first."`
	Leaves          []leafGroup       `yaml:"leaves" doc:"Switches of the storage network."`
	Controllers     []controllerGroup `yaml:"controllers" doc:"Storage controllers that servers share."`
	Routers         []routerGroup     `yaml:"routers" doc:"LNet routers."`
	Routes          string            `yaml:"routes" doc:"A CSV file of net, priority, routers and clients, relative to this file."`
	Filesystems     []filesystem      `yaml:"filesystems,required" doc:"The Lustre file systems."`
	Failover        []failoverGroup   `yaml:"failover" doc:"Servers that take over each other's targets."`
}

type portGroup struct {
	Pos       textfile.Pos
	Nodes     string        `yaml:"nodes,required" doc:"A host list."`
	Bandwidth textfile.Rate `yaml:"bandwidth,required" doc:"Of all of one node's ports together, each way."`
}

type failoverGroup struct {
	Pos     textfile.Pos
	Servers string `yaml:"servers,required" doc:"A host list of servers."`
	SetSize int    `yaml:"set_size" doc:"Cuts the list, in order, into sets of so many; it is one set if left out."`
}

type versions struct {
	Pos     textfile.Pos
	Clients string `yaml:"clients" doc:"Such as 2.15.8."`
	Servers string `yaml:"servers" doc:"Such as 2.15.8."`
}

type nidRule struct {
	Pos   textfile.Pos
	Nodes string `yaml:"nodes" doc:"A host list; every node if left out."`
	NID   string `yaml:"nid,required" doc:"A NID range with one NID for each node in order, or a NID in which {n} stands for the number that ends the node's name."`
}

type leafGroup struct {
	Pos    textfile.Pos
	Names  string        `yaml:"names,required" doc:"A host list of leaves."`
	Uplink textfile.Rate `yaml:"uplink" doc:"Of all of one leaf's uplinks, each way; not modelled if left out."`
}

type controllerGroup struct {
	Pos       textfile.Pos
	Names     string        `yaml:"names,required" doc:"A host list of controllers."`
	Bandwidth textfile.Rate `yaml:"bandwidth,required" doc:"Of each one."`
}

type routerGroup struct {
	Pos       textfile.Pos
	Names     string        `yaml:"names,required" doc:"A host list of nodes."`
	Nets      []string      `yaml:"nets,required" doc:"The storage nets that each of them serves."`
	Leaf      string        `yaml:"leaf" doc:"Their switch on the storage network."`
	Bandwidth textfile.Rate `yaml:"bandwidth,required" doc:"What each one forwards."`
}

type filesystem struct {
	Pos              textfile.Pos
	Name             string            `yaml:"name,required" doc:"Lustre's name for it."`
	OSTBandwidth     textfile.Rate     `yaml:"ost_bandwidth,required" doc:"Of each OST."`
	OSTReadBandwidth textfile.Rate     `yaml:"ost_read_bandwidth" doc:"Of each OST, if its reads differ from its writes."`
	OSTCapacity      textfile.Size     `yaml:"ost_capacity" doc:"Of each OST."`
	ServerBandwidth  textfile.Rate     `yaml:"server_bandwidth" doc:"Of each server that gives none."`
	MaxStripes       int               `yaml:"max_stripes" doc:"The most stripes of one file; 2000 if left out."`
	Overstriping     bool              `yaml:"overstriping" doc:"Whether a file may have several stripes on one OST."`
	Reserve          *share            `yaml:"reserve" doc:"The share of each OST that advice leaves free; 5% if left out."`
	Layout           []component       `yaml:"layout" doc:"The default layout; one component makes it plain."`
	Pools            map[string][]span `yaml:"pools" doc:"OST indices by pool."`
	PlainPool        string            `yaml:"plain_pool" doc:"The pool that every layout but the default must use."`
	Metadata         []metadataServer  `yaml:"metadata" doc:"Its MDSs and its MGS."`
	Servers          []objectServer    `yaml:"servers,required" doc:"Its object servers."`
	OSTs             []ostGroup        `yaml:"osts" doc:"OSTs that differ from the rest."`
}

type component struct {
	Pos           textfile.Pos
	End           textfile.Size `yaml:"end" doc:"Where the extent ends; left out for the last."`
	StripeCount   int           `yaml:"stripe_count" doc:"-1 for all OSTs; 1 if left out."`
	StripeSize    textfile.Size `yaml:"stripe_size" doc:"1MiB if left out."`
	Pool          string        `yaml:"pool" doc:"The pool of its OSTs."`
	OnMDT         bool          `yaml:"on_mdt" doc:"The extent lies on the MDT."`
	ExtensionSize textfile.Size `yaml:"extension_size" doc:"The step by which a self-extending component grows: lfs setstripe's -z."`
}

type metadataServer struct {
	Pos  textfile.Pos
	Name string   `yaml:"name,required" doc:"Its host name."`
	Net  string   `yaml:"net" doc:"Its LNet net; left out if it is a node of the fabric."`
	Leaf string   `yaml:"leaf" doc:"Its switch on the storage network."`
	NIDs []string `yaml:"nids" doc:"Its NIDs, primary first."`
}

type objectServer struct {
	Pos        textfile.Pos
	Name       string        `yaml:"name,required" doc:"Its host name."`
	Net        string        `yaml:"net" doc:"Its LNet net; left out if it is a node of the fabric."`
	Leaf       string        `yaml:"leaf" doc:"Its switch on the storage network."`
	Controller string        `yaml:"controller" doc:"The storage controller that it shares."`
	NIDs       []string      `yaml:"nids" doc:"Its NIDs, primary first."`
	Bandwidth  textfile.Rate `yaml:"bandwidth" doc:"Of all its OSTs together."`
	OSTs       []span        `yaml:"osts" doc:"The indices of its OSTs; none for a standby."`
}

type ostGroup struct {
	Pos           textfile.Pos
	Indices       []span        `yaml:"indices,required" doc:"The OSTs."`
	Bandwidth     textfile.Rate `yaml:"bandwidth" doc:"Of each one."`
	ReadBandwidth textfile.Rate `yaml:"read_bandwidth" doc:"Of each one, if its reads differ from its writes."`
	Capacity      textfile.Size `yaml:"capacity" doc:"Of each one."`
}

// span is an OST index, "4", or a range of them, "0-6" or "0-1007/144".
type span struct{ first, last, step int }

func (s *span) UnmarshalText(text []byte) error {
	bounds, step, stepped := strings.Cut(string(text), "/")
	first, last, ranged := strings.Cut(bounds, "-")
	if !ranged {
		last = first
	}
	if !stepped {
		step = "1"
	}
	s.first, s.last, s.step = -1, -1, -1
	for field, word := range map[*int]string{&s.first: first, &s.last: last, &s.step: step} {
		if n, err := textfile.Int(strings.TrimSpace(word)); err == nil {
			*field = n
		}
	}
	if s.first < 0 || s.last < s.first || s.last > MaxOSTIndex || s.step < 1 {
		return fmt.Errorf("%.40q is no OST index from 0 to %d or range of them; write decimal numbers like [0, 7, 16-23, 32-63/4]", text, MaxOSTIndex)
	}
	return nil
}

func (s span) String() string {
	if s.first == s.last {
		return strconv.Itoa(s.first)
	}
	return strings.TrimSuffix(fmt.Sprintf("%d-%d/%d", s.first, s.last, s.step), "/1")
}

// expand stops past the number of indices there are, so a list that is too long shows as a repeat.
func expand(spans []span) (indices []int) {
	for _, s := range spans {
		for index := s.first; index <= s.last && len(indices) <= MaxOSTIndex+1; index += s.step {
			indices = append(indices, index)
		}
	}
	return indices
}

// spansOf is the inverse of expand.
func spansOf(indices []int) []span {
	spans := []span{}
	for len(indices) > 0 {
		run := 1
		for run < len(indices) && indices[run] == indices[0]+run {
			run++
		}
		spans, indices = append(spans, span{indices[0], indices[run-1], 1}), indices[run:]
	}
	return spans
}

// share is a part of a whole, written "5%" or "0.05".
type share float64

func (s *share) UnmarshalText(text []byte) error {
	number, percent := strings.CutSuffix(string(text), "%")
	value, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if percent {
		value /= 100
	}
	if inRange := value >= 0 && value < 1; err != nil || !inRange {
		return fmt.Errorf("%.40q is no share below the whole; write it like 5%% or 0.05", text)
	}
	*s = share(value)
	return nil
}

func (s share) String() string { return strconv.FormatFloat(float64(s), 'f', -1, 64) }
