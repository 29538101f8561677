package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"ostler.example/ostler/internal/launch"
	"ostler.example/ostler/internal/launch/precreate"
	"ostler.example/ostler/internal/launch/remote"
	"ostler.example/ostler/internal/transport"
)

func init() { register("", newCleanCommand) }

func newCleanCommand() *cobra.Command {
	sweep := precreate.Sweep{Below: true}
	var client transport.Client
	command := &cobra.Command{
		Use:   "clean [DIRECTORY]",
		Short: "Remove files that ostler made and no job wrote",
		Long: `Clean removes the files that were created ahead in a directory or below it, by "ostler prepare" or
the Go client, and that are still empty, untouched and open nowhere. It prints their paths.

It passes over a job that still runs, which it asks the controller if one is named.`,
		Args: cobra.MaximumNArgs(1),
	}
	format := outputFlag(command, "text", "json")
	command.RunE = func(command *cobra.Command, args []string) error {
		dir, err := filepath.Abs(cmp.Or(append(args, ".")...))
		if err != nil {
			return err
		}
		if _, err := os.Stat(dir + "/"); err != nil {
			return err
		}
		if len(client.Controllers) > 0 {
			conn, err := client.Dial()
			if err != nil {
				return err
			}
			defer conn.Close()
			sweep.Running = launch.Running(remote.New(conn))
		}
		swept, err := sweep.Run(command.Context(), dir)
		if *format == "json" {
			return errors.Join(err, printJSON(command.OutOrStdout(), swept))
		}
		for _, path := range swept.Removed {
			fmt.Fprintln(command.OutOrStdout(), launch.Printable(path))
		}
		for _, job := range swept.Running {
			command.PrintErrf("ostler: job %s is running; its files stay\n", launch.Printable(job))
		}
		verb := "removed"
		if sweep.DryRun {
			verb = "would remove"
		}
		command.PrintErrln("ostler:", verb, launch.Files(len(swept.Removed)))
		return err
	}
	client.AddFlags(command.Flags())
	command.Flags().BoolVar(&sweep.DryRun, "dry-run", false, "list the files, and remove nothing")
	return command
}
