package place

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"math"
	"slices"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/site"
)

// request is a job with its names looked up in a site.
type request struct {
	*destinations
	spec      job.Spec
	fs        *site.Filesystem
	direction site.Direction
	nodes     []site.NodeID // as listed
	files     int
	ranks     int
	// senders holds the node of each rank, as an index into nodes or the chosen writers. For shared files
	// it has an entry for each of runs instead, so that the work does not grow with the ranks.
	senders []int32
	runs    []job.Run // by file, and then by first rank
	fileRun []int32   // the first of each file's runs, and then their number

	// inherited is the layout that the job's files get with no advice, and pool the one that plain layouts use.
	inherited []job.Component
	pool      string

	sharing *site.Sharing
	// reading is how a search takes loads whose streams are not known. Scores have both readings.
	reading site.Reading
	// firmPart, unless 0, is the part of a plan's bandwidth under that reading which it must keep if the loads are firm.
	firmPart float64

	usualStripes int  // see Options
	loadMayEnd   bool // see Options
	// unbalanced lets the fuller OSTs take more than their share, for a job that the others cannot serve.
	unbalanced bool
	// seed stands in for chance. It comes from the job, so that equal jobs get equal plans
	// and different jobs do not all break their ties towards the same OSTs.
	seed  uint64
	rings map[string]ring // by pool, once built

	// listUses says that scores list the bytes on every resource. A plan takes dozens of scores, and the lists
	// would be much of its garbage, so it has them made only for an explanation.
	listUses bool
	// skipNetwork makes scores count only storage and the nodes' ports, which gives upper bounds on their rates.
	skipNetwork bool

	borrowed *borrowed
	// scoring counts the steps that scoring plans has taken, as network.work does for searches.
	scoring int64
}

func newRequest(state *site.State, spec job.Spec) (*request, error) {
	nodes, ranks, files, err := spec.Count()
	if err != nil {
		return nil, err
	}
	spec.Pattern = cmp.Or(spec.Pattern, job.FilePerProcess)
	r := &request{
		destinations: newDestinations(state), spec: spec, files: files, ranks: ranks, rings: map[string]ring{}, borrowed: &borrowed{}, listUses: true,
		fs:        state.Site.Filesystem(spec.Filesystem),
		direction: cmp.Or(site.Direction(spec.Direction), site.Write),
	}
	if r.fs == nil {
		var names []string
		for _, fs := range r.site.Filesystems {
			names = append(names, fs.Name)
		}
		return nil, job.Faultf("filesystem", "site %s has no file system %.40q; choose one of %v", r.site.Name, spec.Filesystem, names)
	}
	if _, ok := state.Pool(r.fs, spec.Pool); spec.Pool != "" && !ok {
		return nil, job.Faultf("pool", "%s has no pool %.40q; correct it, or add the pool to the site file", r.fs.Name, spec.Pool)
	}
	if r.nodes, err = r.lookUp(spec.Nodes, nodes); err != nil {
		return nil, job.Faultf("nodes", "%v; correct the list, or add the node to the site's nodes", err)
	}
	if err := r.findSenders(); err != nil {
		return nil, err
	}
	r.sharing = state.Sharing(r.direction)
	r.inherit()
	hash := fnv.New64a()
	for _, node := range []site.NodeID{r.nodes[0], r.nodes[nodes/2], r.nodes[nodes-1]} {
		fmt.Fprintln(hash, r.site.Nodes[node].Name)
	}
	r.seed = hash.Sum64()
	return r, nil
}

// lookUp turns a host list of about count names into nodes.
func (r *request) lookUp(list string, count int) ([]site.NodeID, error) {
	nodes := make([]site.NodeID, 0, count)
	var first string
	unknown := 0
	err := hostlist.Each(list, func(name []byte) {
		if node, ok := r.site.Node(string(name)); ok {
			nodes = append(nodes, node)
		} else if unknown++; unknown == 1 {
			first = string(name)
		}
	})
	switch {
	case unknown == 1:
		err = fmt.Errorf("site %s has no node %q", r.site.Name, first)
	case unknown > 1:
		err = fmt.Errorf("site %s has no node %q, nor %d more of those listed", r.site.Name, first, unknown-1)
	}
	return nodes, err
}

func (r *request) shared() bool { return r.spec.Pattern == job.SharedFile }

