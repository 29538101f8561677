package nid

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"10.1.0.7@o2ib3": "10.1.0.7@o2ib3", "10.1.0.7@TCP0": "10.1.0.7@tcp", "0462@gni": "462@gni", "FE80:0::1@tcp1": "fe80::1@tcp1",
		"10.1.0.7": "", "10.1.0.256@tcp": "", "oss1@tcp": "", "1@": "", "1@7": "", "1@tcp65536": "", "1@tcp;x": "", "-1@gni": "",
	} {
		if n, err := Parse(text); (err == nil) != (want != "") || err == nil && n.String() != want {
			t.Errorf("Parse(%q) = %v, %v; want %q", text, n, err, want)
		}
	}
}

func TestExpand(t *testing.T) {
	for text, want := range map[string]string{
		"[14,462]@gni0":           "14@gni 462@gni",
		"10.1.[1-2].[2-5/2]@o2ib": "10.1.1.2@o2ib 10.1.1.4@o2ib 10.1.2.2@o2ib 10.1.2.4@o2ib",
		"10.0.0.1@tcp":            "10.0.0.1@tcp",
		"::1@tcp":                 "::1@tcp",
		"10.*.*.*@tcp":            "", "*@tcp": "", "[5-1]@gni": "", "[1-5/0]@gni": "", "10.1.[1]@tcp": "", "10.1.0.[1-256]@tcp": "", "[1-2]": "",
	} {
		if got, err := Expand(text); strings.Join(got, " ") != want || (err == nil) != (want != "") {
			t.Errorf("Expand(%q) = %v, %v; want %q", text, got, err, want)
		}
	}
}

func TestCompressMatchesExactlyItsNIDs(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 100 {
		var all, chosen []string
		for i := range 24 {
			all = append(all, fmt.Sprintf("10.%d.%d.%d@o2ib1", i/12, i/3%4, i%3), fmt.Sprint(i, "@gni"))
		}
		for _, text := range all {
			if random.IntN(4) > 0 {
				chosen = append(chosen, text)
			}
		}
		ranges := Compress(chosen)
		for _, text := range all {
			matched := slices.ContainsFunc(ranges, func(pattern string) bool { members, _ := Expand(pattern); return slices.Contains(members, text) })
			if matched != slices.Contains(chosen, text) {
				t.Fatalf("Compress(%v) = %v, which is wrong about %s", chosen, ranges, text)
			}
		}
	}
	nids, _ := Expand("10.1.[0-3].[1-8]@tcp")
	if got := Compress(nids); !slices.Equal(got, []string{"10.1.[0-3].[1-8]@tcp"}) {
		t.Errorf("Compress of four like subnets = %v, want one range", got)
	}
}

func FuzzExpand(f *testing.F) {
	f.Add("10.1.[1-2].[2-9/2,40]@o2ib")
	f.Add("[14,462]@gni0")
	f.Fuzz(func(t *testing.T, text string) {
		nids, _ := Expand(text)
		r, _ := ParseRange(text)
		if len(nids) > 0 && len(nids) != r.Size() {
			t.Errorf("%q expands to %d NIDs, but its size is %d", text, len(nids), r.Size())
		}
		for _, member := range nids[:min(len(nids), 50)] {
			if n, err := Parse(member); err != nil || n.Net != r.Net() {
				t.Errorf("%q expands to %s, which is no NID of its net: %v", text, member, err)
			}
		}
	})
}
