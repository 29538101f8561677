package library

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/lustre/layout"
)

func TestNamesSayWhoseAFileIs(t *testing.T) {
	for _, tt := range []struct{ templates, environment, path, want string }{
		{"out/f.{rank}", "", "out/f.2", "[20 21]"},
		{"out/f.{rank}", "PMI_RANK=1", "out/../out//f.2", "[20 21]"},
		{"link/f.{rank}", "", "real/f.2", "[20 21]"},
		{"real/f.{rank}", "", "link/f.2", "[20 21]"},
		{"f.{rank:03}", "", "f.003", "[30 31]"},
		{"D{dump:02}/d{dump:02}{rank:02}", "", "D107/d10701", "[10 11]"},
		{"part.{file}", "", "part.3", "[30 31]"},
		{"{node}.dat", "SLURM_PROCID=2 SLURM_STEP_NUM_TASKS=4", "n7.dat", "[20 21]"},
		{"a.{rank} b/*/c.{rank}", "", "b/x/c.1", "[10 11]"},
		{"a.{rank} b/*/c.{rank}", "", "b/x/y/c.1", byDefault},
		{"d/{rank}/", "", "d/3/any/thing", "[30 31]"},
		{"{*}/f.{rank}", "", "x/f.1", byDefault},
		{"out/f.{rank}", "", "elsewhere/f.2", byDefault},
		// A wildcard leaves it to the process to say whose the file is, and the innermost launcher knows best.
		{"*.h5", "OMPI_COMM_WORLD_RANK=3 SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1", "x.h5", "[30 31]"},
		{"*.h5", "RANK=2 LOCAL_RANK=0 PMI_RANK=0", "x.h5", "[20 21]"},
		{"*.h5", "SLURM_PROCID=0", "x.h5", onLadder},
		// Temporary names get the layout of the file that they will become.
		{"f.{rank}", "", "f.3.tmp", "[30 31]"},
		{"f.{rank}", "", ".f.3.Ab12Cd", "[30 31]"},
		{"f.{rank}", "PMIX_RANK=1", ".tmpq8Zk", "[10 11]"},
		// Nothing is known of the others.
		{"f.{rank}", "", "log", onLadder},
		{"f.{rank}", "", "f.4", onLadder},
		{"f.{rank}", "", "f.99999999999999999999999", onLadder},
		{"f.{rank} out/all.h5", "", "out/all.h5", onLadder},
		{"", "", "../anywhere", onLadder},
		{"", "PALS_RANKID=2", "any", "256M:[20]" + ladderTail},
		{"*a*a*a*a*a*a*a*a*a*a*b", "", strings.Repeat("a", 200), onLadder},
	} {
		r := newRig(t, strings.Fields(tt.templates)...)
		must(t, os.Mkdir(r.dir+"/real", 0o777))
		must(t, os.Symlink("real", r.dir+"/link"))
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(r.dir, tt.path)), 0o777))
		r.publish()
		r.environment = append(r.environment, strings.Fields(tt.environment)...)
		r.run("echo data >" + tt.path)
		if got := r.layoutOf(tt.path); got != tt.want {
			t.Errorf("%s under %q with %q: got %s, want %s", tt.path, tt.templates, tt.environment, got, tt.want)
		}
	}
}

func TestSharedFilesAndANodesPartOfAJob(t *testing.T) {
	r := newRig(t, "all")
	r.Advice.Pattern, r.Advice.Files = job.SharedFile, r.Advice.Files[:1]
	r.publish()
	r.run("PMI_RANK=3 sh -c 'echo >all'")
	r.want(map[string]string{"all": "[0 1]"})

	r = newRig(t, "part.{file}", "by-rank.{rank}")
	r.Advice.Files, r.Numbers = []job.File{{Rank: 70, OSTs: []int{7}}, {Rank: 30, OSTs: []int{3}}, {Rank: 50, OSTs: []int{5, 5}}}, []int{7, 3, 5}
	r.publish()
	r.run("echo >part.3; echo >part.4; echo >by-rank.70; PMI_RANK=59 sh -c 'echo >tmp'")
	r.want(map[string]string{"part.3": "[3]", "part.4": onLadder, "by-rank.70": "[7]", "tmp": "[5 5]"})
}

func TestALargeJob(t *testing.T) {
	r := newRig(t, "f.{rank}")
	r.Advice.Files = make([]job.File, 300_000)
	for rank := range r.Advice.Files {
		r.Advice.Files[rank] = job.File{Rank: rank, OSTs: []int{rank % 4001}, StripeSize: 1 << 20}
	}
	r.publish()
	r.run("echo >f.0; echo >f.299999")
	r.want(map[string]string{"f.0": "[0]", "f.299999": "[3925]"})
	for _, path := range []string{string(r.folder), r.folder.path("plan")} {
		if info, err := os.Stat(path); err != nil || info.Mode()&0o077 != 0 {
			t.Errorf("%s is not private: %v, %v", path, info.Mode(), err)
		}
	}
}

func TestManyFilesOfOneRankDoNotPileUpOnItsOSTs(t *testing.T) {
	r := newRig(t, "f*")
	r.run("PMI_RANK=1 $writer f 20 8000000")
	r.want(map[string]string{"f0000000": "[10 11]", "f0000019": "2"})
}

