// Package trial times a user's command with Lustre's default, with a plain stripe count and with advice.
package trial

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch"
	"ostler.example/ostler/internal/lustre/layout"
)

// Way is how a round's files are laid out.
type Way string

// The ways that are compared.
const (
	Default Way = "default"
	Plain   Way = "plain"
	Advised Way = "advice"
)

var ways = []Way{Default, Plain, Advised}

// Placeholder, in a command's words, stands for the round's directory.
const Placeholder = "{dir}"

// shellSyntax holds the characters that a shell does not take as part of a path.
const shellSyntax = " \t\n\"'`\\$&|;<>()*?[{"

// Trial is a command and how to try it.
type Trial struct {
	// Run has the command, and says what is known of its files and nodes.
	Run launch.Run
	// Dir is where the rounds' directories are made.
	Dir string
	// Repeat is how many rounds each way gets.
	Repeat int
	// Advise is called anew for each advised round.
	Advise func(context.Context, job.Spec) (*job.Advice, error)
	// Output takes what the command prints. If it is nil, only a failed round's last lines are shown.
	Output *os.File
	// Progress takes a line for each round.
	Progress io.Writer

	// top holds the rounds' directories.
	top   string
	plain job.Plain
}

// Execute runs all rounds and removes their directories. If ctx ends first, the result is that of the rounds so far.
func (t *Trial) Execute(ctx context.Context) (result *Result, err error) {
	if err := t.check(); err != nil {
		return nil, err
	}
	if err := t.Run.Locate(ctx); err != nil {
		return nil, err
	}
	t.top, err = os.MkdirTemp(t.Dir, "ostler-trial-")
	if err != nil {
		return nil, fmt.Errorf("%w; give --dir a directory on Lustre that you can write to", err)
	}
	defer func() { err = errors.Join(err, remove(t.top)) }()
	advice, err := t.plan(ctx)
	if err != nil {
		return nil, err
	}
	// The first run of a program also loads it from disk, which would count against whichever way came first.
	warmUp, err := t.round(ctx, "warm-up", Default)
	if ctx.Err() != nil {
		return nil, errors.New("interrupted")
	} else if err != nil {
		return nil, err
	}
	t.say("warm-up: %s", warmUp)
	var rounds []Round
	order := shuffled(t.Repeat)
	for i, way := range order {
		round, err := t.round(ctx, fmt.Sprintf("%d-%s", i+1, way), way)
		if ctx.Err() != nil {
			break
		} else if err != nil {
			round = Round{Way: way, Problem: err.Error()}
		}
		rounds = append(rounds, round)
		t.say("round %d of %d, %s: %s", i+1, len(order), way, round)
		if len(rounds) == len(ways) && !slices.ContainsFunc(rounds, Round.timed) {
			t.say("giving up, since no round could be timed; unless the command holds %s, it starts in an empty directory", Placeholder)
			break
		}
	}
	return summarize(rounds, advice, t.plain), nil
}

func (t *Trial) say(format string, args ...any) {
	fmt.Fprintln(t.Progress, "ostler:", fmt.Sprintf(format, args...))
}

// check settles the paths. Templates become relative, as they name files in each round's directory.
func (t *Trial) check() (err error) {
	t.Dir, err = filepath.Abs(t.Dir)
	if err != nil {
		return err
	}
	if _, err := layout.Filesystem(t.Dir); err != nil {
		return fmt.Errorf("%w; give --dir a directory on Lustre", err)
	}
	// In "sh -c 'rm -r {dir}/tmp'", a path with a space would name somebody's other directory.
	inScript := func(word string) bool { return hasPlaceholder(word) && strings.ContainsAny(word, " \t\n<>") }
	if strings.ContainsAny(t.Dir, shellSyntax) && slices.ContainsFunc(t.Run.Command, inScript) {
		return fmt.Errorf("a shell would misread %q in place of %s; give --dir a plainer path, or pass %[2]s as a word of its own", t.Dir, Placeholder)
	}
	for i, template := range t.Run.Request.Files {
		t.Run.Request.Files[i] = strings.TrimPrefix(template, Placeholder+"/")
		if !filepath.IsLocal(t.Run.Request.Files[i]) {
			return fmt.Errorf("--files %q leads out of the round's directory; write it from there, such as out.{rank:08}", template)
		}
	}
	return nil
}

// plan finds the plain layout and the model's figures, and makes sure that advice can be followed before anything is run.
func (t *Trial) plan(ctx context.Context) (*job.Advice, error) {
	spec, err := t.Run.Describe(t.top)
	if err != nil {
		return nil, err
	}
	advice, err := t.Advise(ctx, spec)
	if err != nil {
		return nil, err
	}
	round, err := t.Run.NewRound(ctx, t.Run.Command, advice)
	if err != nil {
		return nil, fmt.Errorf("advice cannot be tried: %w", err)
	}
	round.Close()
	t.plain = job.Plain{StripeCount: max(1, spec.StripeCount), Pool: advice.Pool}
	if advice.Plain != nil {
		t.plain = *advice.Plain
	}
	t.plain.Command = job.Setstripe([]job.Component{{End: layout.EOF, StripeCount: t.plain.StripeCount, StripeSize: t.plain.StripeSize, Pool: t.plain.Pool}})
	t.say("%d rounds and a warm-up in %s, planned as %s, ranks %d", t.Repeat*len(ways), launch.Printable(t.top), advice.Pattern, advice.Ranks)
	t.say("default is %s; plain is %s", cmp.Or(advice.DefaultLayout, "the directory's layout"), t.plain.Command)
	if advice.Abstain {
		t.say("advice abstains, as it would for the real job (--min-gain 0 overrides that): %s", advice.Reason)
	}
	if spec.SizeUnknown {
		t.say("advice is better if you describe the files with --files and --size")
	}
	for _, warning := range slices.Concat(advice.Warnings, t.Run.Warnings()) {
		t.say("warning: %s", warning)
	}
	return advice, nil
}

// shuffled returns the order of the rounds. Each three in a row hold every way once, so that a change in the
// machine's load falls on all ways alike, and so that a trial that is cut short is still fair.
func shuffled(repeat int) (order []Way) {
	for range repeat {
		for _, i := range rand.Perm(len(ways)) {
			order = append(order, ways[i])
		}
	}
	return order
}
