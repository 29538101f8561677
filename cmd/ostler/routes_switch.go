package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"ostler.example/ostler/internal/cli"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func init() {
	register("routes", func() *cobra.Command {
		return newApplyingCommand(true, &cobra.Command{
			Use:   "enable {NODES... | --all}",
			Short: "Let agents change the routes of some nodes, or of all",
			Long: `Turn applying on for clients and servers, given as host lists. Until then agents only observe.
A node's agent must also run with --apply. Begin with the servers and a few clients.`,
			Example: "  ostler routes enable --controller ctl1 'oss[1-4]' 'nid[000-009]'",
		})
	})
	register("routes", func() *cobra.Command {
		return newApplyingCommand(false, &cobra.Command{
			Use:   "disable {NODES... | --all}",
			Short: "Have the agents of some nodes, or of all, only observe",
			Long:  "Turn applying off for clients and servers, given as host lists. Their tables stay as they are.",
		})
	})
	register("routes", func() *cobra.Command {
		return newFreezeCommand(true, "Frozen: no node's routes change until 'ostler routes thaw'.", &cobra.Command{
			Use:   "freeze",
			Short: "Stop every change to every node's routes",
			Long: `Stop every change to every node's routes: roll-outs, drains, steering and failover too.
LNet still fails over by itself, and jobs' rules still expire. Plans, rollbacks and drains
are accepted, and wait for 'ostler routes thaw'. The marks on OSTs stay as they are too.`,
		})
	})
	register("routes", func() *cobra.Command {
		return newFreezeCommand(false, "Thawed: changes go on.", &cobra.Command{Use: "thaw", Short: "Let changes go on after a freeze"})
	})
}

func newApplyingCommand(on bool, command *cobra.Command) *cobra.Command {
	var change routeChange
	var all bool
	change.addFlags(command)
	command.Flags().BoolVar(&all, "all", false, "every client and server")
	command.RunE = func(command *cobra.Command, lists []string) error {
		// An empty argument, as from an unset variable, must not mean the whole machine.
		if all == (len(lists) > 0) || slices.ContainsFunc(lists, func(list string) bool { return strings.Trim(list, ", \t\n") == "" }) {
			return cli.Usagef("name some nodes, or give --all")
		}
		request := &pb.SetApplyingRequest{On: on, Nodes: strings.Join(lists, ","), Reason: change.reason}
		response, err := callRoutes(command.Context(), change.client, pb.RouteServiceClient.SetApplying, request)
		if err == nil {
			fmt.Fprintf(command.OutOrStdout(), "Applying is on for %s.\n", response.GetApplying())
		}
		return err
	}
	return command
}

func newFreezeCommand(frozen bool, done string, command *cobra.Command) *cobra.Command {
	var change routeChange
	change.addFlags(command)
	command.Args = cobra.NoArgs
	command.RunE = func(command *cobra.Command, _ []string) error {
		_, err := callRoutes(command.Context(), change.client, pb.RouteServiceClient.SetFrozen, &pb.SetFrozenRequest{Frozen: frozen, Reason: change.reason})
		if err == nil {
			fmt.Fprintln(command.OutOrStdout(), done)
		}
		return err
	}
	return command
}
