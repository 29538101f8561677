package main

import (
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"ostler.example/ostler/internal/cli"
	"ostler.example/ostler/internal/launch"
	"ostler.example/ostler/internal/launch/allocation"
	"ostler.example/ostler/internal/launch/remote"
	"ostler.example/ostler/internal/launch/tally"
	"ostler.example/ostler/internal/transport"
)

func init() { register("", newPrepareCommand) }

// runningJob names a job at a controller.
type runningJob struct {
	id     string
	client transport.Client
}

func (j *runningJob) addFlags(command *cobra.Command) {
	command.Flags().StringVar(&j.id, "job-id", "", "the job's id (default: that of the ostler run or Slurm job around this command)")
	j.client.AddFlags(command.Flags())
	cli.Settings(command, "job-id")
}

// use connects, and calls work.
func (j *runningJob) use(work func(*remote.Controller) error) error {
	if j.id == "" && os.Getenv("SLURM_JOB_ID") != "" {
		j.id = allocation.SlurmID(os.Getenv)
	}
	if j.id == "" {
		return errors.New("no job is named; give --job-id, or run this inside ostler run")
	}
	conn, err := j.client.Dial()
	if err != nil {
		return err
	}
	defer conn.Close()
	return plainly(work(remote.New(conn)))
}

func newPrepareCommand() *cobra.Command {
	var prepare launch.Prepare
	var target runningJob
	var dryRun, strict bool
	command := &cobra.Command{
		Use:   "prepare",
		Short: "Create a dump's files from a running job's newest advice",
		Long: `Prepare is for static programs, into which no library can be preloaded. A script calls it before each dump.
It creates the files that do not exist, and gives the newest layouts to those that it made earlier and that are
still untouched. The program must then open them as they are: an exclusive create fails, and a file that is
removed or replaced loses its layout.

Exit status: 0 even if it could not help, so that the script goes on. With --strict,
1 unless every file is as planned or the advice is to leave them to Lustre.`,
		Example:     `  ostler prepare --dump 7`,
		Args:        cobra.NoArgs,
		Annotations: map[string]string{"settings": "own"},
	}
	format := outputFlag(command, "text", "json")
	command.RunE = func(command *cobra.Command, _ []string) error {
		prepare.Messages = command.ErrOrStderr()
		if dryRun {
			prepare.DryRun = command.OutOrStdout()
		}
		report, err := prepareDump(command, &prepare, &target)
		switch {
		case err != nil && !strict:
			command.PrintErrln("ostler: going on without advice:", launch.Printable(err.Error()))
			return nil
		case report == nil:
			return err
		case *format == "json":
			err = printJSON(command.OutOrStdout(), report)
		default:
			command.PrintErrln("ostler:", report)
		}
		if err == nil && strict && report.AsPlanned < report.Files {
			return errors.New("not every file is as planned")
		}
		return err
	}
	flags := command.Flags()
	target.addFlags(command)
	prepare.AddFlags(flags)
	prepare.Library.AddStopFlag(flags)
	flags.StringVar(&prepare.Files, "files", "", "`template` of the files' names (default: the one that the job was started with)")
	flags.IntVar(&prepare.Dump, "dump", 0, "the `number` for {dump}")
	flags.StringVar(&prepare.Manifest, "manifest", "", "list the files in this manifest of the same job (default: the one that earlier calls used)")
	flags.DurationVar(&prepare.Timeout, "timeout", 10*time.Second, "how long to wait for advice")
	flags.BoolVar(&dryRun, "dry-run", false, "list the files and layouts, and create nothing")
	flags.BoolVar(&strict, "strict", false, "fail unless every file is as planned")
	cli.Settings(command, "manifest", "timeout", "create-timeout", "parallel", "stop-file")
	return command
}

func prepareDump(command *cobra.Command, prepare *launch.Prepare, target *runningJob) (report *tally.Report, err error) {
	if err := cli.FillSettings(command); err != nil {
		return nil, err
	}
	err = target.use(func(controller *remote.Controller) (err error) {
		prepare.JobID = target.id
		report, err = prepare.Execute(command.Context(), controller)
		return err
	})
	return report, err
}
