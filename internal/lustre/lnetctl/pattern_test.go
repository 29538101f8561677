package lnetctl_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"ostler.example/ostler/internal/lustre/lnetctl"
	"ostler.example/ostler/internal/lustre/lnetsim"
	"ostler.example/ostler/internal/nid"
)

func parse(t *testing.T, ranges ...string) (nids []lnetctl.NID) {
	t.Helper()
	for _, text := range ranges {
		members, err := nid.Expand(text)
		if err != nil {
			t.Fatal(err)
		}
		for _, member := range members {
			parsed, err := lnetctl.ParseNID(member)
			if err != nil {
				t.Fatal(err)
			}
			nids = append(nids, parsed)
		}
	}
	return nids
}

func TestPatternMatches(t *testing.T) {
	for _, tt := range []struct{ pattern, inside, outside string }{
		{"10.1.0.[8-15]@tcp1", "10.1.0.[8-15]@tcp1", "10.1.0.[7,16]@tcp1"},
		{"10.1.*.[3-11/4]@tcp", "10.1.9.[3,7,11]@tcp0", "10.1.9.3@tcp1"},
		{"[1-4]@gni", "[1-4]@gni", "1@gni1"},
		{"o2ib[1-3]", "10.0.0.1@o2ib2", "10.0.0.1@o2ib"},
		{"10.1.0.8.11.20-22]@tcp1", "10.1.0.[8,11,20-22]@tcp1", "10.1.0.[9,23]@tcp1"},
		{"10.1.0.1.3@tcp1", "10.1.[0,1].3@tcp1", "10.1.0.2@tcp1"},
		{"1.3.5@gni", "[1,3,5]@gni", "[2,4]@gni"},
	} {
		pattern, err := lnetctl.ParsePattern(tt.pattern)
		if err != nil {
			t.Fatal(err)
		}
		if slices.ContainsFunc(parse(t, tt.outside), pattern.Matches) ||
			slices.ContainsFunc(parse(t, tt.inside), func(n lnetctl.NID) bool { return !pattern.Matches(n) }) {
			t.Errorf("%s should match %s and not %s", tt.pattern, tt.inside, tt.outside)
		}
	}
}

func TestCompress(t *testing.T) {
	for want, ranges := range map[string][]string{
		"[10.1.[0-3].[1-254]@tcp1]":         {"10.1.[0-3].[1-254]@tcp1"},
		"[10.1.0.[20-22,8-11/3,40]@tcp]":    {"10.1.0.[8,11,20-22,40]@tcp0"},
		"[10.1.0.1@tcp1 10.1.1.2@tcp1]":     {"10.1.0.1@tcp1", "10.1.1.2@tcp1", "10.1.0.1@tcp1"},
		"[5@gni2 [0-19000/8]@gni]":          {"[0-19000/8]@gni", "5@gni2"},
		"[10.[1-2].[4-8/4].[1-2]@o2ib1234]": {"10.[1,2].[4,8].[1,2]@o2ib1234"},
	} {
		if got := fmt.Sprint(lnetctl.Compress(parse(t, ranges...))); got != want {
			t.Errorf("Compress(%v) = %s, want %s", ranges, got, want)
		}
	}
}

func TestCompressIsExactAndReadsBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 60 {
		all, density := parse(t, []string{"10.200.[98-103].[0-255]@o2ib201", "[9000-11000]@gni"}[round%2]), random.Float64()
		nids := slices.DeleteFunc(all, func(lnetctl.NID) bool { return random.Float64() > density })
		tool := lnetctl.Tool{Runner: lnetsim.NewNetwork(lnetsim.Options{}).Add(lnetsim.Host{})}
		patterns := lnetctl.Compress(nids)
		for _, pattern := range patterns {
			if err := tool.AddRule(t.Context(), pattern, "1@gni"); err != nil {
				t.Fatal(err)
			}
		}
		rules, err := tool.Rules(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		count := map[lnetctl.NID]int{}
		for i, rule := range rules {
			members, err := lnetctl.Expand(rule.Destination)
			if err != nil || rule.Destination != patterns[i] {
				t.Fatalf("%s reads back as %s: %v", patterns[i], rule.Destination, err)
			}
			for _, member := range members {
				count[member]++
			}
		}
		if len(count) != len(nids) || slices.ContainsFunc(nids, func(n lnetctl.NID) bool { return count[n] != 1 }) {
			t.Fatalf("round %d: %v does not name each of %d NIDs once", round, patterns, len(nids))
		}
	}
}

func FuzzOutput(f *testing.F) {
	f.Add("route:\n- net: tcp\n  gateway: 1@gni\n  hop: -1\n  priority: 0\n  state: up\n")
	f.Add("udsp:\n    - idx: 0\n      dst: 10.1.0.8.11.20-22]@tcp[1-2]\n")
	f.Add("10.1.[0-1].[3-11/4]@tcp1")
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = lnetctl.ParseRoutes([]byte(text))
		_, _ = lnetctl.ParseRules([]byte(text))
		pattern, _ := lnetctl.ParsePattern(text)
		members, _ := lnetctl.Expand(text)
		if slices.ContainsFunc(members, func(n lnetctl.NID) bool { return !pattern.Matches(n) }) {
			t.Errorf("%q does not match all that it expands to", text)
		}
	})
}
