package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/transport"
	"ostler.example/ostler/internal/units"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func init() {
	register("", func() *cobra.Command {
		return &cobra.Command{Use: "routers", Short: "Show routers' health, and take them out of service"}
	})
	register("routers", newRoutersListCommand)
	register("routers", newRoutersDrainCommand)
	register("routers", newRoutersUndrainCommand)
}

func newRoutersListCommand() *cobra.Command {
	var client transport.Client
	var problems bool
	var output *string
	command := &cobra.Command{
		Use:   "list",
		Short: "List routers, their states and the reasons",
		Long: `List each router as up, suspect, down, draining or drained, with the reason.
Nodes that cannot reach a router which others can are listed below.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			list, err := callRoutes(command.Context(), client, pb.RouteServiceClient.ListRouters, &pb.ListRoutersRequest{})
			if err != nil {
				return err
			}
			if problems {
				list.Routers = slices.DeleteFunc(list.Routers, func(r *pb.RouterStatus) bool {
					return r.GetState() == string(site.RouterUp) && r.GetReason() == ""
				})
			}
			out := command.OutOrStdout()
			if *output == "json" {
				return printJSON(out, list)
			}
			err = printRouterStatuses(out, list.GetRouters())
			printNodeProblems(out, list.GetFlagged())
			if list.GetMassSilence() {
				printNote(command, "most routers are silent, so none is judged by its silence; check the controller's own network")
			}
			return err
		},
	}
	client.AddFlags(command.Flags())
	command.Flags().BoolVar(&problems, "problems", false, "leave out the routers that are up and well")
	output = outputFlag(command, "text", "json")
	return command
}

func printRouterStatuses(out io.Writer, routers []*pb.RouterStatus) error {
	table := newTable(out)
	fmt.Fprintln(table, "ROUTER\tNETS\tSTATE\tFOR\tFORWARDING\tREASON")
	for _, r := range routers {
		age, rate := "-", "unknown"
		if r.Since != nil {
			age = max(time.Since(r.GetSince().AsTime()), 0).Round(time.Second).String()
		}
		if r.ForwardedBytesPerSecond != nil {
			rate = units.Rate(r.GetForwardedBytesPerSecond())
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", r.GetName(), hostlist.Compress(r.GetNets()), r.GetState(), age, rate, r.GetReason())
	}
	return table.Flush()
}

func newRoutersDrainCommand() *cobra.Command {
	var change routeChange
	var wait time.Duration
	command := &cobra.Command{
		Use:   "drain ROUTERS...",
		Short: "Move all traffic off routers, so that they can be switched off",
		Long: `Move all traffic off some routers. A router is drained once clients and servers have
confirmed that they have left it, and it reports that its traffic has stopped.

The drain is refused if a node would lose its last route to any net, metadata included.
It goes on if this command is interrupted; run it again to go on waiting.

Exit status: 0 once all are drained, or with --wait 0 once the drain is accepted; else 1.`,
		Example: `  ostler routers drain --controller ctl1 nid042 --reason "replacing its HCA"`,
		Args:    cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, lists []string) error {
			var routers []*pb.RouterStatus
			response, err := callRoutes(command.Context(), change.client, pb.RouteServiceClient.Drain,
				&pb.DrainRequest{Routers: strings.Join(lists, ","), Reason: change.reason})
			if err != nil {
				return err
			}
			said := ""
			drained, err := pollFor(command.Context(), wait, func() (bool, error) {
				list, err := callRoutes(command.Context(), change.client, pb.RouteServiceClient.ListRouters, &pb.ListRoutersRequest{})
				routers = slices.DeleteFunc(list.GetRouters(), func(r *pb.RouterStatus) bool {
					return !slices.ContainsFunc(response.GetRouters(), func(named *pb.RouterStatus) bool { return named.GetName() == r.GetName() })
				})
				at := slices.IndexFunc(routers, func(r *pb.RouterStatus) bool { return r.GetState() != string(site.RouterDrained) })
				if at >= 0 && wait > 0 && routers[at].GetReason() != said {
					said = routers[at].GetReason()
					command.PrintErrf("%s is %s, %s\n", routers[at].GetName(), routers[at].GetState(), said)
				}
				return at < 0, err
			})
			if err == nil {
				err = printRouterStatuses(command.OutOrStdout(), routers)
			}
			if err == nil && wait > 0 && !drained {
				return fmt.Errorf("not drained after %s; the drain goes on, so do not switch anything off yet", wait)
			}
			return err
		},
	}
	change.addFlags(command)
	command.Flags().DurationVar(&wait, "wait", 5*time.Minute, "how long to wait until the routers are drained")
	return command
}

func newRoutersUndrainCommand() *cobra.Command {
	var change routeChange
	command := &cobra.Command{
		Use:   "undrain ROUTERS...",
		Short: "Return drained routers to service",
		Long:  "Return routers to service. Each is suspect until it has passed traffic end to end; then its clients move back.",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, lists []string) error {
			response, err := callRoutes(command.Context(), change.client, pb.RouteServiceClient.Undrain,
				&pb.UndrainRequest{Routers: strings.Join(lists, ","), Reason: change.reason})
			if err != nil {
				return err
			}
			return printRouterStatuses(command.OutOrStdout(), response.GetRouters())
		},
	}
	change.addFlags(command)
	return command
}
