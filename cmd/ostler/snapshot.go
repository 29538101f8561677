package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"ostler.example/ostler/internal/transport"
)

func init() { register("", newSnapshotCommand) }

func newSnapshotCommand() *cobra.Command {
	var client transport.Client
	command := &cobra.Command{
		Use:   "snapshot FOLDER",
		Short: "Save a controller's site and present state as files",
		Long: `Save a controller's site, with the routes in force, and its state as a new job would find it.

FOLDER must be new or empty. It gets site.yaml, the files that it names, and state.yaml,
with which any offline command gives the answer that the controller would have given.`,
		Example: `  ostler snapshot --controller ctl1 now
  ostler advise --site now/site.yaml --state now/state.yaml --job job.yaml`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			folder := args[0]
			if entries, _ := os.ReadDir(folder); len(entries) > 0 {
				return fmt.Errorf("%s is not empty; name a new folder", folder)
			}
			files, state, err := fetchSnapshot(command.Context(), client)
			if err != nil {
				return err
			}
			files["state.yaml"] = state
			if err := os.MkdirAll(folder, 0o777); err != nil {
				return err
			}
			root, err := os.OpenRoot(folder)
			if err != nil {
				return err
			}
			defer root.Close()
			for name, data := range files {
				if err := root.WriteFile(name, data, 0o666); err != nil {
					return err
				}
			}
			command.PrintErrf("Wrote %s and %s.\n", filepath.Join(folder, "site.yaml"), filepath.Join(folder, "state.yaml"))
			return nil
		},
	}
	client.AddFlags(command.Flags())
	return command
}
