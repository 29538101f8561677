package export

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/names"
	"ostler.example/ostler/internal/launch/precreate"
	"ostler.example/ostler/internal/textfile"
)

func options(template, dir string) Options {
	return Options{Template: func() (names.Template, error) { return names.Parse(template, dir) }}
}

var (
	perProcess = &job.Advice{JobID: "42", Ranks: 3, Pool: "it's", Files: []job.File{
		{Rank: 0, Node: "nid00012", OSTs: []int{4, 1}, StripeSize: 1 << 20},
		{Rank: 1, Node: "nid00013", OSTs: []int{2}, StripeSize: 1 << 20},
		{Rank: 2, Node: "nid00007", OSTs: []int{3}, StripeSize: 1 << 20},
	}}
	shared = &job.Advice{Ranks: 4, Writers: "n[3,1]", Files: []job.File{{Node: "n3", OSTs: []int{4, 1}, StripeSize: 1 << 20}}}
)

func TestForms(t *testing.T) {
	const hints = "striping_factor 2\nstriping_unit 1048576\n"
	for _, tt := range []struct {
		form       string
		advice     *job.Advice
		want, lost string
	}{
		{"hostfile", perProcess, "nid00012\nnid00013\nnid00007\n", ""},
		{"hostfile", shared, "n3\nn3\nn1\nn1\n", ""},
		{"aprun", perProcess, "12-13,7\n", "order"},
		{"romio", perProcess, hints, "differ from file to file"},
		{"romio", shared, hints + "start_iodevice 4\nromio_lustre_start_iodevice 4\ncb_nodes 2\ncb_config_list n3:1,n1:1,*:1\n", "cannot list OSTs"},
		{"romio", &job.Advice{Files: slices.Repeat([]job.File{{OSTs: []int{1}, StripeSize: 2 << 30}}, 2)}, "striping_factor 1\nstriping_unit 1073741824\n", "2 GiB"},
		{"romio", &job.Advice{Abstain: true, Files: shared.Files}, "", "no hints"},
		{"cray", perProcess, "*a*b.*:striping_factor=2:striping_unit=1048576\n", "the pool"},
	} {
		got, lost, err := Write(tt.form, tt.advice, options("dir/a:b.{rank}", "/"))
		if err != nil || got != tt.want || !strings.Contains(strings.Join(lost, "\n"), tt.lost) {
			t.Errorf("%s = %q, %q, %v; want %q and a word on %q", tt.form, got, lost, err, tt.want, tt.lost)
		}
	}
}

func TestHintsFitWhatROMIOReads(t *testing.T) {
	advice := *shared
	advice.Writers = "nid[00001-00023]"
	hints := NewHints(&advice)
	text := hints.ROMIO(strings.Repeat("romio_cb_write enable\n", 400))
	if len(text) >= 4096 || !strings.HasSuffix(text, "enable\n") || strings.Contains(text, "cb_config_list") || !strings.Contains(fmt.Sprint(hints.Lost), "255") {
		t.Errorf("%d bytes, losing %q:\n%s", len(text), hints.Lost, text)
	}
}