func TestUnknownSizesAndAdviceThatAbstains(t *testing.T) {
	for _, tt := range []struct {
		template       string
		abstain, known bool
		want           string
	}{
		{"f.{rank}", false, false, "4096M:[10] 65536M:16 64"},
		{"f.{rank}", false, true, "[10]"},
		{"f.{rank}", true, false, byDefault},
		{"f.*", true, false, onLadder},
		{"f.*", true, true, byDefault},
		{"", true, false, onLadder},
		{"", false, true, "[10]"},
	} {
		r := newRig(t, strings.Fields(tt.template)...)
		r.Advice.Abstain, r.SizeKnown, r.Advice.Files[1].OSTs = tt.abstain, tt.known, []int{10}
		r.publish()
		r.run("PMI_RANK=1 sh -c 'echo >f.1'")
		if got := r.layoutOf("f.1"); got != tt.want {
			t.Errorf("%+v: got %s", tt, got)
		}
	}
}

func TestTheDirectorysDefaultIsRespected(t *testing.T) {
	const m = 1 << 20
	for name, tt := range map[string]struct {
		root, own          layout.Layout
		advisedPool, asked string
		named, other       string
	}{
		"one stripe":               {own: layout.Layout{{Count: 1}}, named: "[10 11]", other: onLadder},
		"wide already":             {own: layout.Layout{{Count: -1}}, named: "[10 11]", other: byDefault},
		"progressive":              {own: layout.Layout{{End: m, Count: 1}, {Count: 8}}, named: "[10 11]", other: byDefault},
		"the advised pool":         {own: layout.Layout{{Pool: "flash"}}, advisedPool: "flash", named: "[10 11]@flash", other: "256M:1@flash 4096M:4@flash 65536M:16@flash 64@flash"},
		"another pool":             {own: layout.Layout{{Pool: "flash"}}, named: "2@flash"},
		"a pool that has changed":  {own: layout.Layout{{Pool: "stale"}}, advisedPool: "stale", named: "2@stale"},
		"the root's pool":          {root: layout.Layout{{Pool: "disk"}}, own: layout.Layout{{Count: 1}}, named: "2@disk"},
		"a pool that was asked":    {own: layout.Layout{{Pool: "disk"}}, advisedPool: "flash", asked: "flash", named: "[10 11]@flash"},
		"the default would do":     {own: layout.Layout{{Count: 2, Size: m, Pool: "disk"}}, named: byDefault},
		"two pools":                {own: layout.Layout{{End: m, Count: 1, Pool: "flash"}, {Count: 8, Pool: "disk"}}, named: "1M:1@flash 2@disk"},
		"data on the MDT":          {own: layout.Layout{{End: m, Size: m, OnMDT: true}, {Count: 1}}, named: "1M:mdt 2", other: byDefault},
		"self-extending":           {own: layout.Layout{{End: 64 * m, Count: 1}, {Size: 64 << 10, Extension: true}}, named: "64M:2 grow"},
		"mirrors":                  {own: layout.Layout{{Count: 1, Pool: "flash"}, {Count: 1, Pool: "disk"}}, advisedPool: "flash", named: "2@flash 2@disk"},
		"the user's list of OSTs":  {own: layout.Layout{{OSTs: []int{1, 2, 3}}}, named: byDefault, other: byDefault},
		"a size that fits no step": {own: layout.Layout{{Size: 3 * m}}, named: "[10 11]", other: onLadder},
	} {
		r := newRig(t, "f.{rank}")
		must(t, r.lustre.SetPool("flash", 0, 1, 10, 11))
		must(t, r.lustre.SetPool("stale", 0, 1, 10))
		if tt.root != nil {
			r.setDefault(r.lustre.Path(), tt.root)
		}
		r.Advice.Pool, r.Pool = tt.advisedPool, tt.asked
		r.publish()
		// A job may set a default after it has started.
		r.setDefault(r.dir, tt.own)
		r.run("echo >f.1; echo >other")
		if named, other := r.layoutOf("f.1"), r.layoutOf("other"); named != tt.named || tt.other != "" && other != tt.other {
			t.Errorf("%s: the layouts are %q and %q, want %q and %q", name, named, other, tt.named, tt.other)
		}
		if report, err := r.folder.Tally(t.Context()); err != nil || report.AsPlanned != report.Files {
			t.Errorf("%s: %v, %v", name, report, err)
		}
	}
}

func TestOnlyTheFirstComponentNamesOSTsAndOnlyThoseThatExist(t *testing.T) {
	r := newRig(t, "f.{rank}")
	r.Advice.Files[0].Components = []job.Component{{End: 64 << 20, OSTs: []int{5}}, {End: -1, OSTs: []int{6, 7}}}
	r.Advice.Files[1].OSTs = []int{1, 5000}
	r.publish()
	r.run("echo >f.0; echo >f.1")
	r.want(map[string]string{"f.0": "64M:[5] 2", "f.1": "2"})
	if got, err := layout.Read(r.dir + "/f.0"); err != nil || got[1].Start != layout.AnyOST {
		t.Errorf("the later component has a start index: %+v, %v", got, err)
	}
}
