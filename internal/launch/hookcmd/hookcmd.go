// Package hookcmd is the command line of the Slurm hooks, which both ostler and ostler-hook offer.
package hookcmd

import (
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"ostler.example/ostler/internal/cli"
	"ostler.example/ostler/internal/launch"
	"ostler.example/ostler/internal/launch/hook"
	"ostler.example/ostler/internal/launch/library"
	"ostler.example/ostler/internal/version"
)

// NewRoot returns the command line of ostler-hook, which has "hook" and nothing else.
func NewRoot() *cobra.Command {
	root := &cobra.Command{Use: "ostler-hook", Short: "Run ostler's Slurm hooks", Version: version.Version}
	root.AddCommand(New())
	// All commands share client.yaml, in which an unknown key is an error. These keys are for the commands left out here.
	for _, name := range []string{"create-timeout", "job-id", "manifest", "parallel", "plan-dir", "timeout"} {
		root.Flags().String(name, "", "")
		cobra.CheckErr(root.Flags().MarkHidden(name))
		cli.Settings(root, name)
	}
	return root
}

// New returns the command "hook".
func New() *cobra.Command {
	command := &cobra.Command{
		Use:   "hook",
		Short: "Do the work of Slurm's prologs and epilogs",
		Long: `Slurm calls these through the scripts that come with ostler. A job opts in with its comment,

  sbatch --comment='ostler: on' job.sh
  sbatch --comment='ostler: files=out/data.{rank:08} size=2GiB' job.sh

or with the same words in the variable OSTLER_IO. The setting every-job serves jobs that say nothing too,
and OSTLER_IO=off opts out of that. A hook ends within its deadline, and always with status 0.`,
	}
	command.AddCommand(
		newHook("prolog", "Register a job, as PrologSlurmctld", hook.Hook.Prolog),
		newHook("task-prolog", "Preload the library into a task, as TaskProlog", hook.Hook.TaskProlog),
		newHook("task-epilog", "Report the layouts that a step's files got, as TaskEpilog", hook.Hook.TaskEpilog),
		newHook("epilog", "Release a job, as EpilogSlurmctld", hook.Hook.Epilog),
		newHook(followHook, "Hand new advice to a step's tasks on this node; task-prolog starts it", nil),
		newSrunCommand(),
	)
	return command
}

const followHook = "follow"

func newHook(name, short string, work hook.Work) *cobra.Command {
	h := hook.Hook{Getenv: os.Getenv}
	excuse := func(command *cobra.Command, err error) error {
		command.PrintErrln("ostler: going on without advice:", err)
		return cli.Exit(0)
	}
	command := &cobra.Command{
		Use:         name,
		Short:       short,
		Hidden:      name == followHook,
		Annotations: map[string]string{"settings": "own"},
		RunE: func(command *cobra.Command, _ []string) error {
			if err := cli.FillSettings(command); err != nil {
				return excuse(command, err)
			}
			if name == followHook {
				return h.Follow(command.Context())
			}
			if self, err := os.Executable(); err == nil {
				// The follower gets the same flags.
				h.Follower = append([]string{self}, os.Args[1:]...)
				h.Follower[slices.Index(h.Follower, name)] = followHook
			}
			h.Run(work, command.OutOrStdout(), command.ErrOrStderr())
			return nil
		},
	}
	command.SetFlagErrorFunc(excuse)
	h.Client.AddFlags(command.Flags())
	command.Flags().DurationVar(&h.Deadline, "deadline", 2*time.Second, "give up after this long")
	command.Flags().StringVar(&h.StateDir, "node-dir", "/tmp", "a `directory` on this node for a step's plan")
	command.Flags().DurationVar(&h.FollowEvery, "follow-every", 30*time.Second, "how often each node of a step asks for new advice; 0 never does")
	command.Flags().Var(&h.EveryJob, "every-job", "serve these jobs even if they do not opt in: all, or a list such as partition:gpu,user:1000 (default: none)")
	h.Library.AddFlags(command.Flags())
	command.Flags().BoolVar(&h.Quiet, "quiet", false, "do not tell a task in OSTLER_HOOK_PROBLEM why it gets no layouts")
	cli.Settings(command, append([]string{"deadline", "node-dir", "follow-every", "every-job", "quiet"}, library.SettingNames...)...)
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
