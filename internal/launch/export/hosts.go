package export

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/job"
)

// RankNodes returns the node of each rank, where the advice says it.
func RankNodes(advice *job.Advice) ([]string, error) {
	if len(advice.Files) == advice.Ranks && advice.Ranks > 0 {
		files := slices.SortedFunc(slices.Values(advice.Files), func(a, b job.File) int { return a.Rank - b.Rank })
		nodes := make([]string, len(files))
		for i, file := range files {
			nodes[i] = file.Node
			if !plainName.MatchString(file.Node) {
				return nil, fmt.Errorf("%.40q is no name for a host file", file.Node)
			}
		}
		return nodes, nil
	}
	writers, err := hostlist.Expand(advice.Writers)
	switch {
	case err != nil:
		return nil, err
	case len(writers) == 0 || advice.Ranks < len(writers) || advice.Ranks > job.MaxRanks:
		return nil, errors.New("this advice moves no rank; ask for a choice of writers")
	}
	return Repeat(writers, advice.Ranks/len(writers), false), nil
}

// Repeat returns the node of each rank, where every node has perNode of them.
func Repeat(nodes []string, perNode int, cyclic bool) []string {
	if cyclic {
		return slices.Repeat(nodes, perNode)
	}
	var ranks []string
	for _, node := range nodes {
		ranks = append(ranks, slices.Repeat([]string{node}, perNode)...)
	}
	return ranks
}

// Hostfile returns a file for SLURM_HOSTFILE and srun --distribution=arbitrary.
func Hostfile(rankNodes []string) string { return strings.Join(rankNodes, "\n") + "\n" }

// NodeList returns the list for aprun -L: the number that ends each node's name, once, in rank order.
func NodeList(rankNodes []string) (string, error) {
	var list []string
	seen := map[string]bool{}
	for _, name := range rankNodes {
		number, err := strconv.ParseUint(name[len(strings.TrimRight(name, "0123456789")):], 10, 32)
		if err != nil {
			return "", fmt.Errorf("aprun needs nodes with numbers, such as nid00042, and %.40q has none", name)
		}
		if !seen[name] {
			seen[name], list = true, append(list, strconv.FormatUint(number, 10))
		}
	}
	return strings.Trim(hostlist.Compress(list), "[]"), nil
}
