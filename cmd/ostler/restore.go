package main

import (
	"time"

	"github.com/spf13/cobra"

	"ostler.example/ostler/controller"
)

func init() { register("", newRestoreCommand) }

func newRestoreCommand() *cobra.Command {
	var config controller.Config
	var replace bool
	command := &cobra.Command{
		Use:   "restore FILE",
		Short: "Put a backup into a stopped controller's storage",
		Long: `Put what "ostler backup" saved into a data folder or an etcd cluster, whichever it came from.

Stop every replica first, and run this as the controller's user. The file is checked before
anything is changed. Agents need no restart: they take the restored data as the newest.`,
		Example: "  ostler restore --data-dir /var/lib/ostler --replace ostler.backup",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			restored, err := controller.Restore(command.Context(), config, args[0], replace)
			if restored.SetAside != "" {
				command.PrintErrf("The old data is in %s; delete it when you no longer need it.\n", restored.SetAside)
			}
			if err == nil {
				command.PrintErrf("Restored the data of %s. Start the controllers again.\n", restored.Taken.Format(time.RFC3339))
			}
			return err
		},
	}
	config.AddStorageFlags(command.Flags())
	command.Flags().BoolVar(&replace, "replace", false, "give up the data that is there, even if it is damaged; a data folder's is set aside")
	return command
}
