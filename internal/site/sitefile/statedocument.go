package sitefile

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/textfile"
)

// The types in this file mirror state.yaml. Their doc tags become the descriptions in its JSON Schema.

const maxStatePools = 1024

// The first of each is the default.
var (
	routerStates = []site.RouterState{site.RouterUp, site.RouterSuspect, site.RouterDown, site.RouterDraining, site.RouterDrained}
	ostStatuses  = []site.OSTStatus{site.OSTActive, site.OSTDegraded, site.OSTInactive, site.OSTReadOnly, site.OSTClosed, site.OSTFull}
)

type stateDocument struct {
	Pos         textfile.Pos
	Version     int               `yaml:"version" doc:"The version of this format: 1."`
	LoadMayEnd  bool              `yaml:"load_may_end" doc:"The loads were measured at one moment, so advice must not lose to the default if they end."`
	Links       []linkState       `yaml:"links" doc:"Other people's traffic on the fabric's links."`
	Nodes       []portState       `yaml:"nodes" doc:"Other people's traffic on nodes' ports."`
	Routers     []routerState     `yaml:"routers" doc:"Routers that are busy or not up."`
	Leaves      []portState       `yaml:"leaves" doc:"Other people's traffic on the uplinks of the storage network."`
	OSTs        []ostState        `yaml:"osts" doc:"OSTs that are busy, not active, failed over or of known free space."`
	Servers     []serverState     `yaml:"servers" doc:"Servers' loads and routers."`
	Controllers []controllerState `yaml:"controllers" doc:"Storage controllers' loads."`
	Pools       []poolState       `yaml:"pools" doc:"Pools that differ from the site file's."`
	Routes      []route           `yaml:"routes" doc:"The whole route table, if it is not the site's."`
}

type linkState struct {
	Pos       textfile.Pos
	At        []string      `yaml:"at,required" doc:"The sender's coordinates, or its switch."`
	Direction string        `yaml:"direction,required" doc:"x+ and the like on a torus, else the receiver."`
	Load      textfile.Rate `yaml:"load,required" doc:"Other people's traffic."`
	Streams   streams       `yaml:"streams" doc:"The streams in that load, one for each node and OST that talk; unknown if left out."`
}

type portState struct {
	Pos        textfile.Pos
	Name       string        `yaml:"name,required" doc:"Its name in the site."`
	Out        textfile.Rate `yaml:"out" doc:"Traffic that leaves it."`
	In         textfile.Rate `yaml:"in" doc:"Traffic that enters it."`
	Streams    streams       `yaml:"streams" doc:"The streams in each of those loads; unknown if left out."`
	OutStreams streams       `yaml:"out_streams" doc:"The streams in the traffic that leaves it, in place of streams."`
	InStreams  streams       `yaml:"in_streams" doc:"The streams in the traffic that enters it, in place of streams."`
}

type routerState struct {
	Pos     textfile.Pos
	Name    string        `yaml:"name,required" doc:"Its name in the site."`
	State   string        `yaml:"state" doc:"Only a router that is up is used." enum:"up,suspect,down,draining,drained"`
	Load    textfile.Rate `yaml:"load" doc:"Other people's traffic."`
	Streams streams       `yaml:"streams" doc:"The streams in that load, one for each node and OST that talk; unknown if left out."`
}

type ostState struct {
	Pos           textfile.Pos
	Filesystem    string         `yaml:"filesystem,required" doc:"Its file system."`
	Index         int            `yaml:"index,required" doc:"Its index, in decimal."`
	State         string         `yaml:"state" doc:"Only an active OST gets new files." enum:"active,degraded,inactive,read-only,closed,full"`
	Load          textfile.Rate  `yaml:"load" doc:"Other people's traffic; it loads the server and its controller too."`
	Streams       streams        `yaml:"streams" doc:"The streams in that load, one for each node and OST that talk; unknown if left out."`
	Bandwidth     *textfile.Rate `yaml:"bandwidth" doc:"What it was measured to manage, in place of the site's figure."`
	ReadBandwidth *textfile.Rate `yaml:"read_bandwidth" doc:"The same for reads, if they differ."`
	Server        string         `yaml:"server" doc:"The server that has taken it over."`
	Capacity      *textfile.Size `yaml:"capacity" doc:"Its size, if not the site file's."`
	Free          *textfile.Size `yaml:"free" doc:"Its available space; unknown if left out."`
	Promised      textfile.Size  `yaml:"promised" doc:"Space that other jobs are about to fill."`
}

type serverState struct {
	Pos     textfile.Pos
	Name    string         `yaml:"name,required" doc:"Its name in the site."`
	Load    *textfile.Rate `yaml:"load" doc:"Its whole load, in place of the sum of its OSTs'."`
	Streams streams        `yaml:"streams" doc:"The streams in its whole load, in place of the sum of its OSTs'."`
	Routers string         `yaml:"routers" doc:"A host list of the routers over which it rotates for every client."`
	Pinned  bool           `yaml:"pinned" doc:"It follows each client's own routes, whatever the site's return_path."`
}

type controllerState struct {
	Pos     textfile.Pos
	Name    string        `yaml:"name,required" doc:"Its name in the site."`
	Load    textfile.Rate `yaml:"load,required" doc:"Its whole load, in place of the sum of its OSTs'."`
	Streams streams       `yaml:"streams" doc:"The streams in its whole load, in place of the sum of its OSTs'."`
}

type poolState struct {
	Pos        textfile.Pos
	Filesystem string `yaml:"filesystem,required" doc:"Its file system."`
	Name       string `yaml:"name,required" doc:"The pool."`
	OSTs       []span `yaml:"osts,required" doc:"The indices of its OSTs."`
}

// streams is a number of streams, "64", or the least that there are, "64+". It need not be whole,
// since a stream may split over several routers or links.
type streams site.Streams

func (s *streams) UnmarshalText(text []byte) error {
	number, atLeast := strings.CutSuffix(string(text), "+")
	count, err := strconv.ParseFloat(number, 64)
	if err != nil || count < 0 || math.IsNaN(count) || math.IsInf(count, 0) {
		return fmt.Errorf("%.40q is no number of streams; write it like 64, or 64+ for at least so many, or leave it out if it is unknown", text)
	}
	*s = streams{Count: count, AtLeast: atLeast && count > 0}
	return nil
}

func (s streams) String() string {
	text := strconv.FormatFloat(s.Count, 'f', -1, 64)
	if s.AtLeast {
		text += "+"
	}
	return text
}
