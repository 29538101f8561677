package main

import (
	"context"
	"fmt"
	"io"
	"strconv"

	"github.com/spf13/cobra"

	"ostler.example/ostler/internal/transport"
	"ostler.example/ostler/internal/units"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func init() { register("", newReportCommand) }

func newReportCommand() *cobra.Command {
	var client transport.Client
	command := &cobra.Command{
		Use:   "report",
		Short: "Compare the measured I/O rates of advised jobs and of jobs that were held out",
		Long: `With --holdout, the controller leaves a random share of the jobs that it would have advised to Lustre's
default. Report compares the two groups over the last 30 days, within each kind of job, by their rates in job_stats.

Intervals are 95%. That of the rate holds however often you look. The JSON has "gain" only once the data show one.
You see your own kinds of job, and an administrator everyone's. A kind that is measured to lose gets no more advice.`,
		Args: cobra.NoArgs,
	}
	output := outputFlag(command, "table", "json")
	client.AddFlags(command.Flags())
	command.RunE = func(command *cobra.Command, _ []string) error {
		return call(command.Context(), client, pb.NewJobServiceClient, func(ctx context.Context, service pb.JobServiceClient) error {
			report, err := service.GetReport(ctx, &pb.GetReportRequest{})
			if err != nil {
				return err
			} else if *output == "json" {
				return printJSON(command.OutOrStdout(), report)
			}
			return printHoldoutReport(command.OutOrStdout(), report)
		})
	}
	return command
}

func printHoldoutReport(w io.Writer, r *pb.GetReportResponse) error {
	table := newTable(w)
	fmt.Fprintf(table, "%s\n\nGROUP\tJOBS\tMEASURED\tCOMPARED\tMEDIAN RATE\n", r.GetVerdict())
	row := func(name string, g *pb.ReportGroup) {
		rate := "-"
		if g.GetMeasured() > 0 {
			rate = units.Rate(g.GetMedianBytesPerSecond())
		}
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%s\n", name, g.GetJobs(), g.GetMeasured(), g.GetCompared(), rate)
	}
	row("advised", r.GetAdvised())
	row("held out", r.GetHeldOut())
	fmt.Fprintf(table, "\nrate, like with like\t%s\nslowest tenth\t%s\n", measuredRatio(r.GetRatio()), measuredRatio(r.GetTailRatio()))
	model := r.GetModel()
	if all := model.GetBelow() + model.GetWithin() + model.GetAbove(); all > 0 {
		fmt.Fprintf(table, "modelled range\theld for %d of %d jobs; %d gained less, and %d more\n", model.GetWithin(), all, model.GetBelow(), model.GetAbove())
	}
	if len(r.GetKinds()) > 0 {
		fmt.Fprintln(table, "\nUID\tKIND\tADVISED\tHELD OUT\tRATE")
	}
	for _, k := range r.GetKinds() {
		result := measuredRatio(k.GetRatio())
		if k.GetStopped() {
			result += "; gets no advice"
		}
		fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%s\n", uidOrDash(k.Uid), k.GetName(), k.GetAdvised(), k.GetHeldOut(), result)
	}
	return table.Flush()
}

func measuredRatio(r *pb.Ratio) string {
	if r == nil {
		return "too few jobs"
	}
	return fmt.Sprintf("%.2f times (%.2f to %.2f)", r.GetEstimate(), r.GetLow(), r.GetHigh())
}

func uidOrDash(uid *uint32) string {
	if uid == nil {
		return "-"
	}
	return strconv.Itoa(int(*uid))
}
