package main

import (
	"log/slog"

	"github.com/spf13/cobra"

	"ostler.example/ostler/internal/cli"
	"ostler.example/ostler/internal/demo"
)

func init() { register("", newDemoCommand) }

func newDemoCommand() *cobra.Command {
	var config demo.Config
	var verbose bool
	command := &cobra.Command{
		Use:   "demo",
		Short: "Run the whole loop on a simulated machine",
		Long: `Run the real controller and real agents, over gRPC on loopback, on a machine whose nodes'
files and tools are simulated. Jobs ask for advice, an OST fails, and new advice is pushed. Then
an OST turns slow, is marked, and a job that never asked speeds up. On a site with routers, one
of those fails instead.
It needs no Lustre and no root, and leaves nothing behind. Every bandwidth is modelled.

Exit status: 0 if every step of the loop worked, 1 if one did not.`,
		Example: `  ostler demo
  ostler demo --for 10m --http 127.0.0.1:7468     # and open the page
  ostler demo --site preset:blue-waters           # a torus with routers
  ostler demo --site site.yaml`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if config.For < 0 {
				return cli.Usagef("--for %v is negative", config.For)
			}
			if config.For > 0 && config.HTTP == "" {
				config.HTTP = "127.0.0.1:0"
			}
			config.Out, config.Log = command.OutOrStdout(), slog.New(slog.DiscardHandler)
			if verbose {
				config.Log = slog.Default()
			}
			return demo.Run(command.Context(), config)
		},
	}
	flags := command.Flags()
	flags.StringVar(&config.Site, "site", "preset:lumi", "site `file`, or preset:NAME")
	flags.DurationVar(&config.For, "for", 0, "keep jobs and faults coming for this long (default: end when the story is told)")
	flags.StringVar(&config.HTTP, "http", "", "`address` of the page and /metrics (default: a free port on loopback, with --for)")
	flags.StringVar(&config.Listen, "listen", "127.0.0.1:0", "`address` of the gRPC API, for other ostler commands; port 0 takes a free one")
	flags.BoolVar(&config.Insecure, "insecure", false, "allow a --listen that other hosts can reach, without TLS")
	flags.BoolVar(&verbose, "verbose", false, "print the controller's log")
	return command
}
