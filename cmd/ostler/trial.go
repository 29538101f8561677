package main

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"ostler.example/ostler/internal/cli"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/library"
	"ostler.example/ostler/internal/place"
	"ostler.example/ostler/internal/trial"
)

func init() { register("", newTrialCommand) }

const maxRepeat = 1000

func newTrialCommand() *cobra.Command {
	var (
		t       trial.Trial
		source  stateSource
		verbose bool
	)
	command := &cobra.Command{
		Use:   "trial [flags] -- COMMAND...",
		Short: "Time a command with Lustre's default, with a plain stripe count and with advice",
		Long: `Trial runs a command several times in random order: with Lustre's default, with the best plain stripe count,
and with advice. It prints the times, their ratios with 95% intervals beside the model's, and a verdict.

Each round starts in a fresh directory under --dir, which is removed afterwards. If the command holds {dir},
it starts here instead, and {dir} stands for that directory. Describe the files as for ostler run.
The command should sync what it writes, as IOR does with -e, or else the cache is timed.

Without --site or a controller, the site is the one that ostler site import wrote into ./site.

Exit status: 0 with any verdict; 1 if too few rounds were timed for one, or after an interrupt.`,
		Example: `  salloc -N 8 ostler trial --dir /lustre/scratch/me --files 'out.{rank:08}' --size 2GiB -- srun ior -w -F -e -b 2g -t 4m -o out
  ostler trial --site mycluster --files all.h5 --size 1GiB -- srun ./app --input mesh.dat --output {dir}/all.h5`,
	}
	flags := command.Flags()
	flags.SetInterspersed(false)
	source.addFlags(command)
	t.Run.Request.AddFlags(flags)
	t.Run.Library.AddFlags(flags)
	flags.StringVar(&t.Dir, "dir", ".", "a `directory` on Lustre to make the rounds' directories in")
	flags.IntVar(&t.Repeat, "repeat", 5, "the `number` of rounds of each layout")
	flags.BoolVarP(&verbose, "verbose", "v", false, "show the command's output (default: only the end of a failed round's)")
	flags.StringVar(&t.Run.Source.Nodes, "nodes", "", "the job's nodes as a host `list` (default: the scheduler's, or else this one)")
	flags.StringVar(&t.Run.Source.Hostfile, "hostfile", "", "a `file` that names each rank's node")
	flags.StringVar(&t.Run.PlanDir, "plan-dir", "", "a `directory` that all nodes see, for a folder with the library and the plan (default: your cache, or else your top directory on Lustre)")
	cobra.CheckErr(errors.Join(flags.MarkHidden("steer"), flags.MarkHidden("dump")))
	cli.Settings(command, append([]string{"plan-dir"}, library.SettingNames...)...)
	format := outputFlag(command, "table", "json")
	command.RunE = func(command *cobra.Command, args []string) error {
		switch {
		case len(args) == 0:
			return cli.Usagef("there is no command to try; put it after --")
		case t.Repeat < 2 || t.Repeat > maxRepeat:
			return cli.Usagef("--repeat must be from 2 to %d", maxRepeat)
		case t.Run.Request.Steer:
			return cli.Usagef("a trial books nothing, so it cannot steer; drop --steer")
		}
		if _, err := os.Stat(defaultSiteFolder); err == nil && source.site == "" && !source.live() {
			source.site = defaultSiteFolder
		}
		t.Run.Command, t.Run.Source.Getenv, t.Run.Timeout = args, os.Getenv, time.Minute
		t.Run.Messages, t.Progress = command.ErrOrStderr(), command.ErrOrStderr()
		if verbose {
			t.Output = os.Stderr
		}
		t.Advise = func(ctx context.Context, spec job.Spec) (*job.Advice, error) {
			state, err := source.load(ctx)
			if err != nil {
				return nil, err
			}
			return place.Plan(ctx, state, spec, place.Options{})
		}
		// The directories are removed also when the terminal goes away, and a closed pipe does not end this process first.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		ending := []os.Signal{syscall.SIGQUIT}
		if !signal.Ignored(syscall.SIGHUP) {
			ending = append(ending, syscall.SIGHUP)
		}
		ctx, stop := signal.NotifyContext(command.Context(), ending...)
		defer stop()
		result, err := t.Execute(ctx)
		switch {
		case result == nil:
			return err
		case *format == "json":
			err = errors.Join(err, printJSON(command.OutOrStdout(), result))
		default:
			err = errors.Join(err, result.Print(command.OutOrStdout()))
		}
		if err == nil && (result.Outcome == trial.TooFewRounds || ctx.Err() != nil) {
			return cli.Exit(1)
		}
		return err
	}
	return command
}
