package allocation

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"ostler.example/ostler/internal/job"
)

var torchrunGrammar = grammar{
	getopt: true,
	bare:   "standalone module|m no-python|no_python run-path|run_path use-env|use_env virtual-local-rank|virtual_local_rank",
	valued: `nnodes nproc-per-node|nproc_per_node rdzv-backend|rdzv_backend rdzv-endpoint|rdzv_endpoint rdzv-id|rdzv_id rdzv-conf|rdzv_conf
		max-restarts|max_restarts monitor-interval|monitor_interval start-method|start_method role log-dir|log_dir redirects|r tee|t
		node-rank|node_rank master-addr|master_addr master-port|master_port local-addr|local_addr local-ranks-filter|local_ranks_filter
		logs-specs|logs_specs event-log-handler|event_log_handler numa-binding|numa_binding`,
}

// torchrunIn returns the arguments of torchrun in a program's words, where it may follow a container's
// runtime, be a module of Python, or stand inside the text of "sh -c".
func torchrunIn(program []string) (args []string, found bool) {
	words := strings.Fields(strings.Join(program, " "))
	at := slices.IndexFunc(words, func(word string) bool {
		return filepath.Base(word) == "torchrun" || word == "torch.distributed.run" || word == "torch.distributed.launch"
	})
	if at < 0 {
		return nil, false
	}
	return slices.DeleteFunc(words[at+1:], func(word string) bool { return word == `\` }), true
}

// workers returns how many ranks each copy of a program starts, which is 1 unless it is torchrun.
func workers(program []string, env func(string) string) (int, error) {
	args, found := torchrunIn(program)
	if !found {
		return 1, nil
	}
	p, err := torchrunGrammar.scan(args)
	if err != nil {
		return 0, err
	}
	text := cmp.Or(p.options["nproc-per-node"], env("PET_NPROC_PER_NODE"), "1")
	if name, isVariable := strings.CutPrefix(strings.Trim(text, `"`), "$"); isVariable {
		text = cmp.Or(env(strings.Trim(name, "{}")), text)
	}
	if text == "gpu" || text == "auto" {
		if visible := env("CUDA_VISIBLE_DEVICES"); visible != "" {
			return strings.Count(visible, ",") + 1, nil
		}
		text = cmp.Or(env("SLURM_GPUS_ON_NODE"), text)
	}
	count := new(counts).read(text)
	if count == 0 {
		return 0, fmt.Errorf("ostler cannot count the workers of torchrun --nproc-per-node %.40q", text)
	}
	return count, nil
}

// torchrun places one copy of torchrun on each of its nodes. It starts only the copy on this node, and awaits the others.
func (l Launch) torchrun(a Allocation, env func(string) string) ([]string, error) {
	args, _ := torchrunIn(l.parts[0].program)
	p, err := torchrunGrammar.scan(args)
	if err != nil {
		return nil, err
	}
	var c counts
	least, most, _ := strings.Cut(cmp.Or(p.options["nnodes"], env("PET_NNODES"), "1"), ":")
	count := min(c.read(cmp.Or(most, least)), len(a.Nodes))
	switch here := thisNode(env); {
	case c.err != nil:
		return nil, c.err
	case c.read(least) > max(len(a.Nodes), 1):
		return nil, fmt.Errorf("it asks for %s nodes and the allocation has %d", least, len(a.Nodes))
	case len(a.Nodes) == 0 || count == 1 && slices.Contains(a.Nodes, here):
		return []string{here}, nil
	}
	return a.Nodes[:count], nil
}

// multiply replaces each task with the ranks that it starts.
func multiply(tasks []string, each int) ([]string, error) {
	if len(tasks)*each > job.MaxRanks {
		return nil, errTooManyRanks
	}
	ranks := make([]string, 0, len(tasks)*each)
	for _, node := range tasks {
		for range each {
			ranks = append(ranks, node)
		}
	}
	return ranks, nil
}
