package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"ostler.example/ostler/internal/launch/export"
	"ostler.example/ostler/internal/transport"
	"ostler.example/ostler/internal/units"
	pb "ostler.example/ostler/proto/ostler/v1"
)

// ostOrders holds the ways to sort OSTs. Each puts the worst first, and what is unknown last.
var ostOrders = map[string]func(a, b *pb.OstStatus) int{
	"name":   func(a, b *pb.OstStatus) int { return cmp.Compare(a.GetName(), b.GetName()) },
	"server": func(a, b *pb.OstStatus) int { return cmp.Compare(a.GetServer(), b.GetServer()) },
	"load":   func(a, b *pb.OstStatus) int { return cmp.Compare(loadOf(b), loadOf(a)) },
	"capacity": func(a, b *pb.OstStatus) int {
		return cmp.Compare(a.GetCapacityBytesPerSecond(), b.GetCapacityBytesPerSecond())
	},
	"used": func(a, b *pb.OstStatus) int { return cmp.Compare(b.GetUsedRatio(), a.GetUsedRatio()) },
	"days": func(a, b *pb.OstStatus) int {
		return cmp.Compare(cmp.Or(a.GetDaysUntilFull(), math.Inf(1)), cmp.Or(b.GetDaysUntilFull(), math.Inf(1)))
	},
}

func loadOf(o *pb.OstStatus) float64 { return o.GetReadBytesPerSecond() + o.GetWriteBytesPerSecond() }

func listOSTs(ctx context.Context, client transport.Client, filesystem string) (list *pb.ListOstsResponse, err error) {
	err = call(ctx, client, pb.NewOstServiceClient, func(ctx context.Context, service pb.OstServiceClient) (err error) {
		list, err = service.ListOsts(ctx, &pb.ListOstsRequest{Filesystem: filesystem})
		return err
	})
	return list, err
}

func newOSTsListCommand() *cobra.Command {
	var client transport.Client
	command := &cobra.Command{
		Use:   "list [FILESYSTEM]",
		Short: "List OSTs with their load, capacity and space, and why any is avoided",
		Long: `List each OST with its server, load, capacity, fullness and the days until it is full.
Its health is ok, idle, busy, slow, on-trial, doubled-up or unknown. The capacity is the site's
figure, less what was measured to be lost.

Below the table come the commands that would even out an OST which is far fuller than its peers.`,
		Example: `  ostler osts list --problems
  ostler osts list scratch --sort days`,
		Args: cobra.MaximumNArgs(1),
	}
	client.AddFlags(command.Flags())
	output := outputFlag(command, "text", "json")
	problems := command.Flags().Bool("problems", false, "leave out the OSTs that are well")
	order := &choice{"name", slices.Sorted(maps.Keys(ostOrders))}
	command.Flags().Var(order, "sort", "order, with the worst first: "+strings.Join(order.allowed, ", "))
	command.RunE = func(command *cobra.Command, args []string) error {
		list, err := listOSTs(command.Context(), client, strings.Join(args, ""))
		if err != nil {
			return err
		}
		if *problems {
			list.Osts = slices.DeleteFunc(list.Osts, func(o *pb.OstStatus) bool { return ostRemarks(o) == "" && o.GetUsedRatio() < 0.9 })
		}
		slices.SortStableFunc(list.Osts, ostOrders[order.value])
		out := command.OutOrStdout()
		if *output == "json" {
			return printJSON(out, list)
		}
		if err := printOSTs(out, list.GetOsts()); err != nil {
			return err
		}
		printMigrations(out, list.GetOsts())
		noteMarking(command, list)
		return nil
	}
	return command
}

// wouldBeMarked reports whether an OST is to be avoided and Lustre has not been told.
func wouldBeMarked(o *pb.OstStatus) bool { return o.Avoided != nil && o.GetState() == "active" }

func noteMarking(command *cobra.Command, list *pb.ListOstsResponse) {
	if list.GetFrozen() {
		printNote(command, "all changes are frozen, so marks stay as they are until 'ostler routes thaw'")
	}
	noted := slices.Clone(list.GetMarking())
	for _, o := range list.GetOsts() {
		if fs := o.GetFilesystem(); wouldBeMarked(o) && !slices.Contains(noted, fs) {
			noted = append(noted, fs)
			printNote(command, "Lustre is told nothing of "+fs+" until 'ostler osts enable "+fs+"'")
		}
	}
}

func printOSTs(out io.Writer, osts []*pb.OstStatus) error {
	table := newTable(out)
	fmt.Fprintln(table, "OST\tSERVER\tSTATE\tHEALTH\tLOAD\tCAPACITY\tUSED\tFULL IN\tREMARKS")
	for _, o := range osts {
		load, used, days := "-", "-", "-"
		if o.ReadBytesPerSecond != nil {
			load = units.Rate(loadOf(o))
		}
		if o.UsedRatio != nil {
			used = fmt.Sprintf("%.0f%%", 100*o.GetUsedRatio())
		}
		if left := o.GetDaysUntilFull(); left >= 1000 {
			days = "years"
		} else if left > 0 {
			days = fmt.Sprintf("%.1f days", left)
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n", o.GetName(), o.GetServer(), o.GetState(), o.GetVerdict(),
			load, units.Rate(o.GetCapacityBytesPerSecond()), used, days, ostRemarks(o))
	}
	return table.Flush()
}

func ostRemarks(o *pb.OstStatus) string {
	var remarks []string
	switch {
	case o.Avoided == nil:
	case wouldBeMarked(o):
		remarks = append(remarks, "would be marked: "+o.GetAvoided())
	case o.GetDegraded() == "marked":
		remarks = append(remarks, "marked: "+o.GetAvoided())
	default:
		remarks = append(remarks, o.GetAvoided())
	}
	if o.Problem != nil && o.GetProblem() != o.GetAvoided() {
		remarks = append(remarks, o.GetProblem())
	}
	if o.GetDegraded() == "foreign" || o.GetNoCreate() == "foreign" {
		remarks = append(remarks, "not by ostler, which leaves that flag alone")
	}
	if o.HomeServer != nil {
		remarks = append(remarks, "taken over from "+o.GetHomeServer())
	}
	if o.Pending != nil {
		remarks = append(remarks, o.GetPending())
	}
	return strings.Join(remarks, "; ")
}

// printMigrations gives, for each overfull OST, a line that moves about the right share of its files.
// They are picked evenly by count, so the line takes no time to add up their sizes.
func printMigrations(out io.Writer, osts []*pb.OstStatus) {
	for _, o := range osts {
		if o.ExcessRatio == nil {
			continue
		}
		pool := ""
		if o.Pool != nil {
			pool = " --pool " + export.Quote(o.GetPool())
		}
		fmt.Fprintf(out, "\nTo even out %s, move %.0f%% of its data (%s). While it is marked or drained, run this as root where a client mounts %s:\n",
			o.GetName(), 100*o.GetExcessRatio(), units.Size(int64(o.GetExcessBytes())), o.GetFilesystem())
		fmt.Fprintf(out, "  lfs find . --type f --ost %d --mtime +1 --print0 | sed -zn '%s' | xargs -0rn 1 lfs migrate --non-block%s\n",
			o.GetIndex(), everyTenth(o.GetExcessRatio()), pool)
	}
}

// everyTenth is a sed script that prints about a share of its lines, in tenths.
func everyTenth(share float64) string {
	return fmt.Sprintf("1~10,+%dp", min(max(int(math.Round(10*share)), 1), 9)-1)
}
