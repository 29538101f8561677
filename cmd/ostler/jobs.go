package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"ostler.example/ostler/internal/launch"
	"ostler.example/ostler/internal/launch/request"
	"ostler.example/ostler/internal/transport"
	"ostler.example/ostler/internal/units"
	"ostler.example/ostler/internal/wire"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func init() { register("", newJobsCommand) }

func newJobsCommand() *cobra.Command {
	var client transport.Client
	var all, learned bool
	command := &cobra.Command{
		Use:   "jobs [JOB-ID]",
		Short: "List jobs, with their measured I/O rate beside the prediction",
		Long: `List your running jobs (an administrator sees everyone's), or show one job.
A scheduler's number, such as 1001, finds all that is booked under it, such as 1001:r0 and 1001:r0:3.

GAIN, ADVISED and DEFAULT are modelled. GAIN is a range where other jobs' load may or may not give way,
and the two rates take that load as firm. MEASURED is the job's bytes in Lustre's job_stats over the time
in which it did I/O, and LAYOUTS says how many files launchers read back as planned.

A job that does not give its size or its pattern is planned from the earlier runs of its user and program.
Lines below the table say what was learned, and --learned lists all that is remembered.`,
		Args: cobra.MaximumNArgs(1),
	}
	output := outputFlag(command, "table", "json")
	command.Flags().BoolVar(&all, "all", false, "list the last 1,000 finished jobs too")
	command.Flags().BoolVar(&learned, "learned", false, "list what was learned from your programs' earlier runs, in place of jobs")
	client.AddFlags(command.Flags())
	command.RunE = func(command *cobra.Command, args []string) error {
		return call(command.Context(), client, pb.NewJobServiceClient, func(ctx context.Context, service pb.JobServiceClient) error {
			out := command.OutOrStdout()
			if len(args) == 1 {
				return showJob(ctx, service, args[0], out, *output == "json")
			}
			if learned {
				return showLearned(ctx, service, out, *output == "json")
			}
			list, err := listJobs(ctx, service, all)
			if err != nil {
				return err
			} else if *output == "json" {
				return printJSON(out, &pb.ListJobsResponse{Jobs: list})
			}
			return printJobs(out, list)
		})
	}
	return command
}

// showJob also takes a scheduler's number, which stands for all the bookings whose ids begin with it and a colon.
// Several are shown as a list.
func showJob(ctx context.Context, service pb.JobServiceClient, id string, out io.Writer, asJSON bool) error {
	one, err := service.GetJob(ctx, &pb.GetJobRequest{JobId: id})
	if status.Code(err) == codes.NotFound {
		list, failure := listJobs(ctx, service, true)
		list = slices.DeleteFunc(list, func(j *pb.JobStatus) bool { return !strings.HasPrefix(j.GetJobId(), id+":") })
		switch {
		case failure != nil:
			return failure
		case len(list) == 1:
			one, err = service.GetJob(ctx, &pb.GetJobRequest{JobId: list[0].GetJobId()})
		case len(list) > 1 && asJSON:
			return printJSON(out, &pb.ListJobsResponse{Jobs: list})
		case len(list) > 1:
			return printJobs(out, list)
		}
	}
	if err != nil {
		return err
	} else if asJSON {
		return printJSON(out, one)
	}
	return printJob(out, one.GetJob(), one.GetNotes()[request.NoteProblem])
}

func listJobs(ctx context.Context, service pb.JobServiceClient, finished bool) (list []*pb.JobStatus, err error) {
	for request := (&pb.ListJobsRequest{Finished: finished}); ; {
		page, err := service.ListJobs(ctx, request)
		list = append(list, page.GetJobs()...)
		if err != nil || page.GetNextPageToken() == "" {
			return list, err
		}
		request.PageToken = page.GetNextPageToken()
	}
}

func printJobs(w io.Writer, list []*pb.JobStatus) error {
	table := newTable(w)
	fmt.Fprintln(table, "JOB\tUID\tSTATE\tNODES\tFILES\tADVICE\tGAIN\tDEFAULT\tADVISED\tMEASURED\tLAYOUTS")
	for _, j := range list {
		owner, advice := uidOrDash(j.OwnerUid), j.GetAdvice()
		usual, advised := modelledRates(advice)
		fmt.Fprintf(table, "%s\t%s\t%s\t%d\t%d\tv%d\t%s\t%s\t%s\t%s\t%s\n", j.GetJobId(), owner, jobState(j), j.GetNodes(), j.GetFiles(), advice.GetVersion(),
			jobGain(advice), usual, advised, measuredRate(j), appliedLayouts(j))
	}
	gap := "\n"
	for _, j := range list {
		if learned := j.GetAdvice().GetLearned(); learned != "" {
			fmt.Fprintf(table, "%s%s: learned that %s\n", gap, j.GetJobId(), learned)
			gap = ""
		}
	}
	return table.Flush()
}

