package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"ostler.example/ostler/internal/transport"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func init() { register("", newAgentsCommand) }

func newAgentsCommand() *cobra.Command {
	var client transport.Client
	request := &pb.ListAgentsRequest{}
	command := &cobra.Command{Use: "agents", Short: "List the agents that have registered, and what is wrong with them", Args: cobra.NoArgs}
	output := outputFlag(command, "table", "json")
	command.Flags().BoolVar(&request.Troubled, "troubled", false, "only agents that are away, need an upgrade, disagree with the site, have a failing collector or had a report rejected")
	client.AddFlags(command.Flags())
	command.RunE = func(command *cobra.Command, _ []string) error {
		return call(command.Context(), client, pb.NewStatusServiceClient, func(ctx context.Context, service pb.StatusServiceClient) error {
			all := &pb.ListAgentsResponse{}
			for more := true; more; more = request.GetPageToken() != "" {
				page, err := service.ListAgents(ctx, request)
				if err != nil {
					return err
				}
				all.Agents, request.PageToken = append(all.Agents, page.GetAgents()...), page.GetNextPageToken()
			}
			if *output == "json" {
				return printJSON(command.OutOrStdout(), all)
			}
			return printAgents(command.OutOrStdout(), all.GetAgents())
		})
	}
	return command
}

func printAgents(w io.Writer, agents []*pb.AgentStatus) error {
	table := newTable(w)
	fmt.Fprintln(table, "NODE\tSTATE\tLAST REPORT\tVERSION\tPROBLEMS")
	for _, a := range agents {
		state, last, problems := "away", "-", slices.Clone(a.GetWarnings())
		if a.GetConnected() {
			state = "connected"
		}
		if a.GetLastReport() != nil {
			last = time.Since(a.GetLastReport().AsTime()).Round(time.Second).String() + " ago"
		}
		if a.GetRejected() != "" {
			problems = append(problems, "a report was rejected: "+a.GetRejected())
		}
		for _, c := range a.GetCollectors() {
			if c.GetState() != pb.CollectorState_COLLECTOR_STATE_OK && c.GetState() != pb.CollectorState_COLLECTOR_STATE_ABSENT {
				problems = append(problems, c.GetName()+": "+c.GetDetail())
			}
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%+.32q\t%s\n", a.GetRegistration().GetName(), state, last, a.GetRegistration().GetAgentVersion(), strings.Join(problems, "; "))
	}
	return table.Flush()
}
