package allocation

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/job"
)

// Launch is what a command line such as "srun -n 8 ./app" says about its ranks. Zero is unsaid.
type Launch struct {
	Ranks, Nodes, RanksPerNode int
	// Hosts is a host list.
	Hosts        string
	Distribution string
}

// meaning is what one of a launcher's options sets.
type meaning int

const (
	skipped meaning = iota + 1 // it takes a value that is of no interest
	bare                       // it takes no value
	ranks
	nodes
	ranksPerNode
	hosts
	nids
	distribution
)

// dialect maps each meaning to its options. Others take a value if they are long, and none if they are short.
type dialect map[meaning]string

var mpiexec = dialect{
	ranks: "-n -np --np --n", ranksPerNode: "-ppn --ppn -N -npernode --npernode",
	skipped: "-x -f -H -hosts -host -hostfile -machinefile -wdir -launcher -bind-to -map-by -d",
	bare:    "--oversubscribe --allow-run-as-root --tag-output --report-bindings --verbose --no-transfer --label",
}

var dialects = map[string]dialect{
	"srun": {
		ranks: "-n --ntasks", nodes: "-N --nodes", ranksPerNode: "--ntasks-per-node --tasks-per-node", hosts: "-w --nodelist",
		distribution: "-m --distribution", skipped: "-A -B -C -D -G -J -L -M -S -T -W -b -c -d -e -i -o -p -q -r -t -x",
		bare: "--label --unbuffered --exclusive --exact --overlap --overcommit --oversubscribe --kill-on-bad-exit --verbose --quiet --pty --multi-prog --whole --preserve-env --contiguous --no-kill --spread-job",
	},
	"aprun":   {ranks: "-n --pes", ranksPerNode: "-N --pes-per-node", nids: "-L --node-list", skipped: "-d -j -S -cc -e -F -m -r -t -p -l", bare: "--quiet --batch-args"},
	"flux":    {ranks: "-n --ntasks", nodes: "-N --nodes", ranksPerNode: "--tasks-per-node", distribution: "--taskmap", skipped: "-c -g -o -t -S", bare: "--exclusive --label-io --verbose --unbuffered"},
	"mpiexec": mpiexec, "mpirun": mpiexec,
}

func (d dialect) lookUp(option string) meaning {
	for meaning, options := range d {
		if slices.Contains(strings.Fields(options), option) {
			return meaning
		}
	}
	return 0
}

// ReadLaunch reads the options of srun, aprun, flux run, mpiexec or mpirun. It passes over what it
// does not understand: the launcher judges its own options, and a misreading costs only speed.
func ReadLaunch(command []string) (launch Launch) {
	if len(command) == 0 {
		return launch
	}
	name, _, _ := strings.Cut(filepath.Base(command[0]), ".") // mpiexec.hydra
	d, args := dialects[name], command[1:]
	if name == "flux" && len(args) > 0 {
		args = args[1:]
	}
	for d != nil && len(args) > 0 && strings.HasPrefix(args[0], "-") && len(args[0]) > 1 && args[0] != "--" {
		option, value, joined := strings.Cut(args[0], "=")
		args = args[1:]
		long, means := strings.HasPrefix(option, "--"), d.lookUp(option)
		if means == 0 && !long && len(option) > 2 {
			means, value, joined = d.lookUp(option[:2]), option[2:], true
		}
		if !joined && means != bare && (means != 0 || long) && len(args) > 0 && !strings.HasPrefix(args[0], "-") {
			value, args = args[0], args[1:]
		}
		launch.set(means, value)
	}
	return launch
}

func (l *Launch) set(means meaning, value string) {
	number, err := strconv.Atoi(value)
	if err != nil || number < 0 || number > job.MaxRanks {
		number = 0
	}
	switch means {
	case ranks:
		l.Ranks = number
	case nodes:
		l.Nodes = number
	case ranksPerNode:
		l.RanksPerNode = number
	case distribution:
		l.Distribution = value
	case hosts:
		if !strings.Contains(value, "/") { // with a slash it names a file
			l.Hosts = value
		}
	case nids:
		numbers, _ := hostlist.Expand("[" + value + "]") // a faulty list has no names
		for i, text := range numbers {
			n, _ := strconv.ParseUint(text, 10, 63)
			numbers[i] = nidName(n)
		}
		l.Hosts = hostlist.Compress(numbers)
	}
}

// Launched returns the part of the allocation that a launch uses, with its ranks spread evenly.
func (a Allocation) Launched(launch Launch) (Allocation, error) {
	if launch.Distribution != "" {
		a.Cyclic = strings.HasPrefix(launch.Distribution, "cyclic")
	}
	if launch.Hosts != "" {
		listed, err := fromList(launch.Hosts, "")
		if err != nil {
			return a, err
		}
		a.Nodes, a.Tasks = listed.Nodes, slices.Repeat([]int{slices.Max(a.Tasks)}, len(listed.Nodes))
	}
	count := cmp.Or(launch.Nodes, len(a.Nodes))
	if count > len(a.Nodes) {
		return a, fmt.Errorf("the command asks for %d nodes and the allocation has %d", count, len(a.Nodes))
	}
	packed := launch.Ranks > 0 && launch.RanksPerNode > 0 && launch.Nodes == 0
	if packed {
		count = min(count, (launch.Ranks+launch.RanksPerNode-1)/launch.RanksPerNode)
	} else if launch.Ranks > 0 {
		count = min(count, launch.Ranks)
	}
	a.Nodes, a.Tasks = a.Nodes[:count], a.Tasks[:count]
	if launch.RanksPerNode > 0 {
		a = a.WithTasks(launch.RanksPerNode)
	}
	switch surplus := a.Ranks() - launch.Ranks; {
	case launch.Ranks == 0 || surplus == 0:
	case packed && surplus > 0:
		a.Tasks[count-1] -= surplus
	default:
		a = a.WithTasks(launch.Ranks / count)
		for i := range launch.Ranks % count {
			a.Tasks[i]++
		}
	}
	return a, nil
}
