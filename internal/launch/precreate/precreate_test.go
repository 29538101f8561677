package precreate

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/names"
	"ostler.example/ostler/internal/launch/tally"
	"ostler.example/ostler/internal/lustre/layout"
	"ostler.example/ostler/internal/lustre/layout/layouttest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// place is a directory on Lustre, and the files of one job in it.
type place struct {
	*testing.T
	dir string
}

// onEachLustre runs a test on the stand-in, and on the real mount that OSTLER_TEST_LUSTRE names.
func onEachLustre(t *testing.T, test func(place)) {
	t.Run("stand-in", func(t *testing.T) { test(place{t, layouttest.Install(t).Path()}) })
	if root := os.Getenv("OSTLER_TEST_LUSTRE"); root != "" {
		t.Run("mount", func(t *testing.T) {
			dir, err := os.MkdirTemp(root, "ostler-test-")
			must(t, err)
			defer os.RemoveAll(dir)
			test(place{t, dir})
		})
	}
}

func (p place) path(name string) string { return filepath.Join(p.dir, name) }

// targets gives rank r the r-th list of OSTs.
func (p place) targets(text string, osts ...[]int) []Target {
	template, err := names.Parse(text, p.dir)
	must(p.T, err)
	var advice job.Advice
	for rank, list := range osts {
		advice.Files = append(advice.Files, job.File{Rank: rank, OSTs: list, StripeSize: 1 << 20})
	}
	targets, err := Plan(&advice, template, 0)
	must(p.T, err)
	return targets
}

func (p place) manifest(held bool) *Manifest {
	manifest, err := NewManifest(Header{Job: "42", Root: p.path("out"), Held: held})
	must(p.T, err)
	return manifest
}

func (p place) prepare(manifest *Manifest, targets []Target) *tally.Report {
	p.Helper()
	report, err := manifest.Prepare(p.Context(), targets, Options{})
	must(p.T, err)
	return report
}

func (p place) wantOSTs(name string, want ...int) {
	p.Helper()
	if got, err := layout.Read(p.path(name)); err != nil || !slices.Equal(got[0].OSTs, want) {
		p.Errorf("%s has %v, %v, want OSTs %v", name, got, err, want)
	}
}

func (p place) wantTree(want string) {
	p.Helper()
	var got []string
	must(p.T, fs.WalkDir(os.DirFS(p.dir), ".", func(path string, _ fs.DirEntry, err error) error {
		got = append(got, path)
		return err
	}))
	if tree := strings.Join(got[1:], " "); tree != want {
		p.Errorf("the directory holds %q, want %q", tree, want)
	}
}

func TestOnlyUntouchedFilesOfOursAreRemoved(t *testing.T) {
	onEachLustre(t, func(p place) {
		must(p.T, os.MkdirAll(p.path("out/0"), 0o777))
		must(p.T, os.WriteFile(p.path("out/0/f"), nil, 0o666))
		manifest := p.manifest(true)
		report := p.prepare(manifest, p.targets("out/{rank}/f", []int{0, 1}, []int{1}, []int{2, 0}, []int{0}, []int{1}))
		if got, want := report.String(), "4 of 5 as planned; 1 existed already"; got != want {
			p.Errorf("report: %s, want %s", got, want)
		}
		must(p.T, os.WriteFile(p.path("out/2/f"), []byte("data"), 0o666))
		must(p.T, os.WriteFile(p.path("out/3/f"), nil, 0o666)) // a rank with nothing to say
		must(p.T, errors.Join(os.Remove(p.path("out/4/f")), os.WriteFile(p.path("out/4/f"), nil, 0o666)))
		p.wantOSTs("out/2/f", 2, 0)
		_, err := manifest.Clear(p.Context())
		must(p.T, err)
		p.wantTree("out out/0 out/0/f out/2 out/2/f out/3 out/3/f out/4 out/4/f")
	})
}

func TestNewAdviceMovesOnlyUntouchedFiles(t *testing.T) {
	onEachLustre(t, func(p place) {
		manifest := p.manifest(true)
		p.prepare(manifest, p.targets("out/f{rank}", []int{0}, []int{0}, []int{0}))
		must(p.T, os.WriteFile(p.path("out/f1"), []byte("data"), 0o666))
		report := p.prepare(manifest, p.targets("out/f{rank}", []int{1, 2}, []int{1}, []int{0}))
		want := &tally.Report{Files: 3, AsPlanned: 2, Existed: 1, Deviations: []job.File{{Rank: 1, OSTs: []int{0}, StripeSize: 1 << 20}}}
		if diff := cmp.Diff(want, report); diff != "" {
			p.Error(diff)
		}
		p.wantOSTs("out/f0", 1, 2)
		_, err := manifest.Clear(p.Context())
		must(p.T, err)
		p.wantTree("out out/f1")
	})
}

