package trial

import (
	"context"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch"
	"ostler.example/ostler/internal/launch/allocation"
	"ostler.example/ostler/internal/launch/request"
	"ostler.example/ostler/internal/lustre/layout"
	"ostler.example/ostler/internal/lustre/layout/layouttest"
	"ostler.example/ostler/internal/testenv"
)

// planDir is shared by the tests, so that the library is built once.
var planDir string

func TestMain(m *testing.M) {
	var err error
	if planDir, err = os.MkdirTemp("", "ostler-plans-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(planDir)
	m.Run()
}

// try runs a shell script in a directory that holds the user's file "mine", and checks that only that is left.
func try(ctx context.Context, t *testing.T, script string) (result *Result, said string, lustre layouttest.Lustre, err error) {
	testenv.Tool(t, "cc")
	lustre = layouttest.Install(t)
	t.Chdir(lustre.Path())
	if err := os.WriteFile("mine", []byte("#!/bin/sh\n"+script), 0o777); err != nil {
		t.Fatal(err)
	}
	command := []string{"./mine"}
	if strings.Contains(script, "$1") {
		command = append(command, "{dir}")
	}
	var progress strings.Builder
	trial := Trial{Dir: ".", Repeat: 2, Progress: &progress, Run: launch.Run{
		Command: command, Request: request.Request{Files: []string{"out.{rank}"}, Size: "1GiB"}, PlanDir: planDir, Timeout: time.Minute,
		Source: allocation.Source{Getenv: func(string) string { return "" }}, Creation: launch.Creation{Messages: &progress},
	}, Advise: func(context.Context, job.Spec) (*job.Advice, error) {
		return &job.Advice{Filesystem: "scratch", Pattern: job.FilePerProcess, Ranks: 1, Gain: job.Gain{Low: 2, High: 3},
			Files: []job.File{{OSTs: []int{5}, StripeSize: 1 << 20}}, Plain: &job.Plain{StripeCount: 4, StripeSize: 1 << 20}}, nil
	}}
	result, err = trial.Execute(ctx)
	if left, _ := os.ReadDir("."); len(left) != 1 || left[0].Name() != "mine" {
		t.Errorf("left %v", left)
	}
	return result, progress.String(), lustre, err
}

func TestEachWayGetsItsLayoutInAFreshDirectory(t *testing.T) {
	t.Setenv("OSTLER_PRELOAD_PLAN", "/a/hook's")
	result, said, lustre, err := try(t.Context(), t, `test -z "$(ls -A)" && echo >out.0 && ln -s ../../mine link &&
		case $PWD in *advice) test -d "$OSTLER_PRELOAD_PLAN";; *) test -z "$OSTLER_PRELOAD_PLAN";; esac`)
	if err != nil || len(result.Rounds) != 6 || result.Ratios[1].Model != (job.Gain{Low: 2, High: 3}) {
		t.Fatalf("got %+v, %v after\n%s", result, err, said)
	}
	for _, round := range result.Rounds {
		if round.Seconds <= 0 || (round.Way == Advised) != (round.Layouts == "1 of 1 as planned") {
			t.Errorf("got %+v", round)
		}
	}
	plain := slices.DeleteFunc(lustre.Calls(), func(call layouttest.Call) bool {
		set, err := layout.Decode(call.Data)
		return err != nil || !strings.HasSuffix(call.Path, "-plain") || set[0].Count != 4
	})
	if len(plain) != 2 {
		t.Errorf("%d directories got the plain layout, want 2", len(plain))
	}
}

func TestWhichRoundsAreTimed(t *testing.T) {
	for script, tt := range map[string]struct {
		timed int
		said  string
	}{
		"echo >out.0; rm out.0":          {6, "round 6 of 6"},
		"test -e mine && echo >$1/out.0": {6, "1 of 1 as planned"},
		"true":                           {0, "not timed: it created no file"},
		"mkdir empty":                    {0, "giving up"},
		"echo >out.0; case $PWD in *plain) echo no space; exit 3; esac": {4, "plain: not timed: exit status 3\n  | no space"},
	} {
		result, said, _, err := try(t.Context(), t, script)
		if err != nil {
			t.Fatal(err)
		}
		timed := result.Times[0].Rounds + result.Times[1].Rounds + result.Times[2].Rounds
		if timed != tt.timed || !strings.Contains(said, tt.said) || (result.Outcome == TooFewRounds) != (timed < 6) {
			t.Errorf("%s: %d rounds were timed, and it is %s, after\n%s", script, timed, result.Outcome, said)
		}
	}
}

func TestAScriptsOwnVariableIsNoPlaceholder(t *testing.T) {
	for script, want := range map[string][2]string{
		"dir=a; rm -r ${dir}":       {"dir=a; rm -r ${dir}", "/round"},
		"dir={dir}/a; rm -r ${dir}": {"dir=/round/a; rm -r ${dir}", ""},
	} {
		words, workDir := commandIn("/round", []string{"sh", "-c", script})
		if got := [2]string{words[2], workDir}; got != want {
			t.Errorf("%s: got %q, want %q", script, got, want)
		}
	}
}

func TestADirectoryThatAShellWouldSplitIsKeptOutOfScripts(t *testing.T) {
	dir := layouttest.Install(t).Path() + "/my data"
	if err := os.Mkdir(dir, 0o777); err != nil {
		t.Fatal(err)
	}
	for word, refused := range map[string]bool{"rm -r {dir}/tmp": true, "--output={dir}/out": false, "echo >out": false} {
		trial := Trial{Dir: dir, Run: launch.Run{Command: []string{"program", word}}}
		if err := trial.check(); (err != nil) != refused {
			t.Errorf("%s: got %v", word, err)
		}
	}
}

func TestAnInterruptEndsTheCommandAndLeavesNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	started := t.TempDir() + "/started"
	go func() {
		for _, err := os.Stat(started); err != nil && ctx.Err() == nil; _, err = os.Stat(started) {
			time.Sleep(10 * time.Millisecond)
		}
		cancel()
	}()
	if _, _, _, err := try(ctx, t, "echo >out.0; echo >"+started+"; sleep 3600"); err == nil || err.Error() != "interrupted" {
		t.Errorf("got %v", err)
	}
}

