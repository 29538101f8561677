package lnetctl_test

import (
	"fmt"
	"testing"

	"ostler.example/ostler/internal/lustre/lnetctl"
)

func TestParseRanges(t *testing.T) {
	nids, err := lnetctl.ParseRanges("10.[1-2].0.[254-255]@o2ib0", "[7,4000000000]@gni", "007@gni01", "fe80::01@tcp")
	want := "[10.1.0.254@o2ib 10.1.0.255@o2ib 10.2.0.254@o2ib 10.2.0.255@o2ib 7@gni 4000000000@gni 7@gni1 fe80::1@tcp]"
	if got := fmt.Sprint(nids); got != want || err != nil {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
	for _, texts := range [][]string{{"*@gni"}, {"10.*.*.*@tcp"}, {"[1-200000]@gni", "[1-200000]@gni1"}, {"10.0.0.256@tcp"}, {"oss1@tcp"}} {
		if nids, err := lnetctl.ParseRanges(texts...); err == nil {
			t.Errorf("%v gave %d NIDs, want an error", texts, len(nids))
		}
	}
}

func TestASetRefusesOnlyWhatItHas(t *testing.T) {
	set := lnetctl.Set{}
	for _, tt := range [][2]string{
		{"[0-99,50]@gni", ""}, {"[100-200]@gni", ""}, {"0.0.0.5@gni", ""}, {"5@gni1", ""}, {"::1@tcp", ""}, {"::2@tcp", ""},
		{"[300,64]@gni", "64@gni"}, {"300@gni", ""}, {"::1@tcp", "::1@tcp"},
	} {
		nids, err := lnetctl.ParseRanges(tt[0])
		if taken, free := set.Claim(nids); err != nil || free != (tt[1] == "") || !free && taken.String() != tt[1] {
			t.Errorf("claiming %s gave %v, %t, %v; want %q taken", tt[0], taken, free, err, tt[1])
		}
	}
}
