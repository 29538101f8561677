package main

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/status"

	"ostler.example/ostler/internal/cli"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/budget"
	"ostler.example/ostler/internal/transport"
	"ostler.example/ostler/internal/units"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func init() { register("site", newSiteCheckCommand) }

type siteSummary struct {
	Name    string `json:"name"`
	Fabric  string `json:"fabric"`
	Nodes   int    `json:"nodes"`
	Routers int    `json:"routers"`
	Servers int    `json:"servers"`
	OSTs    int    `json:"osts"`
}

func summarize(s *site.Site) siteSummary {
	return siteSummary{s.Name, s.Fabric.Kind(), len(s.Nodes), len(s.Routers), len(s.Servers), len(s.OSTs)}
}

func (s siteSummary) String() string {
	return fmt.Sprintf("Site %s: %s fabric, nodes %d, routers %d, servers %d, OSTs %d.", s.Name, s.Fabric, s.Nodes, s.Routers, s.Servers, s.OSTs)
}

type siteFinding struct {
	Kind    string `json:"kind"`
	Subject string `json:"subject"`
	Detail  string `json:"detail"`
}

type siteReport struct {
	Site     siteSummary     `json:"site"`
	Budgets  []budget.Budget `json:"budgets"`
	Findings []siteFinding   `json:"findings"`
}

func newSiteCheckCommand() *cobra.Command {
	var source stateSource
	command := &cobra.Command{
		Use:   "check [SITE]",
		Short: "Validate a site, and print what each tier from clients to OSTs allows",
		Long: `Validate a site file (or its folder, or preset:NAME), and print each file system's modelled budget for writes.

TOGETHER is what a tier's members allow between them; the least is the ceiling of any placement.
EVENLY is what the tier allows when every client writes equally to every OST, by the routes in force.

With --controller in place of SITE, check the running site, and list what its agents have found,
such as an OST far slower than its siblings or one that commits its journal synchronously.

Exit status 1 means that the site is invalid, or that there is a finding.`,
		Example: "  ostler site check preset:red-storm\n  ostler site check --controller ctl1:7467",
		Args:    cobra.MaximumNArgs(1),
	}
	source.addFlags(command)
	output := outputFlag(command, "table", "json")
	command.RunE = func(command *cobra.Command, args []string) error {
		if len(args) == 1 {
			source.site = args[0]
		} else if source.site == "" && !source.live() {
			return cli.Usagef("name a site file, or give --controller HOST:PORT")
		}
		state, err := source.load(command.Context())
		if err != nil {
			return err
		}
		report := siteReport{Site: summarize(state.Site), Findings: []siteFinding{}}
		for i := range state.Site.Filesystems {
			b := budget.Of(state, &state.Site.Filesystems[i])
			report.Budgets = append(report.Budgets, b)
			for _, problem := range b.Problems {
				report.Findings = append(report.Findings, siteFinding{"unreachable", b.Filesystem, problem})
			}
		}
		if source.live() {
			live, err := liveFindings(command.Context(), source.client)
			if err != nil {
				return err
			}
			report.Findings = slices.Concat(report.Findings, live)
		}
		if *output == "json" {
			err = printJSON(command.OutOrStdout(), report)
		} else {
			err = report.print(command.OutOrStdout())
		}
		if err == nil && len(report.Findings) > 0 {
			return cli.Exit(1)
		}
		return err
	}
	return command
}

func liveFindings(ctx context.Context, client transport.Client) (findings []siteFinding, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	conn, err := client.Dial()
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	response, err := pb.NewStatusServiceClient(conn).GetStatus(ctx, &pb.GetStatusRequest{})
	if err != nil {
		return nil, fmt.Errorf("the controller's status: %s", status.Convert(err).Message())
	}
	for _, f := range response.GetFindings() {
		findings = append(findings, siteFinding{f.GetKind(), f.GetSubject(), f.GetDetail()})
	}
	return findings, nil
}

func (r siteReport) print(w io.Writer) error {
	table := newTable(w)
	fmt.Fprintln(table, r.Site)
	for _, b := range r.Budgets {
		if len(b.Tiers) == 0 {
			continue
		}
		fmt.Fprintf(table, "\n%s, modelled writes:\n  TIER\tCOUNT\tTOGETHER\tEVENLY\n", b.Filesystem)
		for _, tier := range b.Tiers {
			total := "-"
			if tier.Total > 0 {
				total = units.Rate(tier.Total)
			}
			fmt.Fprintf(table, "  %s\t%d\t%s\t%s\n", tier.Name, tier.Count, total, units.Rate(tier.Even))
		}
		fmt.Fprintf(table, "  Limit: %s, at %s. Clients needed to fill it: %d.\n", b.Limit, units.Rate(b.Rate), b.ClientsToFill)
		if b.EvenRate < 0.99*b.Rate {
			fmt.Fprintf(table, "  Spread evenly, writes get %s, held back by %s.\n", units.Rate(b.EvenRate), b.EvenLimit)
		}
	}
	if len(r.Findings) > 0 {
		fmt.Fprintln(table, "\nFindings:")
	}
	for _, f := range r.Findings {
		fmt.Fprintf(table, "  %s\t%s\t%s\n", f.Kind, f.Subject, f.Detail)
	}
	return table.Flush()
}
