package allocation

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"ostler.example/ostler/internal/job"
)

// grammar lists a launcher's options by the values that they take. An option's other names
// follow its first, as in "ntasks|n", and none has its dashes.
type grammar struct {
	bare, valued string
	// optional take a value only if it is attached, as in --exclusive=user.
	optional string
	// pairs take two words, as in "--mca name value", or one, as in "-genv NAME=value".
	pairs string
	// lists are the options whose values add up when they are given again.
	lists []string
	// getopt says that one dash starts a run of letters, and that a long name may be cut short.
	// Otherwise one dash and two are alike.
	getopt bool
}

// options holds the last value of each option that was given, by its first name.
type options map[string]string

func (o options) has(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { _, given := o[name]; return given })
}

// part is one program of a command line, which may have several: "srun -n 1 a : -n 2 b".
type part struct {
	options
	program []string
	// end is the number of words that the options take up.
	end int
}

type arity int

const (
	unknown arity = iota
	bare
	valued
	optional
	pair
)

// lookUp returns an option's first name, and what follows it.
func (g grammar) lookUp(name string, abbreviated bool) (string, arity) {
	type option struct {
		name  string
		takes arity
	}
	var begun []option
	for takes, list := range map[arity]string{bare: g.bare, valued: g.valued, optional: g.optional, pair: g.pairs} {
		for entry := range strings.FieldsSeq(list) {
			names := strings.Split(entry, "|")
			if slices.Contains(names, name) {
				return names[0], takes
			}
			if abbreviated && slices.ContainsFunc(names, func(long string) bool { return strings.HasPrefix(long, name) }) {
				begun = append(begun, option{names[0], takes})
			}
		}
	}
	if len(begun) == 1 {
		return begun[0].name, begun[0].takes
	}
	return name, unknown
}

func isOption(word string) bool { return len(word) > 1 && word[0] == '-' }

// parts reads the programs of a command line, which colons set apart.
func (g grammar) parts(args []string) (parts []part, err error) {
	for {
		end := slices.Index(args, ":")
		if end < 0 {
			last, err := g.scan(args)
			return append(parts, last), err
		}
		next, err := g.scan(args[:end])
		if err != nil {
			return nil, err
		}
		parts, args = append(parts, next), args[end+1:]
	}
}

// scan reads options up to the program's name.
func (g grammar) scan(args []string) (part, error) {
	found, rest := options{}, slices.Clone(args)
	for len(rest) > 0 && isOption(rest[0]) && rest[0] != "--" {
		word := rest[0]
		name, value, attached := strings.Cut(strings.TrimLeft(word, "-"), "=")
		// A count may be attached to a letter in any grammar, as in -n8.
		letter := word[1] != '-' && (g.getopt || len(word) > 2 && word[2] >= '0' && word[2] <= '9')
		if letter {
			name, value, attached = word[1:2], word[2:], len(word) > 2
		}
		name, takes := g.lookUp(name, g.getopt && !letter)
		rest = rest[1:]
		if takes == bare && letter && attached {
			found[name], rest = "", slices.Insert(rest, 0, "-"+value)
			continue
		}
		if takes == unknown && !attached && len(rest) > 1 && !isOption(rest[0]) && isOption(rest[1]) {
			// Sites add options of their own. Only here does it matter whether the next word is the program.
			return part{}, fmt.Errorf("the option %.40q is unknown, and may or may not take %.40q; if it does, join them with =", word, rest[0])
		}
		if (takes == valued || takes == pair) && !attached && len(rest) > 0 {
			value, rest = rest[0], rest[1:]
		}
		if takes == pair && !strings.Contains(value, "=") && len(rest) > 0 {
			name, value, rest = name+" "+value, rest[0], rest[1:]
		}
		if earlier := found[name]; earlier != "" && slices.Contains(g.lists, name) {
			value = earlier + "," + value
		}
		found[name] = value
	}
	end := len(args) - len(rest)
	if len(rest) > 0 && rest[0] == "--" {
		rest = rest[1:]
	}
	return part{found, rest, end}, nil
}

// counts reads numbers, and keeps the first fault so that its user can check once.
type counts struct{ err error }

// read returns the number in a text, or 0 if the text is empty.
func (c *counts) read(text string) int {
	number, err := strconv.Atoi(text)
	if text != "" && (err != nil || number < 0 || number > job.MaxRanks) {
		if c.err == nil {
			c.err = fmt.Errorf("%.40q is no count up to %d", text, job.MaxRanks)
		}
		return 0
	}
	return number
}

var errTooManyRanks = fmt.Errorf("it starts more than %d ranks", job.MaxRanks)

func sum(counts []int) (total int) {
	for _, count := range counts {
		total += count
	}
	return total
}

func ceil(a, b int) int { return (a + b - 1) / b }

// spread shares out ranks so many at a time among the nodes that have room, and among all once none has.
func spread(ranks int, room []int, turn int) []int {
	counts := make([]int, len(room))
	for full := false; ranks > 0; {
		before := ranks
		for node := range counts {
			take := min(ranks, turn, max(room[node]-counts[node], 0))
			if full {
				take = min(ranks, 1)
			}
			counts[node], ranks = counts[node]+take, ranks-take
		}
		full = full || ranks == before
	}
	return counts
}
