package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/transport"
	"ostler.example/ostler/internal/units"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func init() { register("", newStatusCommand) }

func newStatusCommand() *cobra.Command {
	var client transport.Client
	command := &cobra.Command{Use: "status", Short: "Show at a glance whether the machine is well", Args: cobra.NoArgs}
	output := outputFlag(command, "table", "json")
	client.AddFlags(command.Flags())
	command.RunE = func(command *cobra.Command, _ []string) error {
		return call(command.Context(), client, pb.NewStatusServiceClient, func(ctx context.Context, service pb.StatusServiceClient) error {
			status, err := service.GetStatus(ctx, &pb.GetStatusRequest{})
			if err != nil {
				return err
			} else if *output == "json" {
				return printJSON(command.OutOrStdout(), status)
			}
			return printStatus(command.OutOrStdout(), status)
		})
	}
	return command
}

func printStatus(w io.Writer, status *pb.GetStatusResponse) error {
	table := newTable(w)
	rows := func(label string, lines ...string) {
		for _, line := range lines {
			fmt.Fprintf(table, "%s\t%s\n", label, line)
			label = ""
		}
	}
	var agents, busiest, findings, changes []string
	for _, count := range status.GetAgents() {
		if count.GetNodes() > 0 {
			agents = append(agents, fmt.Sprintf("%d of %d %s", count.GetConnected(), count.GetNodes(), count.GetRole()))
		}
	}
	for _, load := range status.GetBusiest() {
		busiest = append(busiest, fmt.Sprintf("%3.0f%%  %s (%s)", 100*load.GetUtilization(), load.GetResource(), units.Rate(load.GetBytesPerSecond())))
	}
	for _, finding := range status.GetFindings() {
		findings = append(findings, finding.GetSubject()+": "+finding.GetDetail())
	}
	if more := int(status.GetFindingCount()) - len(findings); more > 0 {
		findings = append(findings, fmt.Sprintf("and %d more; see `ostler agents --troubled` and `ostler routers list`", more))
	} else if findings == nil {
		findings = []string{"none"}
	}
	for _, change := range status.GetChanges() {
		changes = append(changes, fmt.Sprintf("%s  %s: %s", change.GetTime().AsTime().Local().Format(time.DateTime), change.GetWho(), change.GetWhat()))
	}
	rows("site", fmt.Sprintf("%s (controller %s)", status.GetSite(), status.GetControllerVersion()))
	rows("agents", strings.Join(agents, ", "))
	rows("routers", countsInWords(status.GetRouters(), string(site.RouterUp), status.GetUnreportedRouters()))
	rows("OSTs", countsInWords(status.GetOsts(), string(site.OSTActive), status.GetUnreportedOsts()))
	rows("jobs", fmt.Sprintf("%d running", status.GetRunningJobs()))
	if len(status.GetRouters()) > 0 {
		rows("routes", rolloutInWords(status.GetRollout()))
	}
	rows("busiest", busiest...)
	rows("findings", findings...)
	rows("recent", changes...)
	return table.Flush()
}

// countsInWords shows as unknown those that are taken to be well only because nobody reports on them.
func countsInWords(counts map[string]uint32, well string, unreported uint32) string {
	if unreported > 0 {
		counts = maps.Clone(counts)
		counts[well], counts["unknown"] = counts[well]-unreported, unreported
		maps.DeleteFunc(counts, func(_ string, count uint32) bool { return count == 0 })
	}
	states := slices.Sorted(maps.Keys(counts))
	slices.SortStableFunc(states, func(a, b string) int { return int(counts[b]) - int(counts[a]) })
	for i, state := range states {
		states[i] = fmt.Sprintf("%d %s", counts[state], state)
	}
	if states == nil {
		return "none"
	}
	return strings.Join(states, ", ")
}

func rolloutInWords(r *pb.Rollout) string {
	clients, servers := r.GetClients(), r.GetServers()
	words := fmt.Sprintf("plan %d; agents only observe", r.GetPlan())
	if applying := clients.GetApplying() + servers.GetApplying(); applying > 0 {
		words = fmt.Sprintf("plan %d; of %d applying nodes, %d sent, %d accepted, %d applied", r.GetPlan(), applying,
			clients.GetSent()+servers.GetSent(), clients.GetAccepted()+servers.GetAccepted(), clients.GetApplied()+servers.GetApplied())
	}
	if r.GetFrozen() {
		words += "; FROZEN"
	}
	return words
}
