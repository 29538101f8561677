package allocation

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/job"
)

// srunGrammar holds the options of Slurm 25.05.
var srunGrammar = grammar{
	getopt: true,
	bare: `contiguous debugger-test disable-status|X exact help|h hold|H interactive label|l multi-prog no-allocate|Z overcommit|O
		oversubscribe|s preserve-env|E quiet|Q quit-on-interrupt reboot spread-job stepmgr test-only unbuffered|u use-min-nodes usage
		verbose|v version|V wait-for-children whole`,
	optional: `bcast compress exclusive external-launcher immediate|I kill-on-bad-exit|K nice no-kill|k oom-kill-step overlap propagate
		pty resv-ports send-libs x11`,
	valued: `accel-bind account|A acctg-freq bb bbf bcast-exclude begin|b chdir|D cluster-constraint clusters|cluster|M comment constraint|C
		container container-id context core-spec|S cores-per-socket cpu-bind|cpu_bind cpu-freq cpus-per-gpu cpus-per-task|c deadline
		delay-boot dependency|d distribution|m epilog error|e exclude|x export extra extra-node-info|B gid gpu-bind gpu-freq gpus|G
		gpus-per-node gpus-per-socket gpus-per-task gres gres-flags het-group|pack-group hint input|i job-name|J jobid licenses|L mail-type
		mail-user mcs-label mem mem-bind mem-per-cpu mem-per-gpu mincpus mpi msg-timeout network nodefile|F nodelist|w nodes|N ntasks|n
		ntasks-per-core ntasks-per-gpu|ntasks-per-tres ntasks-per-node|tasks-per-node ntasks-per-socket open-mode output|o partition|p power
		prefer priority profile prolog qos|q relative|r reservation segment signal slurmd-debug sockets-per-node switches task-epilog
		task-prolog thread-spec threads|T threads-per-core time|t time-min tmp treewidth tres-bind tres-per-task uid wait|W wckey`,
}

// srun places the ranks of a step. Those of a heterogeneous one are numbered across its components, in the job's order.
func (l Launch) srun(a Allocation, env func(string) string) ([]string, error) {
	if hetSize(env) == 0 {
		return l.srunInOneJob(a, env)
	}
	byGroup := make([][]string, hetSize(env))
	for i, p := range l.parts {
		groups, err := hostlist.Expand("[" + strings.Trim(cmp.Or(p.options["het-group"], strconv.Itoa(i)), "[]") + "]")
		if err != nil {
			return nil, err
		}
		for _, text := range groups {
			group, err := strconv.Atoi(text)
			if err != nil || group >= len(byGroup) {
				return nil, fmt.Errorf("the heterogeneous job has no component %s", text)
			}
			component, err := SlurmJob(hetGroup(env, group))
			if err != nil {
				return nil, fmt.Errorf("component %d of the heterogeneous job: %w", group, err)
			}
			// Where a component has no variable of its own, srun takes the first one's.
			own := func(name string) string { return cmp.Or(hetGroup(env, group)(name), env(name)) }
			byGroup[group], err = srunPart(p.options, component, own, false)
			if err != nil {
				return nil, err
			}
		}
	}
	return slices.Concat(byGroup...), nil
}

// srunInOneJob gives each component of a step nodes of its own.
func (l Launch) srunInOneJob(a Allocation, env func(string) string) (ranks []string, err error) {
	for _, p := range l.parts {
		taken := setOf(ranks)
		next, err := srunPart(p.options, a.only(func(_ int, node string) bool { return !taken[node] }), env, len(l.parts) > 1)
		if err != nil {
			return nil, err
		}
		ranks = append(ranks, next...)
	}
	return ranks, nil
}

