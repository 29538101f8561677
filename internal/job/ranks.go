package job

import (
	"slices"
	"strconv"
	"strings"
)

// RankNodes returns the node of each rank that does I/O, as an index into the job's nodes.
// Where the job asks for a choice of writers, it indexes Advice.Writers instead.
// For existing files the advice moves ranks, and File.Node holds.
func (s Spec) RankNodes() ([]int32, error) {
	nodes, ranks, _, err := s.Count()
	if err != nil {
		return nil, err
	}
	if s.Pattern == SingleWriter {
		return []int32{0}, nil
	}
	if s.Writers > 0 {
		nodes = s.Writers
	}
	counts := slices.Repeat([]int{max(s.RanksPerNode, 1)}, nodes)
	if s.TasksPerNode != "" {
		counts = counts[:0]
		err := eachTaskCount(s.TasksPerNode, func(count, repeats int) {
			counts = append(counts, slices.Repeat([]int{count}, repeats)...)
		})
		if err != nil {
			return nil, err
		}
	}
	if s.Distribution == Cyclic {
		return dealRanks(counts, ranks), nil
	}
	order := make([]int32, 0, ranks)
	for node, count := range counts {
		for range count {
			order = append(order, int32(node))
		}
	}
	return order, nil
}

// dealRanks gives each node a rank in turn, and drops a node from the round once it is full.
func dealRanks(counts []int, ranks int) []int32 {
	order, round := make([]int32, 0, ranks), make([]int32, len(counts))
	for node := range round {
		round[node] = int32(node)
	}
	for dealt := 0; len(order) < ranks; dealt++ {
		round = slices.DeleteFunc(round, func(node int32) bool { return counts[node] <= dealt })
		order = append(order, round...)
	}
	return order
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
