package request

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/allocation"
)

func TestInComment(t *testing.T) {
	for comment, want := range map[string]string{
		"ostler: files=a size=1GiB":            "files=a size=1GiB",
		"project X; Ostler:files='a;b'; other": "files='a;b'",
		"hostler: no":                          "",
		"stripe=4":                             "",
	} {
		if got, found := InComment(comment); got != want || found != (want != "") {
			t.Errorf("InComment(%q) = %q, %v, want %q", comment, got, found, want)
		}
	}
}

func specOf(text string) (job.Spec, error) {
	r, err := Parse(text)
	if err != nil {
		return job.Spec{}, err
	}
	template, err := r.Templates("/")
	if err != nil {
		return job.Spec{}, err
	}
	return r.Spec(template, allocation.Allocation{Nodes: []string{"n1", "n2", "n3"}, Tasks: []int{2, 2, 1}})
}

func TestSpec(t *testing.T) {
	for text, want := range map[string]job.Spec{
		`files="my run/d.{rank}" size=2MiB stripe_count=2`:       {Pattern: job.FilePerProcess, TasksPerNode: "2(x2),1", BytesPerRank: 2 << 20, StripeCount: 2},
		"files=all ranks-per-node=4 strided transfer-size=1MiB":  {Pattern: job.SharedFile, RanksPerNode: 4, BytesPerRank: 1 << 30, Strided: true, TransferSize: 1 << 20},
		"ostler: files=out.bp/data.{subfile} filesystem=scratch": {Pattern: job.FilePerProcess, RanksPerNode: 1, BytesPerRank: 2 << 30, Filesystem: "scratch"},
		"strided=false":                    {Pattern: job.FilePerProcess, TasksPerNode: "2(x2),1", BytesPerRank: 1 << 30},
		"files=*.h5 files=all":             {Pattern: job.FilePerProcess, TasksPerNode: "2(x2),1", BytesPerRank: 1 << 30},
		"files=part.{file} shared-files=2": {Pattern: job.SharedFile, TasksPerNode: "2(x2),1", BytesPerRank: 1 << 30, SharedFiles: 2},
	} {
		want.Nodes, want.SizeUnknown = "n[1-3]", !strings.Contains(text, " size=")
		got, err := specOf(text)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: %v %s", text, err, diff)
		}
	}
}

func TestFaultyRequests(t *testing.T) {
	for text, want := range map[string]string{
		"files=a szie=1GiB": "size", "files='a": "never closed", "files=a size=5": "size: ",
		"files=a stripe-count=x": "no valid value", "files": "no valid value", "files=a pattern=odd": "pattern", "files=a writers=2": "ostler run",
		"files=a ranks-per-node=-1": "ranks_per_node", "files=" + strings.Repeat("a", MaxLength): "longer",
	} {
		if _, err := specOf(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %v, want an error with %q", text, err, want)
		}
	}
}

func TestTheControllersLeastGainHoldsUnlessTheJobHasOne(t *testing.T) {
	for text, want := range map[string]float64{"": 0, "min-gain=0": job.AnyGain, "min-gain=-1": job.AnyGain, "min-gain=0.2": 0.2, "min-gain=20%": 0.2} {
		if r, err := Parse(text); err != nil || r.MinGain != want {
			t.Errorf("Parse(%q) has the least gain %v, %v; want %v", text, r.MinGain, err, want)
		}
	}
}
