package main

import (
	"log/slog"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/cobra"

	"ostler.example/ostler/controller"
	"ostler.example/ostler/internal/cli"
)

func init() { register("", newControllerCommand) }

func newControllerCommand() *cobra.Command {
	var config controller.Config
	command := &cobra.Command{
		Use:   "controller",
		Short: "Run the controller",
		Long: `Run the controller, which hears from the agents, advises jobs and keeps routes.

Alone it keeps its data in --data-dir. Replicas share an etcd cluster, named by --etcd.
The site is stored too, so --site is needed only at the first start. A file that describes another
machine than at the last start is taken; any other does not undo a later "ostler site apply".`,
		Example: "  ostler controller --site site.yaml --data-dir /var/lib/ostler",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			config.Ready = func(string, string) {
				if _, err := daemon.SdNotify(false, daemon.SdNotifyReady); err != nil {
					slog.Warn("could not tell systemd that the controller is ready", "error", err)
				}
			}
			return controller.Run(command.Context(), config)
		},
	}
	config.AddFlags(command.Flags())
	cli.Daemon(command, "controller")
	return command
}