func TestShellFormsKeepTextAsText(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(dir+"/lfs", []byte("#!/bin/sh\n[ $1 = osts ] && exec echo 4: scratch-OST0004_UUID\nprintf '<%s>' \"$@\"; echo\n"), 0o700); err != nil {
		t.Fatal(err)
	}
	const odd = "-a b'$(touch ran)`touch ran`\"*;\\"
	// A template holds no escape code, but a saved advice may.
	const escape = "\x1b[2J\u009b"
	if err := os.WriteFile(filepath.Join(dir, odd+"1"+escape), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	advice := *perProcess
	advice.JobID, advice.Files = odd+escape, slices.Clone(advice.Files)
	advice.Files[0].Node, advice.Files[1].Node, advice.Files[2].Node = "", escape, ""
	script, _, err := Write("lfs", &advice, options(strings.ReplaceAll(odd, "*", "{*}")+"{rank}{node}", dir))
	exports, _, _ := Write("shell", &advice, Options{Rank: 1})
	if err != nil {
		t.Fatal(err)
	}
	command := exec.Command("sh", "-c", script+exports+`printf '%s on %s' "$OSTLER_JOB_ID" "$OSTLER_ADVICE_OSTS"`)
	command.Dir, command.Env = dir, []string{"PATH=" + dir + ":/usr/bin:/bin"}
	var complaints strings.Builder
	command.Stderr = &complaints
	got, err := command.Output()
	if strings.ContainsAny(script+exports+complaints.String(), "\x1b\u009b") || !strings.Contains(complaints.String(), "exists already") {
		t.Errorf("want no escape code in the script or its complaints, and a word on the file that exists: %q, %q", script, &complaints)
	}
	want := fmt.Sprintf("<setstripe><-S><1024K><-o><4,1><-p><it's><%[1]s/%[2]s0>\n<setstripe><-S><1024K><-o><3><-p><it's><%[1]s/%[2]s2>\n%[2]s%[3]s on 2", dir, odd, escape)
	if _, ran := os.Stat(dir + "/ran"); err != nil || string(got) != want || ran == nil {
		t.Errorf("got %v and\n%s\nwant\n%s", err, got, want)
	}
}

func TestProgressiveSetstripe(t *testing.T) {
	got := Setstripe(precreate.LayoutOf(job.File{Components: []job.Component{
		{End: 1 << 20, OnMDT: true, StripeSize: 1 << 20}, {End: 1 << 30, StripeSize: 1 << 20, OSTs: []int{4, 5}}, {End: -1, StripeCount: -1},
	}}, "", false))
	if want := "-E 1048576 -L mdt -E 1073741824 -S 1024K -c 2 -E -1 -c -1"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestReadAdvice(t *testing.T) {
	for text, want := range map[string]string{
		"\ufeff{\"files\": [{\"osts\": [1]}]}\r\n": "<nil>", "{\n\"files\": 3}": "standard input:2", "{\n\n,": "standard input:3", "{}": "lists no files", "": "advise -o json",
	} {
		if _, err := ReadAdvice("-", strings.NewReader(text)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("ReadAdvice(%q) = %v, want %s", text, err, want)
		}
	}
}

func TestAnAdviceMayBeLargerThanOtherFiles(t *testing.T) {
	large := io.MultiReader(strings.NewReader(`{"files": [{"osts": [1]},`+strings.Repeat(" ", textfile.MaxSize)), strings.NewReader(`{"osts": [2]}]}`))
	if advice, err := ReadAdvice("-", large); err != nil || len(advice.Files) != 2 {
		t.Errorf("ReadAdvice = %v, %v; want two files", advice, err)
	}
}

func TestTheScriptCreatesNothingWhereItWouldLoseTheDefault(t *testing.T) {
	for inherited, creates := range map[string]bool{
		"stripe_count: 1 pool: flash": true, "stripe_count: 1 pool: disk": false, "lcm_mirror_count:  2": false,
		"lcm_mirror_count:  1": true, "lcme_flags: extension": false, "pattern:       mdt": false,
	} {
		dir := t.TempDir()
		lfs := "#!/bin/sh\ncase $1 in osts) echo 4: ;; getstripe) echo '" + inherited + "' ;; *) echo created ;; esac\n"
		advice := *perProcess
		advice.Pool = "flash"
		script, _, err := Write("lfs", &advice, options("f{rank}", dir))
		if err = errors.Join(err, os.WriteFile(dir+"/lfs", []byte(lfs), 0o700)); err != nil {
			t.Fatal(err)
		}
		command := exec.Command("sh", "-c", script)
		command.Env = []string{"PATH=" + dir + ":/usr/bin:/bin"}
		if got, err := command.Output(); err != nil || strings.Contains(string(got), "created") != creates {
			t.Errorf("with the default %q: got %q, %v, want files created: %v", inherited, got, err, creates)
		}
	}
}
