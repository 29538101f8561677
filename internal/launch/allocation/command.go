package allocation

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/job"
)

// The launchers that ReadLaunch knows.
const (
	Srun     = "srun"
	Mpiexec  = "mpiexec"
	Aprun    = "aprun"
	Flux     = "flux"
	Torchrun = "torchrun"
)

// Launch is a command line such as "srun -n 8 ./app".
type Launch struct {
	// Launcher is empty for any other command, such as a script.
	Launcher string

	command []string
	// at is the launcher's index in command.
	at    int
	parts []part
	// fault is why the launcher's options could not be read.
	fault error
}

var (
	aprunGrammar = grammar{
		valued: `n|pes N|pes-per-node L|node-list l|node-list-file E|exclude-node-list exclude-node-list-file d|cpus-per-pe j|CPUs
			S|pes-per-numa-node cc|cpu-binding cp e|environment-override F|access-mode m|memory-per-pe r|specialized-cpus t|cpu-time-limit
			p|protection-domain a|architecture D|debug sl sn R|relaunch P|pipes p-state p-governor`,
		bare: "b|bypass-app-transfer B|batch-args C|reconnect q|quiet ss|strict-memory-containment T|sync-output z|zone-sort",
	}
	fluxGrammar = grammar{
		getopt: true,
		valued: `nodes|N ntasks|n tasks-per-node tasks-per-core taskmap cores cores-per-task|c gpus-per-task|g gpus-per-node setopt|o setattr|S
			time-limit|t queue|q bank|B job-name requires dependency begin-time env env-remove env-file rlimit input output error cwd urgency
			signal flags add-file`,
		bare: "exclusive|x label-io|l unbuffered|u verbose|v quiet debug dry-run",
	}
	// wrappers run the rest of their command line.
	wrappers     = []string{"env", "time", "timeout", "nice", "ionice", "nohup", "stdbuf", "setsid", "numactl", "taskset"}
	launcherWord = regexp.MustCompile(`\b(srun|mpirun|mpiexec|aprun)\b`)
	// mpiFlavour ends a name such as mpiexec.hydra. With any other ending, as in srun.sh or srun.log, the file is the user's own.
	mpiFlavour = regexp.MustCompile(`\.(hydra|gforker|slurm|pals|mpich\w*|mvapich\w*|openmpi\w*)$`)
	// unread are launchers whose options ostler does not know.
	unread = []string{"jsrun", "lrun", "ibrun", "prun", "charmrun", "deepspeed", "accelerate", "horovodrun"}
)

// ReadLaunch finds the launcher in a command, and reads its options.
func ReadLaunch(command []string) Launch {
	l := Launch{command: command}
	for at, word := range command {
		name := mpiFlavour.ReplaceAllString(filepath.Base(word), "")
		switch args := command[at+1:]; {
		case name == Srun:
			l.parts, l.fault = srunGrammar.parts(args)
		case slices.Contains([]string{Mpiexec, "mpirun", "orterun", "prterun", "oshrun"}, name):
			name = Mpiexec
			l.parts, l.fault = readMpiexec(args)
		case name == Aprun:
			l.parts, l.fault = aprunGrammar.parts(args)
		case name == Flux && len(args) > 0 && (args[0] == "run" || args[0] == "submit"):
			l.parts = make([]part, 1)
			l.parts[0], l.fault = fluxGrammar.scan(args[1:])
		case slices.Contains(unread, name):
			l.fault = errors.New("ostler does not know its options")
		case slices.Contains(wrappers, filepath.Base(command[0])):
			continue
		default:
			name = ""
		}
		l.Launcher, l.at = name, at
		break
	}
	// In the text of "sh -c" another launcher may start torchrun, and then the command counts as a script.
	if _, found := torchrunIn(command); found && l.Launcher == "" && !launcherWord.MatchString(strings.Join(command, " ")) {
		l.Launcher, l.parts = Torchrun, []part{{program: command}}
	}
	if l.Launcher == "" {
		l.fault = hiddenLauncher(command)
	}
	return l
}

// hiddenLauncher returns an error if a launcher with options follows a program that may or may not run it, such as a profiler.
func hiddenLauncher(command []string) error {
	for at := 1; at+1 < len(command); at++ {
		name := mpiFlavour.ReplaceAllString(filepath.Base(command[at]), "")
		if launcherWord.FindString(name) == name && isOption(command[at+1]) {
			return fmt.Errorf("ostler does not read the options of %s behind %.40q", name, command[0])
		}
	}
	return nil
}

