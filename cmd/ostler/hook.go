package main

import (
	"os"
	"strconv"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"ostler.example/ostler/internal/cli"
	"ostler.example/ostler/internal/launch"
	"ostler.example/ostler/internal/launch/hook"
)

func init() { register("", newHookCommand) }

func newHookCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "hook",
		Short: "Do the work of Slurm's prologs and epilogs",
		Long: `Slurm calls these through the scripts that come with ostler. A job opts in with its comment,

  sbatch --comment='ostler: files=out/data.{rank:08} size=2GiB' job.sh

or with the same words in the variable OSTLER_IO. A hook ends within its deadline, and always with status 0.`,
	}
	command.AddCommand(
		newHook("prolog", "Register a job, as PrologSlurmctld", hook.Hook.Prolog),
		newHook("task-prolog", "Create a rank's file and export its advice, as TaskProlog", hook.Hook.TaskProlog),
		newHook("task-epilog", "Remove files that were never written, as TaskEpilog", hook.Hook.TaskEpilog),
		newHook("epilog", "Release a job, as EpilogSlurmctld", hook.Hook.Epilog),
		newSrunCommand(),
	)
	return command
}

func newHook(name, short string, work hook.Work) *cobra.Command {
	h := hook.Hook{Getenv: os.Getenv}
	excuse := func(command *cobra.Command, err error) error {
		command.PrintErrln("ostler: going on without advice:", err)
		return cli.Exit(0)
	}
	command := &cobra.Command{
		Use:         name,
		Short:       short,
		Annotations: map[string]string{"settings": "own"},
		RunE: func(command *cobra.Command, _ []string) error {
			if err := cli.FillSettings(command); err != nil {
				return excuse(command, err)
			}
			h.Run(work, command.OutOrStdout(), command.ErrOrStderr())
			return nil
		},
	}
	command.SetFlagErrorFunc(excuse)
	h.Client.AddFlags(command.Flags())
	command.Flags().DurationVar(&h.Deadline, "deadline", 2*time.Second, "give up after this long")
	command.Flags().StringVar(&h.StateDir, "node-dir", "/tmp", "a `directory` on this node where a step's tasks share their advice")
	command.Flags().BoolVar(&h.Quiet, "quiet", false, "print nothing to the job's output")
	cli.Settings(command, "deadline", "node-dir", "quiet")
	return command
}

// newSrunCommand is what a script under "ostler run --writers" finds as srun.
func newSrunCommand() *cobra.Command {
	return &cobra.Command{
		Use:                "srun WRITERS EXCLUDED-FILE SRUN [ARGUMENT...]",
		Hidden:             true,
		DisableFlagParsing: true,
		Args:               cobra.MinimumNArgs(3),
		Annotations:        map[string]string{"settings": "own"},
		RunE: func(_ *cobra.Command, args []string) error {
			writers, err := strconv.Atoi(args[0])
			if err != nil {
				return err
			}
			return syscall.Exec(args[2], launch.OnWriters(args[2:], writers, args[1]), os.Environ())
		},
	}
}
