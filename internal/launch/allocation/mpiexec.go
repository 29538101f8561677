package allocation

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"ostler.example/ostler/internal/job"
)

// mpiexecGrammar holds the options of Open MPI, of Hydra (MPICH, MVAPICH and Intel MPI) and of HPE's PALS, which share a name.
var mpiexecGrammar = grammar{
	lists: []string{"H", "host"},
	pairs: "mca|gmca|omca|prtemca|pmixmca genv env",
	valued: `np|n|c ppn|perhost|grr npernode|N npersocket map-by rank-by ppr H host|hosts|hostlist|machine|machines|machinelist
		hostfile|machinefile|default-hostfile f rankfile|rf rankmap app|configfile output-filename output display runtime-options
		x am tune bind-to binding membind cpu-list cpu-set cpus-per-proc|cpus-per-rank wdir|wd gwdir path prefix timeout stdin xterm
		xml-file report-pid report-uri report-events launch-agent preload-files ompi-server hnp debugger max-restarts max-vm-size personality
		with-ft rmk launcher|bootstrap launcher-exec|bootstrap-exec genvlist envlist demux iface localhost nameserver order-nodes usize topolib
		outfile-pattern|outfile errfile-pattern|errfile prepend-pattern gpus-per-proc|g gpu-subdevs-per-proc memory-alloc-kinds output-from
		pmi-port gtool depth cpu-bind mem-bind gpu-bind pmi soft umask rlimits`,
	bare: `bynode byslot bycore pernode nolocal oversubscribe nooversubscribe allow-run-as-root use-hwthread-cpus bind-to-core bind-to-socket
		report-bindings display-map display-allocation display-topo tag-output timestamp-output merge-stderr-to-stdout xml quiet|q verbose|v
		debug debug-daemons leave-session-attached noprefix enable-recovery disable-recovery continuous get-stack-traces report-state-on-timeout
		preload-binary do-not-launch novm show-progress prepend-rank|l genvall genvnone envall envnone enable-x disable-x profile hybrid-hosts
		print-all-exitcodes print-rank-map enable-auto-cleanup disable-auto-cleanup skip-launch-node enable-hostname-propagation
		disable-hostname-propagation rr label line-buffer transfer no-transfer no-vni single-node-vni abort-on-failure no-abort-on-failure`,
}

// readMpiexec settles -d, which is bare in Open MPI and takes a number in PALS.
func readMpiexec(args []string) ([]part, error) {
	g := mpiexecGrammar
	if at := slices.Index(args, "-d"); at >= 0 && at+1 < len(args) && new(counts).read(args[at+1]) > 0 {
		g.valued += " d"
	} else {
		g.bare += " d"
	}
	return g.parts(args)
}

// isOpenMPI tells Open MPI from the others, which place ranks alike: by an option that only one side has, or else by the program.
func (l Launch) isOpenMPI() bool {
	for _, p := range l.parts {
		if p.has("ppn", "f", "rmk", "launcher", "rr") {
			return false
		}
		for name := range p.options {
			if strings.HasPrefix(name, "mca") {
				return true
			}
		}
		if p.has("H", "x", "npernode", "pernode", "map-by", "rank-by", "bynode", "byslot", "ppr", "oversubscribe", "allow-run-as-root") {
			return true
		}
	}
	if _, err := exec.LookPath(l.command[l.at]); err != nil {
		name := filepath.Base(l.command[l.at])
		return name != "mpiexec" && !strings.Contains(name, "hydra") && !strings.Contains(name, "mpich")
	}
	return l.InstalledOpenMPI()
}

// InstalledOpenMPI reports whether the launcher is a program of Open MPI on this node.
func (l Launch) InstalledOpenMPI() bool {
	if l.Launcher != Mpiexec || l.fault != nil {
		return false
	}
	path, err := exec.LookPath(l.command[l.at])
	if err != nil {
		return false
	}
	path, _ = filepath.EvalSymlinks(path) // it was there a moment ago
	_, err = os.Stat(filepath.Join(filepath.Dir(path), "ompi_info"))
	// Debian keeps both in one directory.
	return err == nil && !strings.Contains(filepath.Base(path), "hydra")
}

// mpiexec places the ranks of each program after those of the one before.
func (l Launch) mpiexec(a Allocation, env func(string) string) (ranks []string, err error) {
	openMPI, first := l.isOpenMPI(), l.parts[0].options
	// started counts the ranks since the list of hosts last changed.
	started := 0
	for i, p := range l.parts {
		o := p.options
		for _, name := range []string{"rankfile", "rankmap", "app", "npersocket", "nolocal", "order-nodes"} {
			if o.has(name) {
				return nil, fmt.Errorf("ostler does not follow --%s", name)
			}
		}
		own := o.has("H", "host", "hostfile", "f")
		for name, value := range first {
			// The first program's options hold for all, but for its count, and in Open MPI its hosts.
			where := slices.Contains([]string{"H", "host", "hostfile", "f"}, name)
			if i > 0 && !o.has(name) && name != "np" && (!where || !own && (!openMPI || name == "hostfile")) {
				o[name] = value
			}
		}
		list, err := mpiHosts(o, a, env)
		if err != nil {
			return nil, err
		}
		if own {
			started = 0
		}
		var next []string
		if openMPI {
			next, err = openMPIPart(o, list, a, ranks, env)
		} else {
			next, err = hydraPart(o, list, started)
		}
		if err != nil {
			return nil, err
		}
		ranks, started = append(ranks, next...), started+len(next)
		if len(ranks) > job.MaxRanks {
			return nil, errTooManyRanks
		}
	}
	return ranks, nil
}

