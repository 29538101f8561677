package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"ostler.example/ostler/internal/cli"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/launch/remote"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/route/impact"
	"ostler.example/ostler/internal/transport"
	"ostler.example/ostler/internal/units"
	"ostler.example/ostler/internal/wire"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func init() { register("", newWhatIfCommand) }

func newWhatIfCommand() *cobra.Command {
	var source stateSource
	var outage impact.Outage
	var jobFiles []string
	var output *string
	command := &cobra.Command{
		Use:   "whatif",
		Short: "Say what taking routers, servers, OSTs or a leaf out would do",
		Long: `Say which clients would lose their last route or backup, and which jobs would lose how much.
It changes nothing.

The jobs are those of --job, or else a controller's running jobs, each judged as if it ran
alone, or else three sample jobs. A server's OSTs move to its partner where the site file's
failover key gives one, and are lost otherwise. The pause while they move is left out.

Exit status: 1 if a client would lose its last route, or a job or file system would stop.`,
		Example: `  ostler whatif --site site.yaml --router 'nid[010,042]' --job job.yaml
  ostler whatif --controller ctl1 --leaf leaf2 --ost scratch:0-3`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if len(outage.Routers)+len(outage.Servers)+len(outage.OSTs)+len(outage.Leaves) == 0 {
				return cli.Usagef("say what to take out, with --router, --server, --ost or --leaf")
			}
			report, err := whatIf(command.Context(), &source, outage, jobFiles)
			if err != nil {
				return err
			}
			if *output == "json" {
				err = printJSON(command.OutOrStdout(), report)
			} else {
				err = printWhatIf(command.OutOrStdout(), report)
			}
			if err == nil && report.CutsOff() {
				return cli.Exit(1)
			}
			return err
		},
	}
	source.addFlags(command)
	flags := command.Flags()
	flags.StringArrayVar(&outage.Routers, "router", nil, "routers to take out, as a host `list`")
	flags.StringArrayVar(&outage.Servers, "server", nil, "servers to take out, as a host `list`")
	flags.StringArrayVar(&outage.OSTs, "ost", nil, "OSTs to take out, as `[filesystem:]0-3,8`")
	flags.StringArrayVar(&outage.Leaves, "leaf", nil, "leaf switches to take out with their routers and servers, as a host `list`")
	flags.StringArrayVar(&jobFiles, "job", nil, "a job `file` to judge; may be repeated")
	output = outputFlag(command, "text", "json")
	return command
}

func whatIf(ctx context.Context, source *stateSource, outage impact.Outage, jobFiles []string) (*impact.Report, error) {
	state, err := source.load(ctx)
	if err != nil {
		return nil, err
	}
	jobs, err := loadImpactJobs(jobFiles)
	if err == nil && len(jobs) == 0 && source.live() {
		jobs, err = runningJobs(ctx, source.client)
		clear(state.Load) // it holds these jobs' own traffic, which must not count against them
	}
	if err != nil {
		return nil, err
	}
	if len(jobs) == 0 {
		for _, sample := range impact.SampleJobs(state.Site) {
			sample.Name, sample.Optional = "sample: "+sample.Name, true
			jobs = append(jobs, sample)
		}
	}
	return impact.WhatIf(ctx, state, outage, jobs)
}

func loadImpactJobs(paths []string) (jobs []impact.Job, err error) {
	for _, path := range paths {
		spec, _, err := job.Load(path)
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, impact.Job{Name: path, Spec: spec})
	}
	return jobs, nil
}

func runningJobs(ctx context.Context, client transport.Client) (jobs []impact.Job, err error) {
	connection := func(conn grpc.ClientConnInterface) grpc.ClientConnInterface { return conn }
	err = call(ctx, client, connection, func(ctx context.Context, conn grpc.ClientConnInterface) error {
		for request := (&pb.ListJobsRequest{}); ; {
			page, err := pb.NewJobServiceClient(conn).ListJobs(ctx, request)
			if err != nil {
				return err
			}
			for _, listed := range page.GetJobs() {
				current, err := remote.New(conn).Current(ctx, listed.GetJobId(), "")
				if status.Code(err) == codes.NotFound {
					continue // it has just ended
				} else if err != nil {
					return err
				}
				jobs = append(jobs, impact.Job{Name: listed.GetJobId(), Spec: wire.SpecFromProto(current.Spec), Advice: current.Advice})
			}
			request.PageToken = page.GetNextPageToken()
			if request.PageToken == "" {
				return nil
			}
		}
	})
	return jobs, err
}

// lossRange gives a job's loss as one figure, or as a range if it depends on whether other jobs give way.
func lossRange(j impact.JobOutcome) string {
	least, most := math.Round(100*max(1-j.Kept.High, 0)), math.Round(100*max(1-j.Kept.Low, 0))
	if j.Before == 0 || least == most {
		return fmt.Sprintf("%.0f%%", 100*j.Loss)
	}
	return fmt.Sprintf("%.0f to %.0f%%", least, most)
}

func printWhatIf(out io.Writer, report *impact.Report) error {
	if report.Routers != "" {
		fmt.Fprintln(out, "Routers out:", route.Abridge(report.Routers))
	}
	if report.Servers != "" {
		fmt.Fprintln(out, "Servers out:", route.Abridge(report.Servers))
	}
	for _, moved := range report.Failovers {
		fmt.Fprintf(out, "%s takes over %s of %s from %s.\n", moved.To, route.Count(len(moved.Indices), "OST"), moved.Filesystem, moved.From)
	}
	for _, lost := range report.OSTs {
		fmt.Fprintf(out, "%s loses %s: files on them cannot be used.\n", lost.Filesystem, route.Count(len(lost.Indices), "OST"))
	}
	if len(report.MetadataLost) > 0 {
		fmt.Fprintf(out, "%s loses a metadata server, and stops.\n", strings.Join(report.MetadataLost, ", "))
	}
	cutOff := false
	for _, net := range report.Nets {
		fmt.Fprintf(out, "\n%s keeps %d of %s; %s change routers.\n", net.Net, net.RoutersAfter, route.Count(net.RoutersBefore, "router"), route.Count(net.Moved, "client"))
		if net.LastRoute != "" {
			cutOff = true
			fmt.Fprintln(out, "  lose their last route:", route.Abridge(net.LastRoute))
		}
		if net.LastBackup != "" {
			fmt.Fprintln(out, "  lose their last backup:", route.Abridge(net.LastBackup))
		}
	}
	if !cutOff {
		fmt.Fprintln(out, "\nNobody loses a last route.")
	}
	table := newTable(out)
	if len(report.Jobs) > 0 {
		fmt.Fprintln(table, "\nJOB (MODELLED)\tNOW\tSAME FILES\tLOSS\tNEW FILES\tNOTE")
	}
	for _, j := range report.Jobs {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", j.Job, units.Rate(j.Before), units.Rate(j.After), lossRange(j), units.Rate(j.Replanned), j.Note)
	}
	return table.Flush()
}
