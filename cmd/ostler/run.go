package main

import (
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"ostler.example/ostler/internal/cli"
	"ostler.example/ostler/internal/launch"
	"ostler.example/ostler/internal/launch/remote"
)

func init() { register("", newRunCommand) }

func newRunCommand() *cobra.Command {
	var run launch.Run
	var dryRun bool
	command := &cobra.Command{
		Use:   "run --files TEMPLATE [flags] -- COMMAND...",
		Short: "Run a command with its files laid out by advice",
		Long: `Run finds the job's nodes, gets advice, creates the files with their layouts, and runs the command.
Afterwards it removes the files that the job never wrote, and releases the job.
If ostler cannot help, the command runs anyway, after one line that says why.

A template may hold {rank}, {file}, {subfile}, {node} and {dump}; {rank:08} pads with zeros.
One that ends in a slash names directories, which get the layout as their default.

Exit status: the command's, or 128 plus the signal that ended it; 127 if it is not found.`,
		Example: `  ostler run --files 'out/data.{rank:08}' -- srun ./app
  ostler run --files 'ior.{rank:08}' --size 4GiB -- srun ior -F -E -k -b 4g -t 4m -o ior
  ostler run --files 'DD{dump:04}/data{dump:04}.cpu{rank:04}' -- srun ./enzo problem.enzo`,
		Annotations: map[string]string{"settings": "own"},
		RunE: func(command *cobra.Command, args []string) error {
			run.Command, run.Messages, run.Source.Getenv = args, command.ErrOrStderr(), os.Getenv
			run.Broken = cli.FillSettings(command)
			if run.DumpStep < 1 {
				run.Broken, run.DumpStep = errors.New("--dump-step must be 1 or more"), 1
			}
			switch {
			case dryRun:
				return plainly(run.DryRun(command.Context(), command.OutOrStdout()))
			case len(args) == 0:
				return cli.Usagef("there is no command to run; put it after --")
			}
			return cli.Exit(run.Execute())
		},
	}
	flags := command.Flags()
	flags.SetInterspersed(false)
	run.Request.AddFlags(flags)
	run.AddFlags(flags)
	run.Client.AddFlags(flags)
	flags.IntVar(&run.Request.Writers, "writers", 0, "choose this many of the nodes, and run the command's ranks on them")
	flags.StringVar(&run.Source.Nodes, "nodes", "", "the job's nodes as a host `list` (default: the scheduler's)")
	flags.StringVar(&run.Source.Hostfile, "hostfile", "", "a `file` that names each rank's node")
	flags.StringVar(&run.ID, "id", "", "the job's id at the controller (default: made from the scheduler's)")
	flags.DurationVar(&run.Timeout, "timeout", 10*time.Second, "how long to wait for advice")
	flags.BoolVar(&run.Ahead, "follow", true, "prepare each next dump, and give unwritten files the newest advice")
	flags.IntVar(&run.DumpStep, "dump-step", 1, "the difference between the numbers of two dumps")
	flags.BoolVar(&dryRun, "dry-run", false, "list the files and layouts; book, create and run nothing")
	cli.Settings(command, "timeout", "create-timeout", "parallel")
	return command
}

// plainly words a launcher's error without gRPC's framing.
func plainly(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(remote.Reason(err))
}
