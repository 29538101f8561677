package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"ostler.example/ostler/internal/launch"
	"ostler.example/ostler/internal/launch/export"
	"ostler.example/ostler/internal/launch/names"
	"ostler.example/ostler/internal/launch/remote"
)

func init() { register("", newExportCommand) }

func newExportCommand() *cobra.Command {
	var target runningJob
	var path, files string
	var options export.Options
	var timeout time.Duration
	command := &cobra.Command{
		Use:   "export lfs|romio|cray|hostfile|aprun|shell",
		Short: "Write advice in the form that another tool takes",
		Long: `Export writes a running job's advice, or one saved by "ostler advise -o json", as:

  lfs       a shell script of lfs setstripe commands, for the names in --files
  romio     a file for ROMIO_HINTS
  cray      a value for MPICH_MPIIO_HINTS
  hostfile  a file for SLURM_HOSTFILE and srun --distribution=arbitrary
  aprun     a list for aprun -L
  shell     export commands

What a form cannot express is said on standard error.`,
		Example: `  ostler advise --site site.yaml --job job.yaml -o json | ostler export lfs --advice - --files 'out/data.{rank:08}'
  ostler export romio --job-id 42:r0 > hints`,
		ValidArgs: export.Forms,
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		RunE: func(command *cobra.Command, args []string) (err error) {
			var current remote.Current
			if path != "" {
				current.Advice, err = export.ReadAdvice(path, command.InOrStdin())
			} else {
				ctx, cancel := context.WithTimeout(command.Context(), timeout)
				defer cancel()
				err = target.use(func(controller *remote.Controller) (err error) {
					current, err = controller.Current(ctx, target.id, "")
					return err
				})
			}
			if err != nil {
				return err
			}
			options.Template = func() (names.Template, error) { return launch.TemplateOf(files, current.Notes) }
			text, lost, err := export.Write(args[0], current.Advice, options)
			if err != nil {
				return err
			}
			for _, line := range lost {
				command.PrintErrln("ostler:", launch.Printable(line))
			}
			_, err = fmt.Fprint(command.OutOrStdout(), text)
			return err
		},
	}
	target.addFlags(command)
	flags := command.Flags()
	flags.StringVar(&path, "advice", "", "read the advice from this JSON `file`, or - for standard input")
	flags.StringVar(&files, "files", "", "`template` of the files' names (default: the one that the job was started with)")
	flags.IntVar(&options.Dump, "dump", 0, "the `number` for {dump}")
	flags.IntVar(&options.Rank, "rank", 0, "the rank whose file the shell form describes")
	flags.DurationVar(&timeout, "timeout", 10*time.Second, "how long to wait for the controller")
	return command
}
