package job

import (
	"slices"
	"strconv"
	"strings"
)

// Run is some of one node's ranks: Count of them, from First on, Step apart.
type Run struct {
	// Node indexes the job's nodes, or Advice.Writers where the job asks for a choice of writers.
	Node               int32
	First, Step, Count int
}

// Runs says where the ranks that do I/O are, by rising first rank, without listing each of them.
func (s Spec) Runs() ([]Run, error) {
	nodes, _, _, err := s.Count()
	if err != nil {
		return nil, err
	}
	if s.Pattern == SingleWriter {
		return []Run{{Step: 1, Count: 1}}, nil
	}
	if s.Writers > 0 {
		nodes = s.Writers
	}
	runs, ranks := make([]Run, 0, nodes), 0
	node := int32(0)
	fill := func(count, repeats int) {
		for range repeats {
			if count > 0 {
				runs = append(runs, Run{node, ranks, 1, count})
			}
			node, ranks = node+1, ranks+count
		}
	}
	if s.TasksPerNode == "" {
		fill(max(s.RanksPerNode, 1), nodes)
	} else if err := eachTaskCount(s.TasksPerNode, fill); err != nil {
		return nil, err
	}
	if s.Distribution == Cyclic {
		return deal(runs), nil
	}
	return runs, nil
}

// deal gives each node a rank in turn, and drops a node from the round once it has as many as in round.
func deal(round []Run) (runs []Run) {
	for first := 0; len(round) > 0; {
		rounds := slices.MinFunc(round, func(a, b Run) int { return a.Count - b.Count }).Count
		for i := range round {
			runs = append(runs, Run{round[i].Node, first + i, len(round), rounds})
			round[i].Count -= rounds
		}
		first += rounds * len(round)
		round = slices.DeleteFunc(round, func(r Run) bool { return r.Count == 0 })
	}
	return runs
}

// RankNodes returns the node of each rank that does I/O, numbered as in a Run.
// For existing files the advice moves ranks, and File.Node holds.
func (s Spec) RankNodes() ([]int32, error) {
	runs, err := s.Runs()
	if err != nil {
		return nil, err
	}
	last := runs[len(runs)-1]
	nodes := make([]int32, last.First+(last.Count-1)*last.Step+1)
	for _, run := range runs {
		for i := range run.Count {
			nodes[run.First+i*run.Step] = run.Node
		}
	}
	return nodes, nil
}

// FirstRank returns the first rank of one of several shared files, which split the ranks into
// consecutive groups as evenly as they can. With file equal to files it returns ranks.
func FirstRank(file, files, ranks int) int {
	return int((int64(file)*int64(ranks) + int64(files) - 1) / int64(files))
}

func (s Spec) countRanks(nodes int) (int, error) {
	if s.Writers > 0 {
		nodes = s.Writers
	}
	key, ranks := "ranks_per_node", int64(nodes)*int64(max(s.RanksPerNode, 1))
	if s.TasksPerNode != "" {
		var covered int64
		key, ranks = "tasks_per_node", 0
		err := eachTaskCount(s.TasksPerNode, func(count, repeats int) {
			covered += int64(repeats)
			ranks = min(ranks+int64(count)*int64(repeats), 1<<60)
		})
		switch {
		case err != nil:
			return 0, err
		case covered != int64(nodes):
			return 0, Faultf(key, "it has counts for %d nodes and the job has %d; give one for each node", covered, nodes)
		case ranks == 0:
			return 0, Faultf(key, "no node has a rank; correct the counts")
		}
	}
	if s.Pattern == SingleWriter {
		return 1, nil
	}
	if ranks > MaxRanks {
		return 0, Faultf(key, "%d ranks are more than the limit of %d; count only the ranks that do I/O", ranks, MaxRanks)
	}
	return int(ranks), nil
}

// eachTaskCount reads a list such as "2(x3),1".
func eachTaskCount(list string, visit func(count, repeats int)) error {
	for item := range strings.SplitSeq(list, ",") {
		first, second, repeated := strings.Cut(strings.TrimSpace(item), "(x")
		second, closed := strings.CutSuffix(second, ")")
		if !repeated {
			second, closed = "1", true
		}
		count, errCount := strconv.ParseUint(first, 10, 30)
		repeats, errRepeats := strconv.ParseUint(second, 10, 30)
		if errCount != nil || errRepeats != nil || !closed || repeats == 0 {
			return Faultf("tasks_per_node", "%.40q is no count; write the list as Slurm does, such as 2(x3),1", item)
		}
		visit(int(count), int(repeats))
	}
	return nil
}