// Place returns the part of an allocation that the command uses. The allocation may be empty, if the command names its
// own hosts. Where the command cannot be understood, the error says why, and the allocation comes back as it was.
func (l Launch) Place(a Allocation, getenv func(string) string) (Allocation, error) {
	if l.Launcher == "" {
		return a, l.fault
	}
	ranks, err := l.ranks(a, l.environment(getenv))
	if err != nil {
		return a, fmt.Errorf("%s: %w", l.Launcher, err)
	}
	placed, err := fromRanks(ranks)
	if err != nil {
		return a, fmt.Errorf("%s: it starts no rank", l.Launcher)
	}
	placed.ID, placed.Spelling = a.ID, a.Spelling
	return placed, nil
}

// environment adds what "env NAME=value" sets in front of the launcher.
func (l Launch) environment(getenv func(string) string) func(string) string {
	return func(name string) string {
		for _, word := range slices.Backward(l.command[:l.at]) {
			if value, found := strings.CutPrefix(word, name+"="); found {
				return value
			}
		}
		return getenv(name)
	}
}

func (l Launch) ranks(a Allocation, env func(string) string) ([]string, error) {
	if l.fault != nil {
		return nil, l.fault
	}
	place := map[string]func(Allocation, func(string) string) ([]string, error){
		Srun: l.srun, Mpiexec: l.mpiexec, Aprun: l.aprun, Flux: l.flux, Torchrun: l.torchrun,
	}[l.Launcher]
	if len(a.Nodes) == 0 && l.Launcher == Srun {
		// Outside a job, srun gets the nodes that it names.
		named, err := nodesNamed(l.parts[0].options["nodelist"], false, env)
		if err != nil || named == nil {
			return nil, cmp.Or(err, ErrNoAllocation)
		}
		a, _ = fromRanks(named)
	}
	tasks, err := place(a, env)
	if err != nil {
		return nil, err
	}
	each, err := workers(l.parts[0].program, env)
	if err != nil {
		return nil, err
	}
	return multiply(tasks, each)
}

// aprun gives each program nodes of its own.
func (l Launch) aprun(a Allocation, _ func(string) string) (ranks []string, err error) {
	for _, p := range l.parts {
		o, candidates := p.options, a
		if o.has("l", "exclude-node-list-file") {
			return nil, errors.New("ostler does not read its files of nodes")
		}
		listed, errListed := nids(o["L"])
		excluded, err := nids(o["E"])
		err = cmp.Or(errListed, err)
		if err != nil {
			return nil, err
		}
		if listed != nil {
			candidates, _ = fromRanks(listed)
			candidates = candidates.WithTasks(slices.Max(append([]int{1}, a.Tasks...)))
		}
		out := setOf(slices.Concat(excluded, ranks))
		next, err := packOrSpread(candidates.only(func(_ int, node string) bool { return !out[node] }), o["n"], o["N"], inBlocks)
		if err != nil {
			return nil, err
		}
		ranks = append(ranks, next...)
	}
	return ranks, nil
}

// nids reads a list of ALPS's node numbers.
func nids(list string) ([]string, error) {
	if list == "" {
		return nil, nil
	}
	names, err := hostlist.Expand("[" + list + "]")
	for i, text := range names {
		number, _ := strconv.ParseUint(text, 10, 63) // the brackets hold only numbers
		names[i] = nidName(number)
	}
	return names, err
}

func (l Launch) flux(a Allocation, _ func(string) string) ([]string, error) {
	o := l.parts[0].options
	turn, known := map[string]int{"": inBlocks, "block": inBlocks, "cyclic": 1}[o["taskmap"]]
	var c counts
	if stride, found := strings.CutPrefix(o["taskmap"], "cyclic:"); found {
		turn, known = max(c.read(stride), 1), true
	}
	count := cmp.Or(c.read(o["nodes"]), len(a.Nodes))
	switch {
	case c.err != nil:
		return nil, c.err
	case !known || o.has("requires", "tasks-per-core"):
		return nil, errors.New("ostler follows neither --requires nor --tasks-per-core, and of --taskmap only block and cyclic")
	case count > len(a.Nodes):
		return nil, fmt.Errorf("it asks for %d nodes and the allocation has %d", count, len(a.Nodes))
	}
	return packOrSpread(a.only(func(i int, _ string) bool { return i < count }), o["ntasks"], o["tasks-per-node"], turn)
}

// packOrSpread gives the first nodes their count each, or without such a count spreads the ranks over all.
func packOrSpread(a Allocation, ranksText, perNodeText string, order int) ([]string, error) {
	var c counts
	ranks, perNode := c.read(ranksText), c.read(perNodeText)
	if len(a.Nodes) == 0 {
		return nil, errors.New("the allocation has no node for it")
	}
	room, turn := make([]int, len(a.Nodes)), 1
	if perNode > 0 {
		a = a.WithTasks(perNode)
		room, turn = a.Tasks, perNode
	}
	ranks = cmp.Or(ranks, a.Ranks())
	if ranks > job.MaxRanks {
		return nil, errTooManyRanks
	}
	return deal(a.Nodes, spread(ranks, room, turn), order), c.err
}
