package main

import (
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"ostler.example/ostler/internal/cli"
	"ostler.example/ostler/internal/launch"
	"ostler.example/ostler/internal/launch/library"
	"ostler.example/ostler/internal/launch/remote"
	"ostler.example/ostler/internal/launch/request"
)

func init() { register("", newRunCommand) }

func newRunCommand() *cobra.Command {
	var run launch.Run
	var dryRun bool
	command := &cobra.Command{
		Use:   "run [flags] -- COMMAND...",
		Short: "Run a command with its files laid out by advice",
		Long: `Run finds the job's nodes, gets advice, and runs the command with libostler.so preloaded, which gives each
file its layout as the program creates it. It ends by saying how many files are as planned.
If ostler cannot help, the command runs anyway, after one line that says why.

--files says which files matter and whose they are. A template may hold *, {rank}, {file}, {subfile}, {node}
and {dump}; {rank:08} pads with zeros. One that ends in a slash stands for all files in those directories.
Without --files, any new file on Lustre gets a layout that widens as the file grows.
A size or a pattern that you leave out is taken from your earlier runs of the same program.

Exit status: the command's, or 128 plus the signal that ended it; 127 if it is not found.`,
		Example: `  ostler run -- srun ./app
  ostler run --files 'ior.{rank:08}' --size 4GiB -- srun ior -F -b 4g -t 4m -o ior
  ostler run --files 'DD{dump:04}/data{dump:04}.cpu{rank:04}' --files 'plots/*.h5' -- srun ./enzo problem.enzo`,
		Annotations: map[string]string{"settings": "own"},
		RunE: func(command *cobra.Command, args []string) error {
			run.Command, run.Messages, run.Source.Getenv = args, command.ErrOrStderr(), os.Getenv
			run.Program = request.Program(args)
			run.Broken = cli.FillSettings(command)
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
	flags.BoolVar(&run.Follow, "follow", true, "let new advice reach the files that are created after it")
	flags.StringVar(&run.PlanDir, "plan-dir", "", "a `directory` that all nodes see, for a folder with the library and the plan (default: your cache, or else your top directory on Lustre)")
	flags.BoolVar(&dryRun, "dry-run", false, "list the files and layouts; book and run nothing")
	run.Library.AddFlags(flags)
	// Scripts may give these. Any dump gets its layouts, and the program itself creates the files.
	flags.Int("dump-step", 1, "")
	cobra.CheckErr(errors.Join(flags.MarkHidden("dump-step"), flags.MarkHidden("parallel")))
	cli.Settings(command, append([]string{"timeout", "create-timeout", "plan-dir"}, library.SettingNames...)...)
	return command
}

// plainly words a launcher's error without gRPC's framing.
func plainly(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(launch.Printable(remote.Reason(err)))
}
