package main

import (
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"ostler.example/ostler/internal/cli"
	"ostler.example/ostler/internal/hostlist"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/route/impact"
	"ostler.example/ostler/internal/units"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func init() { register("routes", newRoutesAuditCommand) }

// auditReport is the audit's JSON form.
type auditReport struct {
	Site string `json:"site"`
	// Tables is how many nodes' real tables were checked.
	Tables   int                 `json:"tables"`
	Findings []route.Finding     `json:"findings"`
	Leaf     []impact.Comparison `json:"leaf_comparison"`
}

func newRoutesAuditCommand() *cobra.Command {
	var source stateSource
	var jobFiles []string
	var output *string
	command := &cobra.Command{
		Use:   "audit",
		Short: "Find faults in the route tables",
		Long: `Find clients with no route or no backup, servers that do not follow their clients' tables,
routes that leave the servers' leaf switch, and uneven routers. With --controller it checks
the tables that agents report, and finds nodes that have drifted from the plan.

It also models some jobs with the present routes and with the leaf policy's, and recommends
leaf where that wins. It changes nothing.

Exit status: 0 if there is at most advice, 1 for an error or a warning.`,
		Example: "  ostler routes audit --site site.yaml",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			report, err := auditRoutes(command, &source, jobFiles)
			if err != nil {
				return err
			}
			if *output == "json" {
				err = printJSON(command.OutOrStdout(), report)
			} else {
				err = report.print(command.OutOrStdout())
			}
			if err == nil && slices.ContainsFunc(report.Findings, func(f route.Finding) bool { return f.Severity != route.Advice }) {
				return cli.Exit(1)
			}
			return err
		},
	}
	source.addFlags(command)
	command.Flags().StringArrayVar(&jobFiles, "job", nil, "a job `file` to compare leaf on; may be repeated (default: three sample jobs)")
	output = outputFlag(command, "text", "json")
	return command
}

func auditRoutes(command *cobra.Command, source *stateSource, jobFiles []string) (*auditReport, error) {
	ctx := command.Context()
	state, err := source.load(ctx)
	if err != nil {
		return nil, err
	}
	jobs, err := loadImpactJobs(jobFiles)
	if err != nil {
		return nil, err
	}
	report := &auditReport{Site: state.Site.Name, Findings: []route.Finding{}, Leaf: []impact.Comparison{}}
	if source.live() {
		response, err := callRoutes(ctx, source.client, pb.RouteServiceClient.GetAudit, &pb.GetAuditRequest{})
		if err != nil {
			return nil, err
		}
		clear(state.Load) // the choice of a policy outlasts this moment's traffic
		report.Tables = int(response.GetTables())
		for _, f := range response.GetFindings() {
			report.Findings = append(report.Findings, route.Finding{Kind: f.GetKind(), Severity: route.Severity(f.GetSeverity()),
				Nets: f.GetNets(), Nodes: f.GetNodes(), Count: int(f.GetCount()), Message: f.GetMessage(), Fix: f.GetFix()})
		}
	} else {
		report.Findings = append(report.Findings, route.Audit(state, route.Observed{})...)
	}

	if len(jobs) == 0 {
		jobs = impact.SampleJobs(state.Site)
	}
	comparisons, advice, err := impact.CompareLeaf(ctx, state, jobs)
	if err != nil && (len(jobFiles) > 0 || ctx.Err() != nil) {
		return nil, err
	} else if err != nil {
		// Routes too broken for a sample job are among the findings already.
		printNote(command, "leaf was not compared, since a sample job cannot be planned: "+err.Error())
	}
	report.Leaf = append(report.Leaf, comparisons...)
	if advice != nil {
		report.Findings = append(report.Findings, *advice)
	}
	return report, nil
}

func (r *auditReport) print(out io.Writer) error {
	const shownOfKind = 10
	faults, seen := 0, map[string]int{}
	for _, f := range r.Findings {
		if f.Severity != route.Advice {
			faults++
		}
		seen[f.Kind]++
		if seen[f.Kind] == shownOfKind+1 {
			fmt.Fprintf(out, "... and more of kind %s: -o json lists all, with every node\n\n", f.Kind)
		}
		if seen[f.Kind] > shownOfKind {
			continue
		}
		fmt.Fprintf(out, "%s: %s on %s: %s\n", f.Severity, f.Kind, route.Abridge(hostlist.Compress(f.Nets)), f.Message)
		if f.Nodes != "" {
			fmt.Fprintf(out, "  nodes: %s\n", route.Abridge(f.Nodes))
		}
		fmt.Fprintf(out, "  fix: %s\n\n", f.Fix)
	}
	table := newTable(out)
	if len(r.Leaf) > 0 {
		fmt.Fprintln(table, "JOB (MODELLED)\tPRESENT ROUTES\t+ PLACEMENT\tLEAF\t+ PLACEMENT")
		for _, c := range r.Leaf {
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", c.Job, units.Rate(c.Default), units.Rate(c.Placed), units.Rate(c.LeafDefault), units.Rate(c.LeafPlaced))
		}
		fmt.Fprintln(table)
	}
	checked := "No node's real table was checked."
	if r.Tables > 0 {
		checked = fmt.Sprintf("The real tables of %s were checked.", route.Count(r.Tables, "node"))
	}
	fmt.Fprintf(table, "%s: %s. %s\n", r.Site, route.Count(faults, "fault"), checked)
	return table.Flush()
}