func showLearned(ctx context.Context, service pb.JobServiceClient, out io.Writer, asJSON bool) error {
	list, err := service.ListLearned(ctx, &pb.ListLearnedRequest{})
	if err != nil {
		return err
	} else if asJSON {
		return printJSON(out, list)
	}
	table := newTable(out)
	fmt.Fprintln(table, "UID\tPROGRAM\tRUNS\tLAST RUN\tLEARNED")
	for _, p := range list.GetPrograms() {
		text := p.GetDescription()
		if !p.GetSteady() {
			text = "nothing, since its runs keep differing; the last " + text
		}
		fmt.Fprintf(table, "%s\t%s\t%d\t%s\t%s\n", uidOrDash(p.Uid), p.GetProgram(), p.GetRuns(), p.GetSeen().AsTime().Local().Format(time.DateTime), text)
	}
	return table.Flush()
}

func printJob(w io.Writer, j *pb.JobStatus, problem string) error {
	table, advice := newTable(w), j.GetAdvice()
	fmt.Fprintf(table, "job\t%s, %s, started %s\n", j.GetJobId(), jobState(j), j.GetStarted().AsTime().Local().Format(time.DateTime))
	if problem != "" {
		fmt.Fprintf(table, "problem\t%s\n", launch.Printable(problem))
	}
	fmt.Fprintf(table, "files\t%d on %s, from %d nodes\n", j.GetFiles(), advice.GetFilesystem(), j.GetNodes())
	if advice.GetLearned() != "" {
		fmt.Fprintf(table, "learned\t%s\n", advice.GetLearned())
	}
	fmt.Fprintf(table, "advice\tversion %d: %s\n", advice.GetVersion(), advice.GetReason())
	fmt.Fprintf(table, "gain\t%s\n", jobGain(advice))
	usual, advised := modelledRates(advice)
	fmt.Fprintf(table, "modelled\t%s advised, %s by default\n", advised, usual)
	fmt.Fprintf(table, "bottleneck\t%s\n", advice.GetBottleneck())
	fmt.Fprintf(table, "measured\t%s, %s in all\n", measuredRate(j), units.Size(int64(j.GetMeasuredBytes())))
	fmt.Fprintf(table, "layouts\t%s\n", appliedLayouts(j))
	if j.GetSteered() {
		fmt.Fprintln(table, "steering\tin force")
	}
	for _, warning := range advice.GetWarnings() {
		fmt.Fprintf(table, "warning\t%s\n", warning)
	}
	return table.Flush()
}

// jobGain is the modelled gain of advice that launchers follow.
func jobGain(advice *pb.AdviceSummary) string {
	switch {
	case advice.GetHeldOut():
		return "held out"
	case advice.GetAbstain():
		return "none"
	}
	return wire.GainFromProto(advice.GetGain()).String()
}

// modelledRates has no figures for a job that was not planned, or whose files stay on the MDT.
func modelledRates(advice *pb.AdviceSummary) (usual, advised string) {
	if advice.GetPredictedBytesPerSecond() == 0 {
		return "unknown", "unknown"
	}
	return units.Rate(advice.GetDefaultBytesPerSecond()), units.Rate(advice.GetPredictedBytesPerSecond())
}

func jobState(j *pb.JobStatus) string {
	return strings.ToLower(strings.TrimPrefix(j.GetState().String(), "JOB_STATE_"))
}

func measuredRate(j *pb.JobStatus) string {
	if j.MeasuredBytesPerSecond == nil {
		return "unknown"
	}
	return units.Rate(j.GetMeasuredBytesPerSecond())
}

func appliedLayouts(j *pb.JobStatus) string {
	switch reported := j.GetFilesAsPlanned() + j.GetFilesDeviating(); {
	case reported > 0:
		return fmt.Sprintf("%d of %d as planned", j.GetFilesAsPlanned(), reported)
	case j.GetAdvice().GetAbstain():
		return "left to Lustre"
	}
	return "none reported"
}