// srunPart places one component. With fewest it takes no more nodes than its tasks need.
func srunPart(o options, a Allocation, env func(string) string, fewest bool) ([]string, error) {
	required, err := nodesNamed(cmp.Or(o["nodelist"], o["nodefile"]), o.has("nodefile"), env)
	if err != nil {
		return nil, err
	}
	var c counts
	tasks, distribution := c.read(o["ntasks"]), cmp.Or(o["distribution"], env("SLURM_DISTRIBUTION"))
	if required == nil && env("SLURM_HOSTFILE") != "" {
		required, distribution = a.RankNodes(), "arbitrary"
	}
	if strings.HasPrefix(distribution, "arbitrary") && required != nil {
		return required[:min(cmp.Or(tasks, len(required)), len(required))], c.err
	}
	excluded, err := nodesNamed(o["exclude"], false, env)
	if err != nil {
		return nil, err
	}
	skipped, out := c.read(o["relative"]), setOf(excluded)
	a = a.only(func(i int, node string) bool { return i >= skipped && !out[node] })
	perNode := c.read(cmp.Or(o["ntasks-per-node"], env("SLURM_NTASKS_PER_NODE")))
	if perNode == 0 || !o.has("nodes") {
		// The job's count of tasks holds, unless the step's own count of nodes gives another.
		tasks = cmp.Or(tasks, c.read(env("SLURM_NTASKS")))
	}
	perTask := c.read(cmp.Or(o["cpus-per-task"], env("SLURM_CPUS_PER_TASK")))
	room := a.room(perTask)

	least, most, _ := strings.Cut(o["nodes"], "-")
	count := min(c.read(cmp.Or(most, least)), len(a.Nodes))
	switch wanted := len(setOf(required)); {
	case max(c.read(least), 1) > len(a.Nodes):
		return nil, fmt.Errorf("it asks for %s nodes and the allocation has %d for it", cmp.Or(least, "more"), len(a.Nodes))
	case count > 0:
	case fewest && wanted == 0:
		for left := max(tasks, 1); count < len(room) && left > 0; count++ {
			left -= cmp.Or(perNode, room[count])
		}
	case fewest || wanted > 0 && env("SLURM_JOB_NUM_NODES") == "":
		count = wanted
	default:
		// The job's count of nodes holds, so --nodelist only says which must be among them.
		count = len(a.Nodes)
	}
	a, err = a.choose(min(count, cmp.Or(tasks, count)), required)
	if err != nil {
		return nil, err
	}
	room = a.room(perTask)
	switch perGPU := c.read(cmp.Or(o["ntasks-per-gpu"], env("SLURM_NTASKS_PER_GPU"))); {
	case tasks > 0:
	case perGPU > 0 && env("SLURM_GPUS_ON_NODE") == "":
		return nil, errors.New("--ntasks-per-gpu needs the number of GPUs; give srun --ntasks")
	case perGPU > 0:
		tasks, distribution = len(room)*min(perGPU*c.read(env("SLURM_GPUS_ON_NODE")), job.MaxRanks+1), cmp.Or(distribution, "cyclic")
	case perNode > 0:
		tasks = len(room) * perNode
	case perTask > 0 && a.cpus != nil:
		tasks = sum(room)
	case a.slotsOnly:
		tasks = len(room)
	default:
		tasks, room = a.Ranks(), a.Tasks
	}
	if tasks > job.MaxRanks {
		return nil, errTooManyRanks
	}
	if perNode > 0 && tasks <= perNode*len(room) {
		room = slices.Repeat([]int{perNode}, len(room))
	}
	ranks := distribute(a.Nodes, room, tasks, distribution, c.read(env("SLURM_DIST_PLANESIZE")))
	return ranks, c.err
}

// distribute follows srun's --distribution: block, cyclic or plane=SIZE, then after colons the order within a node, then ",pack".
func distribute(nodes []string, room []int, tasks int, distribution string, planeSize int) []string {
	method, modifier, _ := strings.Cut(strings.ToLower(distribution), ",")
	method, _, _ = strings.Cut(method, ":")
	method, size, _ := strings.Cut(method, "=")
	// Every node of a step has a task, however the others are packed.
	afterOneEach := func(turn int) []int {
		counts := slices.Repeat([]int{1}, len(nodes))
		left, rest := tasks-len(nodes), slices.Clone(room)
		for node := range counts {
			more := max(min(left, turn-1, room[node]-1), 0)
			counts[node], left = counts[node]+more, left-more
			rest[node] -= counts[node]
		}
		for node, more := range spread(left, rest, turn) {
			counts[node] += more
		}
		return counts
	}
	switch {
	case method == "cyclic":
		return deal(nodes, spread(tasks, room, 1), 1)
	case method == "plane":
		turn := cmp.Or(new(counts).read(size), planeSize, 1) // srun refuses a size that is no number
		return deal(nodes, afterOneEach(turn), turn)
	case method == "pack" || modifier == "pack":
		return deal(nodes, afterOneEach(inBlocks), inBlocks)
	}
	return deal(nodes, spread(tasks, room, 1), inBlocks)
}

// nodesNamed reads one of srun's lists of nodes, which is a file if it has a slash.
func nodesNamed(text string, file bool, env func(string) string) (names []string, err error) {
	var list hosts
	switch {
	case text == "":
		return nil, nil
	case file || strings.Contains(text, "/"):
		list, err = readHostfile(text)
	default:
		err = list.add(text)
	}
	list.shorten(env)
	return list.ranks(), err
}

func setOf(names []string) map[string]bool {
	set := map[string]bool{}
	for _, name := range names {
		set[name] = true
	}
	return set
}

// only returns the allocation without some of its nodes.
func (a Allocation) only(keep func(i int, node string) bool) Allocation {
	kept := a
	kept.Nodes, kept.Tasks, kept.cpus = nil, nil, nil
	for i, node := range a.Nodes {
		if !keep(i, node) {
			kept.order = nil
			continue
		}
		kept.Nodes, kept.Tasks = append(kept.Nodes, node), append(kept.Tasks, a.Tasks[i])
		if a.cpus != nil {
			kept.cpus = append(kept.cpus, a.cpus[i])
		}
	}
	return kept
}

// choose returns so many nodes: the required ones, and then the first of the others, all in the allocation's order.
func (a Allocation) choose(count int, required []string) (Allocation, error) {
	have, must := setOf(a.Nodes), setOf(required)
	for _, node := range required {
		if !have[node] {
			return a, fmt.Errorf("the node %.40q is not in the allocation", node)
		}
	}
	left := map[bool]int{true: count, false: count - len(must)}
	return a.only(func(_ int, node string) bool {
		left[must[node]]--
		return left[must[node]] >= 0
	}), nil
}

// room returns how many tasks of so many CPUs fit on each node.
func (a Allocation) room(perTask int) []int {
	if a.cpus == nil {
		return a.Tasks
	}
	room := make([]int, len(a.cpus))
	for node, cpus := range a.cpus {
		room[node] = max(cpus/max(perTask, 1), 1)
	}
	return room
}
