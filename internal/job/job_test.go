package job

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func valid(change func(*Spec)) Spec {
	spec := Spec{Filesystem: "fs", Nodes: "n[1-3]", BytesPerRank: 1 << 30}
	change(&spec)
	return spec
}

func TestRankNodes(t *testing.T) {
	for name, tt := range map[string]struct {
		change func(*Spec)
		want   []int32
		files  int
	}{
		"one a node":    {func(*Spec) {}, []int32{0, 1, 2}, 3},
		"block":         {func(s *Spec) { s.RanksPerNode = 2 }, []int32{0, 0, 1, 1, 2, 2}, 6},
		"cyclic":        {func(s *Spec) { s.RanksPerNode, s.Distribution = 2, Cyclic }, []int32{0, 1, 2, 0, 1, 2}, 6},
		"uneven":        {func(s *Spec) { s.TasksPerNode = "2(x2),1" }, []int32{0, 0, 1, 1, 2}, 5},
		"uneven cyclic": {func(s *Spec) { s.TasksPerNode, s.Distribution = "1, 3,2", Cyclic }, []int32{0, 1, 2, 1, 2, 1}, 6},
		"an idle node":  {func(s *Spec) { s.TasksPerNode = "0,1(x2)" }, []int32{1, 2}, 2},
		"writers":       {func(s *Spec) { s.Writers, s.RanksPerNode = 2, 2 }, []int32{0, 0, 1, 1}, 4},
		"one writer":    {func(s *Spec) { s.Pattern, s.RanksPerNode = SingleWriter, 8 }, []int32{0}, 1},
		"shared files":  {func(s *Spec) { s.Pattern, s.SharedFiles = SharedFile, 2 }, []int32{0, 1, 2}, 2},
	} {
		spec := valid(tt.change)
		got, err := spec.RankNodes()
		nodes, ranks, files, _ := spec.Count()
		if err != nil || !slices.Equal(got, tt.want) || nodes != 3 || ranks != len(tt.want) || files != tt.files {
			t.Errorf("%s: RankNodes = %v, %v and Count = %d, %d, %d; want %v and %d files", name, got, err, nodes, ranks, files, tt.want, tt.files)
		}
	}
}

func TestFaults(t *testing.T) {
	for want, change := range map[string]func(*Spec){
		"filesystem: it is missing":                     func(s *Spec) { s.Filesystem = "" },
		"nodes: the job has none":                       func(s *Spec) { s.Nodes = " " },
		"nodes: host list":                              func(s *Spec) { s.Nodes = "n[1-1000001]" },
		"ranks_per_node: 11000000 ranks":                func(s *Spec) { s.Nodes, s.RanksPerNode = "n[1-1000000]", 11 },
		"tasks_per_node: 3000000000 ranks":              func(s *Spec) { s.TasksPerNode = "1000000000(x3)" },
		"tasks_per_node: it has counts for 999999999 n": func(s *Spec) { s.TasksPerNode = "1(x999999999)" },
		`tasks_per_node: "2(x3" is no count`:            func(s *Spec) { s.TasksPerNode = "2(x3" },
		"tasks_per_node: no node has a rank":            func(s *Spec) { s.TasksPerNode = "0(x3)" },
		"tasks_per_node: ranks_per_node is given too":   func(s *Spec) { s.TasksPerNode, s.RanksPerNode = "1(x3)", 1 },
		"writers: 4 is more":                            func(s *Spec) { s.Writers = 4 },
		"stripe_count: 2001":                            func(s *Spec) { s.StripeCount = 2001 },
		"stripe_count: 30000 files":                     func(s *Spec) { s.StripeCount, s.RanksPerNode = 2000, 10_000 },
		"bytes_per_rank: 3 ranks would move":            func(s *Spec) { s.BytesPerRank = 1 << 61 },
		`pattern: "fpp"`:                                func(s *Spec) { s.Pattern = "fpp" },
		"strided: the size":                             func(s *Spec) { s.Pattern, s.Strided = SharedFile, true },
		"shared_files: 4 is more":                       func(s *Spec) { s.Pattern, s.SharedFiles = SharedFile, 4 },
		"existing: it has 1 layouts":                    func(s *Spec) { s.Existing = []Layout{{OSTs: []int{1}}} },
	} {
		_, _, _, err := valid(change).Count()
		if _, ok := errors.AsType[*Fault](err); !ok || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want a fault %q", err, want)
		}
	}
}

func TestCountExpandsNothing(t *testing.T) {
	spec := valid(func(s *Spec) { s.Nodes, s.TasksPerNode = "n[1-1000000]", "10(x1000000)" })
	if allocations := testing.AllocsPerRun(3, func() { _, _, _, _ = spec.Count() }); allocations > 10 {
		t.Errorf("counting ten million ranks allocates %v times", allocations)
	}
}

func load(t *testing.T, text string) (Spec, *Source, error) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile(filepath.Join(".", "job.yaml"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load("job.yaml")
}

const plainJob = "filesystem: fs\nnodes: n[1-3]\nbytes_per_rank: 1GiB\n"

func TestLoad(t *testing.T) {
	for _, text := range []string{
		plainJob,
		"\ufeff" + strings.ReplaceAll(plainJob, "\n", " \r\n"),
		strings.Replace(plainJob, "n[1-3]", `["n[1-3]"]`, 1),
	} {
		if got, _, err := load(t, text); err != nil || !reflect.DeepEqual(got, valid(func(*Spec) {})) {
			t.Errorf("Load(%q) = %+v, %v", text, got, err)
		}
	}
}

func TestLoadNamesTheLine(t *testing.T) {
	for extra, want := range map[string]string{
		"stripe_cuont: 2":     "stripe_count",
		"stripe_count: 0":     "leave the key out",
		"transfer_size: 4":    "no unit",
		"direction: sideways": "read or write",
		"existing: [{osts: [1]}, {osts: [2], stripe_size: 1KiB}, {osts: [3]}]": "file 1 has a stripe size",
	} {
		if _, _, err := load(t, plainJob+extra); err == nil || !strings.HasPrefix(err.Error(), "job.yaml:4: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want line 4 and %q", extra, err, want)
		}
	}
}

func TestLocate(t *testing.T) {
	_, source, err := load(t, plainJob+"existing:\n- osts: [1]\n- osts: [2]\n- osts: [3]\n")
	if err != nil {
		t.Fatal(err)
	}
	source.FromFlag("pool", "--pool")
	for text, want := range map[string]string{
		"nodes: unknown":            "job.yaml:2: nodes: unknown",
		"existing: file 2 is wrong": "job.yaml:7: existing: file 2 is wrong",
		"pool: unknown":             "--pool: unknown",
		"connection: refused":       "connection: refused",
	} {
		if got := source.Locate(errors.New(text)).Error(); got != want {
			t.Errorf("Locate(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestWriteJSON(t *testing.T) {
	for _, files := range [][]File{{}, {{Node: `a"<`, OSTs: []int{1, 2}}, {Rank: 1, Components: []Component{{End: -1}}}}} {
		want := Advice{Reason: "]\n}\n", Steering: []Steering{{Net: "o2ib"}}, Files: files}
		var text bytes.Buffer
		var got Advice
		if err := errors.Join(want.WriteJSON(&text), json.Unmarshal(text.Bytes(), &got)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s reads back as %+v, %v", &text, got, err)
		}
	}
}