// total is the number of bytes that the job moves.
func (r *request) total() int64 { return int64(r.ranks) * r.spec.BytesPerRank }

// port is the resource through which a node's data enters or leaves the fabric.
func (r *request) port(node site.NodeID) site.Resource {
	if r.direction == site.Read {
		return r.site.Resource(site.KindEject, int(node))
	}
	return r.site.Resource(site.KindInject, int(node))
}

// members returns the OSTs of a pool by rising index, or all of the file system's for "".
func (r *request) members(pool string) []site.OSTID {
	if pool == "" {
		return r.fs.OSTs
	}
	indices, _ := r.state.Pool(r.fs, pool)
	var osts []site.OSTID
	for _, index := range slices.Compact(slices.Sorted(slices.Values(indices))) {
		if ost, ok := r.site.OST(r.fs, index); ok {
			osts = append(osts, ost)
		}
	}
	return osts
}

// room is how many bytes an OST may still be given, after its reserve and others' promises.
func (r *request) room(ost site.OSTID) int64 {
	now := &r.state.OSTs[ost]
	free := now.Free
	if free < 0 {
		if now.Capacity == 0 {
			return math.MaxInt64
		}
		free = now.Capacity // whatever is on it, it holds no more than this
	}
	return free - now.Promised - int64(r.fs.Reserve*float64(now.Capacity))
}

// unusable says why no new file may name an OST, or returns "".
func (r *request) unusable(ost site.OSTID) string {
	if status := r.state.OSTs[ost].Status; status != site.OSTActive {
		return string(status)
	}
	if r.room(ost) <= 0 {
		return "down to the reserve of free space"
	}
	return ""
}

// usable returns the OSTs of a pool that new files may name.
func (r *request) usable(pool string) []site.OSTID {
	return slices.DeleteFunc(slices.Clone(r.members(pool)), func(ost site.OSTID) bool { return r.unusable(ost) != "" })
}

// most is the most bandwidth that the job could get from a resource, with a stream from every node to every OST.
func (r *request) most(resource site.Resource) float64 {
	streams := float64(r.writing())
	if resource < r.site.Resource(site.KindOST, 0) {
		streams *= float64(len(r.fs.OSTs))
	}
	return r.mostWith(resource, streams)
}

// mostWith is the bandwidth that the job gets from a resource with so many streams on it.
func (r *request) mostWith(resource site.Resource, streams float64) float64 {
	rate := r.sharing.Available(resource, streams, r.reading)
	if r.firmPart > 0 {
		rate = min(rate, r.sharing.Available(resource, streams, site.Firm)/r.firmPart)
	}
	return rate
}

// left is the bandwidth that the job gets from a resource without pushing others aside.
func (r *request) left(kind site.Kind, id int) float64 {
	return r.sharing.Available(r.site.Resource(kind, id), 0, site.Firm)
}

func (r *request) maxStripes() int { return cmp.Or(r.fs.MaxStripes, job.MaxStripes) }

// cannotServe returns the fault of a sound job that the site cannot serve now.
func cannotServe(key, format string, args ...any) error {
	return &job.Fault{Key: key, Message: fmt.Sprintf(format, args...), Transient: true}
}

func (r *request) noRoute(node site.NodeID, to string) error {
	if n := &r.site.Nodes[node]; n.Role == site.RoleRouter {
		return job.Faultf("nodes", "%s is a router, and so has no route to %s; leave it out", n.Name, to)
	}
	return cannotServe("nodes", "%s has no live route to %s; bring one of its routers up, give it a route, or leave the node out",
		r.site.Nodes[node].Name, to)
}

// random is a small generator (SplitMix64) whose sequence no Go release can change.
type random uint64

func (g *random) next() uint64 {
	*g += 0x9e3779b97f4a7c15
	z := uint64(*g)
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// below returns a number from 0 up to n, which must be under 2^32.
func (g *random) below(n int) int { return int(g.next() >> 32 * uint64(n) >> 32) }

// share returns a number from 0 up to 1.
func (g *random) share() float64 { return float64(g.next()>>11) / (1 << 53) }

// shuffled returns the numbers from 0 up to n in any order.
func (g *random) shuffled(n int) []int32 {
	order := make([]int32, n)
	for i := range order {
		j := g.below(i + 1)
		order[i] = order[j]
		order[j] = int32(i)
	}
	return order
}