// mpiHosts returns the hosts that the options name, or else the allocation's.
func mpiHosts(o options, a Allocation, env func(string) string) (list hosts, err error) {
	switch file := cmp.Or(o["hostfile"], o["f"], env("HYDRA_HOST_FILE"), env("I_MPI_HYDRA_HOST_FILE"), env("PALS_HOSTFILE")); {
	case o.has("H", "host"):
		err = list.add(cmp.Or(o["H"], o["host"]))
	case file != "":
		list, err = readHostfile(file)
	case a.Cyclic && a.Spelling != nil || a.order != nil:
		for _, node := range a.RankNodes() {
			list.entries = append(list.entries, host{node, 1, true})
		}
		return list, nil
	default:
		for i, node := range a.Nodes {
			list.entries = append(list.entries, host{node, a.Tasks[i], true})
		}
		if len(a.Nodes) == 0 {
			return list, ErrNoAllocation
		}
		return list, nil
	}
	list.shorten(env)
	if err == nil && list.slots == 0 {
		err = errors.New("its list of hosts is empty")
	}
	return list, err
}

// hydraPart goes round the hosts as often as it needs, and gives each its slots, or -ppn, at each visit.
func hydraPart(o options, list hosts, started int) ([]string, error) {
	var c counts
	perNode := c.read(cmp.Or(o["ppn"], o["npernode"]))
	if o.has("rr") {
		perNode = 1
	}
	if perNode > 0 {
		// A host that stands on several lines in a row is one entry.
		list.entries = slices.CompactFunc(list.entries, func(a, b host) bool { return a.name == b.name })
		if len(list.entries)*perNode > job.MaxRanks {
			return nil, errTooManyRanks
		}
		for i := range list.entries {
			list.entries[i].slots = perNode
		}
	}
	round := list.ranks()
	ranks := make([]string, cmp.Or(c.read(o["np"]), len(round)))
	for i := range ranks {
		ranks[i] = round[(started+i)%len(round)]
	}
	return ranks, c.err
}

// openMPIPart fills the slots that earlier programs have left, node after node or in turn, and shares any surplus evenly.
func openMPIPart(o options, list hosts, a Allocation, earlier []string, env func(string) string) ([]string, error) {
	var c counts
	mapping := strings.ToLower(cmp.Or(o["map-by"], o["mca rmaps_base_mapping_policy"], o["mca rmaps_default_mapping_policy"],
		env("OMPI_MCA_rmaps_base_mapping_policy"), env("PRTE_MCA_rmaps_default_mapping_policy")))
	switch {
	case o.has("npernode"):
		mapping = "ppr:" + o["npernode"] + ":node"
	case o.has("pernode"):
		mapping = "ppr:1:node"
	case o.has("ppr"):
		mapping = "ppr:" + strings.ToLower(o["ppr"])
	case o.has("bynode"):
		mapping = "node"
	}
	policy := strings.FieldsFunc(mapping+":-:-:-", func(r rune) bool { return r == ':' || r == ',' })
	if policy[0] == "seq" || policy[0] == "rankfile" || policy[0] == "ppr" && policy[2] != "node" || slices.Contains(policy, "nolocal") {
		return nil, fmt.Errorf("ostler does not follow --map-by %.40q", mapping)
	}
	nodes, room := openMPISlots(list, a, !o.has("H", "host"))
	if policy[0] == "ppr" {
		room = slices.Repeat([]int{c.read(policy[1])}, len(nodes))
	}
	used := map[string]int{}
	for _, node := range earlier {
		used[node]++
	}
	for i, node := range nodes {
		room[i] = max(room[i]-used[node], 0)
	}
	count, turn, order := cmp.Or(c.read(o["np"]), sum(room)), inBlocks, inBlocks
	if count > job.MaxRanks {
		return nil, errTooManyRanks
	}
	if policy[0] == "node" || slices.Contains(policy, "span") {
		turn = 1
	}
	if ranking := strings.ToLower(cmp.Or(o["rank-by"], policy[0])); strings.HasPrefix(ranking, "node") {
		order = 1
	}
	return deal(nodes, spread(count, room, turn), order), c.err
}

// openMPISlots adds up each host's entries. In a host file, a bare name that stands once has all its node's slots.
func openMPISlots(list hosts, a Allocation, file bool) (nodes []string, room []int) {
	allocated, index, bareOnce := map[string]int{}, map[string]int{}, map[string]bool{}
	for i, node := range a.Nodes {
		allocated[node] = a.Tasks[i]
	}
	for _, entry := range list.entries {
		_, seen := index[entry.name]
		if !seen {
			index[entry.name], nodes, room = len(nodes), append(nodes, entry.name), append(room, 0)
		}
		room[index[entry.name]] += entry.slots
		bareOnce[entry.name] = file && !seen && !entry.counted
	}
	for i, node := range nodes {
		if bareOnce[node] {
			room[i] = max(allocated[node], 1)
		}
	}
	return nodes, room
}
