package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"ostler.example/ostler/internal/cli"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/transport"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func init() {
	register("routes", newRoutesStatusCommand)
	register("routes", newRoutesHistoryCommand)
}

func newRoutesStatusCommand() *cobra.Command {
	var client transport.Client
	var wait time.Duration
	var output *string
	command := &cobra.Command{
		Use:   "status",
		Short: "Show how far nodes have followed the route plan",
		Long: `Count the nodes whose newest share of the plan was sent, accepted by the agent, and
applied: read back from LNet. List what holds up the others.

Exit status: with --wait, 1 if the roll-out has not settled in that time.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			var rollout *pb.Rollout
			settled, err := pollFor(command.Context(), wait, func() (bool, error) {
				response, err := callRoutes(command.Context(), client, pb.RouteServiceClient.GetRollout, &pb.GetRolloutRequest{})
				rollout = response.GetRollout()
				return rollout.GetSettled(), err
			})
			if err != nil {
				return err
			}
			if *output == "json" {
				err = printJSON(command.OutOrStdout(), rollout)
			} else {
				err = printRollout(command.OutOrStdout(), rollout)
			}
			if err == nil && wait > 0 && !settled {
				return cli.Exit(1)
			}
			return err
		},
	}
	client.AddFlags(command.Flags())
	command.Flags().DurationVar(&wait, "wait", 0, "wait up to this long for the roll-out to settle")
	output = outputFlag(command, "text", "json")
	return command
}

// pollFor asks at least once, and then until the answer is yes or patience runs out.
func pollFor(ctx context.Context, patience time.Duration, ask func() (bool, error)) (bool, error) {
	for deadline := time.Now().Add(patience); ; {
		if done, err := ask(); done || err != nil || !time.Now().Before(deadline) {
			return done, err
		}
		select {
		case <-ctx.Done():
			return false, ctx.Err()
		case <-time.After(min(500*time.Millisecond, time.Until(deadline))):
		}
	}
}

func printRollout(out io.Writer, r *pb.Rollout) error {
	fmt.Fprintf(out, "Plan %d, from %s. Applying is on for %s.\n", r.GetPlan(), r.GetSource(), route.Abridge(r.GetApplying()))
	switch {
	case r.GetFrozen():
		fmt.Fprintln(out, "Frozen: no node's routes change until 'ostler routes thaw'.")
	case r.GetClients().GetApplying()+r.GetServers().GetApplying() == 0:
		fmt.Fprintln(out, "No connected agent applies routes.")
	case r.GetSettled():
		fmt.Fprintln(out, "Settled: every node that applies routes has read them back.")
	default:
		fmt.Fprintf(out, "Rolling out: the oldest share has waited %.1f s.\n", r.GetLagSeconds())
	}
	if jobs := r.GetSteeredJobs(); jobs > 0 {
		fmt.Fprintf(out, "Steering %s.\n", route.Count(int(jobs), "job"))
	}
	table := newTable(out)
	fmt.Fprintln(table, "\n\tNODES\tCONNECTED\tAPPLYING\tSENT\tACCEPTED\tAPPLIED\tON AN EARLIER PLAN")
	row := func(side string, c *pb.RolloutCounts) {
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%d\t%d\t%d\n", side, c.GetNodes(), c.GetConnected(), c.GetApplying(), c.GetSent(), c.GetAccepted(), c.GetApplied(), c.GetOnEarlierPlan())
	}
	row("clients", r.GetClients())
	row("servers", r.GetServers())
	printNodeProblems(table, r.GetProblems())
	return table.Flush()
}

func printNodeProblems(out io.Writer, problems []*pb.NodeProblem) {
	for i, p := range problems {
		if i == 0 {
			fmt.Fprintln(out)
		}
		fmt.Fprintf(out, "%s: %s\n", route.Abridge(p.GetNodes()), p.GetProblem())
	}
}

func newRoutesHistoryCommand() *cobra.Command {
	var client transport.Client
	var limit uint32
	var output *string
	command := &cobra.Command{
		Use:   "history",
		Short: "Show who changed routes, routers and the site, and why",
		Long: `Show the record of changes, newest first. It keeps the last 1,000 that people made,
and the last 200 that the controller made by itself, such as leaving a dead router.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			response, err := callRoutes(command.Context(), client, pb.RouteServiceClient.ListChanges, &pb.ListChangesRequest{Limit: limit})
			if err != nil {
				return err
			}
			if *output == "json" {
				return printJSON(command.OutOrStdout(), response)
			}
			table := newTable(command.OutOrStdout())
			fmt.Fprintln(table, "TIME\tWHO\tWHAT")
			for _, c := range response.GetChanges() {
				fmt.Fprintf(table, "%s\t%s\t%s\n", c.GetTime().AsTime().Local().Format(time.RFC3339), c.GetWho(), c.GetWhat())
			}
			return table.Flush()
		},
	}
	client.AddFlags(command.Flags())
	command.Flags().Uint32Var(&limit, "limit", 50, "the most entries to show; 0 for all")
	output = outputFlag(command, "text", "json")
	return command
}
