package importer

import (
	"bytes"
	"regexp"
	"strings"
)

// format is a kind of input. Its sign is a pattern for a line that only such a file has.
type format struct {
	name string
	sign string
	read func(*machine, []byte) error
}

// formats is tried in order.
var formats = []format{
	{"a shell transcript", `(\w+[$#]|\$) +(lfs|lctl|lnetctl) (?s:.*)^(\w+[$#]|\$) +(lfs|lctl|lnetctl) `, refuse("save the output of each command in a file of its own")},
	{"xtdb2proc", `.*\bx_coord=\d`, readXtdb2proc},
	{"a node map", `\d+\s+c\d+-\d+c\d+s\d+n\d+\s+\w+\s+\d+\s+\d+\s+\d+\s*$`, readNodeMap},
	{"an SST node map", `nid\d+(\s+\d+){4}\s*$`, readSSTMap},
	{"xtprocadmin", `\d+\s+0x[[:xdigit:]]+\s+c\d+-`, readXtprocadmin},
	{"Cray node classes", `\d+:[a-z]\w*\s*$`, readNodeClasses},
	{"ibnetdiscover", `(Switch|Ca)\s+\d+\s+"[SH]-`, readIbnetdiscover},
	{"Slurm's topology", `(?i)(SwitchName|BlockName|RingName|BlockSizes)[ \t]*=|include[ \t]+\S+\.conf\b`, readSlurmTopology},
	{"Slurm's topology.yaml", `(- +)?topology: +\S`, readSlurmYAML},
	{"lctl dl -t", `\d+ +[A-Z]{2} +(osc|mdc|mgc) `, readDevices},
	{"osc imports", `.*\bcurrent_connection:`, readImports},
	{"osc connections", `osc\.\S+\.ost_(conn|server)_uuid=`, readConnections},
	{"lfs df", `\S*(OST|MDT)[[:xdigit:]]{4}(_UUID)?(\s+[\d.,]+[kKMGTPE]?\s+\d|\s*: inactive)`, readDF},
	{"lfs osts", `\d+: \S+-OST[[:xdigit:]]{4}_UUID\s+(IN)?ACTIVE`, readOSTList},
	{"lfs pool_list", `Pool: \S+\.\S+`, readPools},
	{"lnetctl's YAML", `(route|peer):[ \t]*(#.*|\[.*)?$`, readLnetctl},
	{"lnet_routes.conf", `\w+[ \t:]*\{[ \t]*gateway\b`, readRoutesConf},
	{"LNet's route table", `net +(hops +(priority +)?state +router|\S+ +hops +-?\d+ +gw )`, readRouteTable},
	{"a modprobe file", `options[ \t]+(lnet|k\w+lnd|libcfs|ptlrpc|lustre)\b|(\S+=.*[ \t])?"?(routes|networks|ip2nets)[ \t]*=`, readModprobe},
	{"LNet's routes option", routeSign, readRoutesOption},
	{"a hosts file", `\d+\.\d+\.\d+\.\d+[ \t]+[A-Za-z]`, readHosts},
	{"a site file", `filesystems:`, refuse("it needs no import; check it with `ostler site check`")},
	{"LNet's ip2nets option", `[a-z]\w*(\(.*\))?[ \t]+([\d*]+|\[[\d,/-]+\])(\.([\d*]+|\[[\d,/-]+\])){3}([ \t;#]|$)`, refuse("it gives nets, and holds no routes")},
	{"one node's LNet state", `(net|ip2nets|routing|global|statistics|udsp):[ \t]*(#.*)?$|nid +(refs|status) |ref +rtr_ref |pages +count |\d+( \d+){10}\s*$|\S+@[a-z]\w*\s*$`,
		refuse("it holds no routes, and agents report it live; give `lnetctl export` of a client")},
	{"a set of counters or parameters", `.*(snapshot_time|job_stats|_traffic|traffic_|port_xmit_data|read_bytes)|(osp|obdfilter|osc|lov)\.\S+=`,
		refuse("agents report these live, and a site file does not hold them")},
	{"a file's layout", `lmm_|lcm_|stripe_count:`, refuse("it describes a file, not the machine")},
}

// refuse is the reader of a format that is known, and of no use here.
func refuse(reason string) func(*machine, []byte) error {
	return func(*machine, []byte) error { return refusal(reason) }
}

// refusal says why a whole file is of no use, and is skipped.
type refusal string

func (r refusal) Error() string { return string(r) }

// sampleSize is how much of a file's start is searched for a sign.
const sampleSize = 32 << 10

func recognise(text []byte) (format, error) {
	var sample strings.Builder
	for _, line := range lines(text) {
		sample.WriteString(line[:min(len(line), sampleSize)] + "\n")
		if sample.Len() > sampleSize {
			break
		}
	}
	if len(bytes.TrimSpace(text)) == 0 {
		return format{}, refusal("the file is empty; save the command's output again, as root if it needs that")
	} else if sample.Len() == 0 {
		return format{}, refusal("the file holds only comments, and so no nodes, routes or OSTs")
	}
	for _, f := range formats {
		if regexp.MustCompile(`(?m)^(?:` + f.sign + `)`).MatchString(sample.String()) {
			return f, nil
		}
	}
	return format{}, refusal("no line in it is like those of a known format; `ostler site import --help` lists them")
}