// simulate sums up five rounds of each way, whose times scatter by a tenth about these.
func simulate(random *rand.Rand, laidOut int, seconds ...float64) *Result {
	var rounds []Round
	for i := range 15 {
		rounds = append(rounds, Round{Way: ways[i%3], Seconds: seconds[i%3] * math.Exp(0.1*random.NormFloat64()), laidOut: laidOut})
	}
	return summarize(rounds, &job.Advice{}, job.Plain{})
}

func TestVerdicts(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for want, seconds := range map[Outcome][]float64{
		AdviceWins: {10, 8, 5}, PlainEnough: {10, 5, 5}, PlainWins: {10, 3, 5}, AdviceLoses: {10, 12, 15}, NoDifference: {10, 10, 10},
	} {
		right := 0
		for range 1000 {
			if simulate(random, 1, seconds...).Outcome == want {
				right++
			}
		}
		if right < 900 {
			t.Errorf("%v: %s in only %d of 1,000 trials", seconds, want, right)
		}
	}
	if got := simulate(random, 0, 10, 20, 5).Outcome; got != NoDifference {
		t.Errorf("advice that laid out nothing: got %s", got)
	}
}

func TestIntervalsHoldTheTruthAndGainsAreSeldomInvented(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var held, invented int
	for range 4000 {
		result := simulate(random, 1, 10, 10, 10)
		if ratio := result.Ratios[1]; ratio.Low <= 1 && 1 <= ratio.High {
			held++
		}
		if slices.Contains([]Outcome{AdviceWins, PlainEnough, PlainWins}, result.Outcome) {
			invented++
		}
	}
	if held < 3760 || held > 3880 || invented > 200 {
		t.Errorf("of 4,000 trials, %d intervals held the truth and %d verdicts claimed a gain; want about 95%% and at most 5%%", held, invented)
	}
}