func TestSweepAfterACrash(t *testing.T) {
	onEachLustre(t, func(p place) {
		manifest := p.manifest(true)
		p.prepare(manifest, p.targets("out/f{rank}", []int{0}, []int{1}))
		// The crash falls between a file's creation and its stamp, and in the middle of a later record.
		must(p.T, manifest.append(batch{Stamp: 1, Files: []string{p.path("out/bare"), p.path("out/never")}}))
		bare, err := layout.Create(p.path("out/bare"))
		must(p.T, errors.Join(err, bare.Close()))
		_, err = manifest.file.Seek(0, 2)
		must(p.T, err)
		_, err = manifest.file.WriteString(`{"stamp":1,"files":["/`)
		must(p.T, err)

		swept, err := Sweep{}.Run(p.Context(), p.path("out"))
		if err != nil || len(swept.Removed) > 0 || !slices.Equal(swept.Running, []string{"42"}) {
			p.Errorf("while the manifest is held: %+v, %v", swept, err)
		}
		must(p.T, manifest.Close())
		for dir, want := range map[string]int{"other": 0, "out": 3} {
			if swept, err = (Sweep{DryRun: true}).Run(p.Context(), p.path(dir)); err != nil || len(swept.Removed) != want {
				p.Errorf("a dry run in %s: %+v, %v, want %d files", dir, swept, err, want)
			}
		}
		_, err = Sweep{Below: true}.Run(p.Context(), p.dir)
		must(p.T, err)
		p.wantTree("")
	})
}

func TestNoOSTIsNamedWhereARefusalWouldReachTheApplication(t *testing.T) {
	onEachLustre(t, func(p place) {
		file := job.File{Components: []job.Component{
			{End: 2 << 20, StripeCount: 2, StripeSize: 1 << 20, OSTs: []int{2, 0}},
			{End: 64 << 20, StripeCount: 2, StripeSize: 1 << 20, OSTs: []int{1, 2}},
			{End: -1, StripeCount: -1, StripeSize: 4 << 20},
		}}
		targets := append(p.targets("out/{rank}/", []int{1}, []int{1, 2}),
			Target{Path: p.path("out/file"), Layout: LayoutOf(file, "", false)},
			Target{Path: p.path("out/dir"), Layout: LayoutOf(file, "", true), Directory: true})
		manifest := p.manifest(false)
		if report := p.prepare(manifest, targets); report.AsPlanned != 4 {
			p.Errorf("report: %s, want all as planned", report)
		}
		for name, want := range map[string][]int{"out/0": {1}, "out/1": {-1}, "out/file": {-1, -1, -1}, "out/dir": {-1, -1, -1}} {
			got, err := layout.Read(p.path(name))
			must(p.T, err)
			for i, extent := range got {
				if exact := name == "out/file" && i == 0; extent.Start != want[i] || (len(extent.OSTs) > 0) != exact {
					p.Errorf("%s: extent %d is %+v, want the start %d", name, i, extent, want[i])
				}
			}
		}
		_, err := manifest.Clear(p.Context())
		must(p.T, err)
	})
}

func TestTheDirectorysDefaultIsRespected(t *testing.T) {
	for want, inherited := range map[string]layout.Layout{
		"flash [1 2]": {{End: -1, Pool: "flash"}},
		"disk [0 1]":  {{End: 1 << 20, Pool: "disk"}, {End: -1, Pool: "disk"}},
		"mirrors":     {{End: -1}, {End: -1}},
		"extending":   {{End: 64 << 20}, {End: -1, Size: 64 << 10, Extension: true}},
		"on the MDT":  {{End: 1 << 20, Size: 1 << 20, OnMDT: true}, {End: -1}},
	} {
		lustre := layouttest.Install(t)
		data, err := inherited.Encode()
		must(t, errors.Join(err, lustre.SetDefault(lustre.Path(), data), lustre.SetPool("flash", 1, 2), lustre.SetPool("disk", 0, 1)))
		p := place{t, lustre.Path()}
		report := p.prepare(p.manifest(true), p.targets("out/f{rank}", []int{1, 2}))
		got, err := layout.Read(p.path("out/f0"))
		if inherited[0].Pool == "" {
			if !errors.Is(err, fs.ErrNotExist) || report.Failed != 1 {
				t.Errorf("%s: %v after %s, want the file left to the program", want, got, report)
			}
		} else if err != nil || fmt.Sprint(got[0].Pool, " ", got[0].OSTs) != want {
			t.Errorf("got %v, %v, want %s", got, err, want)
		}
	}
}

func TestARefusedListFallsBackAndNamesTheOST(t *testing.T) {
	for _, errno := range []unix.Errno{unix.ENOSPC, unix.ENOBUFS, unix.EREMOTEIO, unix.EINVAL} {
		lustre := layouttest.Install(t)
		must(t, lustre.Refuse(5, errno))
		p := place{t, lustre.Path()}
		manifest := p.manifest(true)
		report := p.prepare(manifest, p.targets("out/f{rank}", []int{1, 2}, []int{2, 5, 6}))
		if report.AsPlanned != 1 || report.Failed != 1 || !slices.Equal(report.RefusedOSTs, []int{5}) || report.Deviations[0].OSTs[0] != layouttest.DefaultOST {
			t.Errorf("%v: report %+v", errno, report)
		}
		_, err := manifest.Clear(t.Context())
		must(t, err)
		p.wantTree("")
	}
}

