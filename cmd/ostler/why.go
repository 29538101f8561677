package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"ostler.example/ostler/internal/transport"
	"ostler.example/ostler/internal/units"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func init() { register("", newWhyCommand) }

func newWhyCommand() *cobra.Command {
	var client transport.Client
	command := &cobra.Command{
		Use:   "why JOB",
		Short: "Say what a job moved, when, and what held it back",
		Long: `Sum up the I/O of a job that is running or ended in the last week, booked or not, and list what held it
back, the gravest first, each with its evidence and what to do. JOB is the scheduler's id, or one that
'ostler top' shows. Users may ask about their own jobs.`,
		Example: "  ostler why 7100",
		Args:    cobra.ExactArgs(1),
	}
	client.AddFlags(command.Flags())
	output := outputFlag(command, "text", "json")
	command.RunE = func(command *cobra.Command, args []string) error {
		return call(command.Context(), client, pb.NewHistoryServiceClient, func(ctx context.Context, service pb.HistoryServiceClient) error {
			answer, err := service.GetWhy(ctx, &pb.GetWhyRequest{JobId: args[0]})
			if err != nil {
				return err
			} else if *output == "json" {
				return printJSON(command.OutOrStdout(), answer)
			}
			return printWhy(command.OutOrStdout(), answer)
		})
	}
	return command
}

func printWhy(w io.Writer, a *pb.GetWhyResponse) error {
	facts := []string{printableID(a.GetJobId()), "finished or idle", "not booked"}
	if a.GetRunning() {
		facts[1] = "running"
	}
	if a.GetBooked() {
		facts[2] = "booked"
	}
	if a.Uid != nil {
		facts[0] += " of " + userNames{}.ofUID(a.Uid)
	}
	table := newTable(w)
	fmt.Fprintf(table, "job\t%s\n", strings.Join(facts, ", "))
	if a.FirstIo != nil {
		busy, moved := max(a.GetBusySeconds(), 1), a.GetReadBytes()+a.GetWrittenBytes()
		fmt.Fprintf(table, "I/O\t%s, busy for %s\n", spanInWords(a.GetFirstIo(), a.GetLastIo()), time.Duration(math.Round(busy))*time.Second)
		fmt.Fprintf(table, "moved\t%s read and %s written", units.Size(int64(a.GetReadBytes())), units.Size(int64(a.GetWrittenBytes())))
		if moved > 0 {
			fmt.Fprintf(table, ", at %s while busy; OSTs at one time: %d", units.Rate(moved/busy), a.GetOstCount())
		}
		if a.GetRequestBytes() > 0 {
			fmt.Fprintf(table, "\nrequests\t%s each", units.Size(int64(math.Round(a.GetRequestBytes()))))
		}
		fmt.Fprintf(table, "\nmetadata\t%.0f operations\n", a.GetMetadataOps())
		if moved > 0 && len(a.GetTimeline()) > 1 {
			fmt.Fprintf(table, "bandwidth\t%s\n", sparkline(a.GetTimeline()))
		}
	}
	err := table.Flush()
	fmt.Fprintf(w, "\n%s\n", a.GetVerdict())
	for i, cause := range a.GetCauses() {
		fmt.Fprintf(w, "\n%d. %s, %s\n   %s\n   %s\n", i+1, cause.GetKind(), spanInWords(cause.GetFrom(), cause.GetTo()), cause.GetEvidence(), cause.GetRemedy())
	}
	return err
}

// spanInWords gives the date of the end only if that is another day.
func spanInWords(from, to *timestamppb.Timestamp) string {
	start, end := from.AsTime().Local().Format(time.DateTime), to.AsTime().Local().Format(time.DateTime)
	return start + " to " + strings.TrimPrefix(end, start[:len(time.DateOnly)+1])
}

// sparkline draws bandwidths as bars, with a dot for none.
func sparkline(points []*pb.LoadPoint) string {
	bars := []rune("·▁▂▃▄▅▆▇█")
	var rates []float64
	for _, point := range points {
		rates = append(rates, point.GetBytesPerSecond())
	}
	var line []rune
	peak := max(slices.Max(rates), 1)
	for _, rate := range rates {
		line = append(line, bars[int(math.Ceil(rate/peak*float64(len(bars)-1)))])
	}
	step := points[0].GetTo().AsTime().Sub(points[0].GetFrom().AsTime())
	return fmt.Sprintf("%s  a bar for each %s, up to %s", string(line), step, units.Rate(peak))
}
