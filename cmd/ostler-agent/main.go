// Command ostler-agent reports a node's measurements to the ostler controller, and can keep its LNet routes.
package main

import (
	"log/slog"
	"os"
	"runtime"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/cobra"

	"ostler.example/ostler/agent"
	"ostler.example/ostler/internal/cli"
	"ostler.example/ostler/internal/version"
)

func main() { os.Exit(cli.Main(newRoot())) }

func newRoot() *cobra.Command {
	var node nodeFlags
	var config agent.Config
	root := &cobra.Command{
		Use:   "ostler-agent",
		Short: "Report this node's links, router and OSTs to the ostler controller",
		Long: `ostler-agent reads this node's counters and reports them to a controller, to which it
reconnects for as long as it runs. It changes nothing on the node unless --apply is given.
Most of LNet's and Lustre's files can be read only by root.

Exit status: 0 after SIGINT or SIGTERM, 1 if it cannot start, 2 for wrong usage.`,
		Example: `  ostler-agent probe
  ostler-agent --controller ctl1,ctl2,ctl3 --tls-ca ca.pem --tls-cert node.pem --tls-key node.key`,
		Version: version.Version,
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if len(config.Client.Controllers) == 0 {
				return cli.Usagef("no controller is named; give --controller HOST:PORT, or try this node alone with 'ostler-agent probe'")
			}
			if config.Interval <= 0 || config.RouterInterval <= 0 {
				return cli.Usagef("--interval and --router-interval must be above zero")
			}
			// The runtime would otherwise keep caches, and wake threads, for every core of the node.
			if os.Getenv("GOMAXPROCS") == "" {
				runtime.GOMAXPROCS(1)
			}
			config.Log = slog.Default()
			if err := node.fill(command.Context(), &config); err != nil {
				return err
			}
			// The agent is ready before it has reached a controller: a node's boot must not wait for one.
			config.Ready = func() {
				if _, err := daemon.SdNotify(false, daemon.SdNotifyReady); err != nil {
					slog.Warn("could not tell systemd that the agent is ready", "error", err)
				}
			}
			return agent.Run(command.Context(), config)
		},
	}
	node.add(root.PersistentFlags())
	flags := root.Flags()
	config.Client.AddFlags(flags)
	flags.DurationVar(&config.Interval, "interval", 5*time.Second, "time between reports")
	flags.DurationVar(&config.RouterInterval, "router-interval", 500*time.Millisecond, "time between a router's reports of its health and load")
	flags.BoolVar(&config.Apply, "apply", false, "let the controller change this node's LNet routes and selection rules, and mark or close its OSTs")
	flags.StringVar(&config.StateDir, "state-dir", "/var/lib/ostler-agent", "`folder` in which the agent remembers the changes it has made")
	flags.StringVar(&config.HTTP, "http", "", "serve /metrics and /healthz on this `address`")
	cli.Daemon(root, "agent")
	root.AddCommand(newProbeCommand(&node))
	return root
}
