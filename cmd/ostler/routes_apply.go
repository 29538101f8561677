package main

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"ostler.example/ostler/internal/cli"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/textfile"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func init() {
	register("routes", newRoutesApplyCommand)
	register("routes", newRoutesRollbackCommand)
}

// maxPackedTable leaves room in one gRPC message for the rest of the request.
const maxPackedTable = 4<<20 - 4096

func newRoutesApplyCommand() *cobra.Command {
	var change routeChange
	var policy, file string
	var dryRun bool
	command := &cobra.Command{
		Use:   "apply {--policy POLICY | --file ROUTES.csv}",
		Short: "Make a table the controller's route plan",
		Long: `Make a policy's table, or one in the form of routes.csv, the route plan. Nodes for which
applying is on follow it in steps: both sides add routes before either removes one. Others keep
their routes. Clients and nets that a file leaves out take the site's own routes.

A table that gives clients different routers is refused unless the servers' agents can install
the UDSP rules that it needs. 'ostler routes status' follows the roll-out.`,
		Example: `  ostler routes apply --controller ctl1 --policy leaf --reason "small jobs reach too few routers"`,
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			request, err := planRequest(policy, file)
			if err != nil {
				return err
			}
			request.Reason, request.DryRun = change.reason, dryRun
			response, err := callRoutes(command.Context(), change.client, pb.RouteServiceClient.ApplyPlan, request)
			if err != nil {
				return err
			}
			if dryRun {
				fmt.Fprintf(command.OutOrStdout(), "Dry run: %s.\n", response.GetChange())
			} else {
				fmt.Fprintf(command.OutOrStdout(), "Plan %d: %s.\n", response.GetPlan(), response.GetChange())
			}
			printNote(command, response.GetNote())
			return nil
		},
	}
	change.addFlags(command)
	policyFlag(command, &policy)
	command.Flags().StringVar(&file, "file", "", "a table `file` in the form of routes.csv")
	command.Flags().BoolVar(&dryRun, "dry-run", false, "check the plan and say what would change")
	return command
}

func planRequest(policy, file string) (*pb.ApplyPlanRequest, error) {
	if (policy == "") == (file == "") {
		return nil, cli.Usagef("give either --policy or --file")
	}
	if policy != "" {
		if _, err := route.ParsePolicy(policy); err != nil {
			return nil, cli.Usagef("--policy: %w", err)
		}
		return &pb.ApplyPlanRequest{Plan: &pb.ApplyPlanRequest_Policy{Policy: policy}}, nil
	}
	text, err := textfile.Read(file)
	if err != nil {
		return nil, err
	}
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = writer.Write(text) // writes to memory do not fail
	_ = writer.Close()
	if packed.Len() > maxPackedTable {
		return nil, fmt.Errorf("%s is over the limit of 4 MiB when compressed; give neighbouring clients the same routers, or use --policy", file)
	}
	return &pb.ApplyPlanRequest{Plan: &pb.ApplyPlanRequest_TableGzip{TableGzip: packed.Bytes()}, FileName: filepath.Base(file)}, nil
}

func newRoutesRollbackCommand() *cobra.Command {
	var change routeChange
	command := &cobra.Command{
		Use:   "rollback",
		Short: "Return to the route plan before this one",
		Long: `Return to the plan before this one, in the same careful steps. Repeat it to go further back:
the last ten plans are kept, and before them comes the site file's table.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			response, err := callRoutes(command.Context(), change.client, pb.RouteServiceClient.Rollback, &pb.RollbackRequest{Reason: change.reason})
			if err != nil {
				return err
			}
			fmt.Fprintf(command.OutOrStdout(), "Back to plan %d: %s.\n", response.GetPlan(), response.GetChange())
			printNote(command, response.GetNote())
			return nil
		},
	}
	change.addFlags(command)
	return command
}
