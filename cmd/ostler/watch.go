package main

import (
	"context"
	"encoding/json"
	"time"

	"github.com/spf13/cobra"

	"ostler.example/ostler/internal/launch/remote"
)

func init() { register("", newWatchCommand) }

func newWatchCommand() *cobra.Command {
	var target runningJob
	var after uint64
	var count int
	command := &cobra.Command{
		Use:   "watch [JOB]",
		Short: "Stream a job's advice as lines of JSON",
		Long: `Watch prints a job's current advice and then each newer one, a line each, in the form of
"ostler advise -o json". It waits out restarts of the controller, and ends when the job does.`,
		Example: `  ostler watch 42:r0 | jq -c '{version, reason}'`,
		Args:    cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) > 0 {
				target.id = args[0]
			}
			ctx := command.Context()
			encoder := json.NewEncoder(command.OutOrStdout())
			encoder.SetEscapeHTML(false)
			return target.use(func(controller *remote.Controller) error {
				// The watch itself tries for ever, and would say nothing of a misspelt address.
				probe, cancel := context.WithTimeout(ctx, 10*time.Second)
				defer cancel()
				if _, err := controller.Running(probe, target.id); err != nil && ctx.Err() == nil {
					command.PrintErrln("ostler: still trying:", remote.Reason(err))
				}
				for advice, err := range controller.Watch(ctx, target.id, after) {
					if err == nil {
						err = encoder.Encode(advice)
					}
					count--
					if ctx.Err() != nil {
						break
					} else if err != nil || count == 0 {
						return err
					}
				}
				return nil
			})
		},
	}
	target.addFlags(command)
	command.Flags().Uint64Var(&after, "after", 0, "skip advice up to this `version`")
	command.Flags().IntVar(&count, "count", 0, "end after this many lines")
	return command
}
