package job

import (
	"math"
	"strings"
	"testing"
)

func TestContention(t *testing.T) {
	const mib = 1 << 20
	blocks := Spec{BytesPerRank: 512 * mib}
	for name, tt := range map[string]struct {
		spec           Spec
		writers, count int
		size           int64
		want           float64
	}{
		"a stripe each":             {blocks, 64, 64, 4 * mib, 1},
		"two stripes each":          {blocks, 64, 128, 4 * mib, 1},
		"aligned blocks on one OST": {blocks, 65536, 1, mib, 1},
		"one writer, however wide":  {blocks, 1, 366, 3 * mib, 1},
		"readers":                   {Spec{BytesPerRank: 1000, Direction: "read"}, 64, 366, mib, 1},
		"64 writers on 366":         {blocks, 64, 366, 4 * mib, 2.83},
		"4 writers on 128":          {blocks, 4, 128, 4 * mib, 1.70},
		"16 writers in each stripe": {Spec{BytesPerRank: mib, Strided: true, TransferSize: mib / 16}, 64, 8, mib, 4},
		"no more than there are":    {Spec{BytesPerRank: 1000}, 4, 1, mib, 2},
		"few stripes straddled":     {Spec{BytesPerRank: 1e9}, 64, 64, mib, 1},
	} {
		if got := tt.spec.Contention(tt.writers, tt.count, tt.size); math.Abs(got-tt.want) > 0.005 {
			t.Errorf("%s: Contention(%d, %d, %d) = %.3f, want %.2f", name, tt.writers, tt.count, tt.size, got, tt.want)
		}
	}
}

func TestSetstripe(t *testing.T) {
	for want, layout := range map[string][]Component{
		"lfs setstripe -c 32 -S 4M DIR":      {{End: -1, StripeCount: 32, StripeSize: 4 << 20}},
		`lfs setstripe -c 1 -p 'a;'\''' DIR`: {{End: -1, StripeCount: 1, Pool: "a;'"}},
		"lfs setstripe -E 256K -L mdt -E -1 -z 16G -c -1 -S 1536K -p disk DIR": {
			{End: 256 << 10, OnMDT: true}, {End: -1, StripeCount: -1, StripeSize: 1536 << 10, Pool: "disk", ExtensionSize: 16 << 30}},
	} {
		if got := Setstripe(layout); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestBadLayoutsAreRefused(t *testing.T) {
	for want, layout := range map[string][]Component{
		"component 2 must end after": {{End: -1}, {End: -1}},
		"up to 2000 stripes":         {{End: -1, StripeCount: 2001}},
		"multiple of 64KiB":          {{End: -1, StripeSize: 1000}},
		"only the first":             {{End: 1 << 20}, {End: -1, OnMDT: true}},
		"must name its pool":         {{End: -1, Pool: "\x1b[2J"}},
		"the limit is 64":            make([]Component, 65),
	} {
		_, _, _, err := Spec{Filesystem: "fs", Nodes: "n1", BytesPerRank: 1, Layout: layout}.Count()
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestGainInWords(t *testing.T) {
	for want, gain := range map[string]Gain{"unknown": {}, "1.25 times": {1.249, 1.251}, "0.96 to 2.61 times": {0.96, 2.61}} {
		if got := gain.String(); got != want {
			t.Errorf("%#v is %q, want %q", gain, got, want)
		}
	}
}