func TestAnUnknownOSTNeverReachesLustre(t *testing.T) {
	lustre := layouttest.Install(t)
	p := place{t, lustre.Path()}
	report := p.prepare(p.manifest(false), p.targets("f{rank}", []int{layouttest.OSTs - 1}, []int{layouttest.OSTs}))
	if !slices.Equal(report.RefusedOSTs, []int{layouttest.OSTs}) || report.AsPlanned != 1 || len(lustre.Calls()) != 1 {
		t.Errorf("report %s, after %d calls", report, len(lustre.Calls()))
	}
}

func TestAFileThatIsOpenStaysAsItIs(t *testing.T) {
	lustre := layouttest.Install(t)
	p := place{t, lustre.Path()}
	manifest := p.manifest(true)
	p.prepare(manifest, p.targets("out/f{rank}", []int{0}))
	must(t, lustre.HoldOpen(p.path("out/f0")))
	p.prepare(manifest, p.targets("out/f{rank}", []int{1}))
	_, err := manifest.Clear(t.Context())
	must(t, err)
	p.wantOSTs("out/f0", 0)

	must(t, lustre.HoldOpen())
	_, err = Sweep{}.Run(t.Context(), p.dir)
	must(t, err)
	p.wantTree("")
}

func TestSweepAsksAboutAJobThatHoldsNoLock(t *testing.T) {
	for name, tt := range map[string]struct {
		running bool
		err     error
		left    bool
	}{"running": {running: true, left: true}, "ended": {}, "unknown": {err: errors.New("no answer")}} {
		p := place{t, layouttest.Install(t).Path()}
		manifest := p.manifest(false)
		p.prepare(manifest, p.targets("out/f{rank}", []int{0}))
		must(t, manifest.Close())
		_, err := Sweep{Running: func(context.Context, string) (bool, error) { return tt.running, tt.err }}.Run(t.Context(), p.dir)
		_, file := os.Stat(p.path("out/f0"))
		_, dir := os.Stat(p.path("out"))
		if err != nil || (file == nil) != tt.left || (dir == nil) != (name != "ended") {
			t.Errorf("%s: Run = %v, the file: %v, the directory: %v", name, err, file, dir)
		}
	}
}

func TestSymbolicLinksAreNotFollowed(t *testing.T) {
	p := place{t, layouttest.Install(t).Path()}
	must(t, os.Symlink("elsewhere", p.path("f0")))
	manifest := p.manifest(true)
	p.prepare(manifest, p.targets("f{rank}", []int{0}))
	_, err := manifest.Clear(t.Context())
	must(t, err)
	p.wantTree("f0")

	must(t, os.Symlink(t.TempDir(), p.path(folderName())))
	if _, err := NewManifest(Header{Root: p.dir}); err == nil {
		t.Error("NewManifest took a symbolic link for its folder")
	}
}

func TestTwoRanksCannotHaveOneName(t *testing.T) {
	template, _ := names.Parse("/all", "/")
	if _, err := Plan(&job.Advice{Files: make([]job.File, 2)}, template, 0); err == nil || !strings.Contains(err.Error(), "add {rank}") {
		t.Errorf("Plan = %v, want advice to add {rank}", err)
	}
}

func TestReportGroupsDigits(t *testing.T) {
	if got, want := (&tally.Report{Files: 1008, AsPlanned: 1006}).String(), "1,006 of 1,008 as planned"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestNewAdviceLosesNoWriteThatRacesWithIt(t *testing.T) {
	onEachLustre(t, func(p place) {
		const files = 12
		manifest := p.manifest(true)
		began := time.Now()
		p.prepare(manifest, p.targets("f{rank}", slices.Repeat([][]int{{0}}, files)...))
		took := time.Since(began)
		targets := p.targets("f{rank}", slices.Repeat([][]int{{1}}, files)...)
		var application sync.WaitGroup
		for i, target := range targets {
			application.Go(func() {
				time.Sleep(2 * took * time.Duration(i) / files) // to fall before, into and after the change
				if err := os.WriteFile(target.Path, []byte("data"), 0o666); err != nil {
					p.Error(err)
				}
			})
		}
		p.Log(p.prepare(manifest, targets))
		application.Wait()
		_, err := manifest.Clear(p.Context())
		must(p.T, err)
		for _, target := range targets {
			if text, err := os.ReadFile(target.Path); string(text) != "data" {
				p.Errorf("%s holds %q, %v", target.Path, text, err)
			}
		}
	})
}

func TestTheEndOfAJobClearsOnlyItsOwnFiles(t *testing.T) {
	p := place{t, layouttest.Install(t).Path()}
	manifest := p.manifest(false)
	p.prepare(manifest, p.targets("out/f{rank}", []int{0}))
	must(t, manifest.Close())
	for removed, job := range []string{"41", "42"} {
		if swept, err := (Sweep{Ended: job}).Run(t.Context(), p.dir); err != nil || len(swept.Removed) != removed {
			t.Errorf("the end of job %s: %+v, %v, want %d files removed", job, swept, err, removed)
		}
	}
	p.wantTree("")
}
