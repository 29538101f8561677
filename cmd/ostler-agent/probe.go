package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"

	"ostler.example/ostler/agent"
	"ostler.example/ostler/internal/cli"
	"ostler.example/ostler/internal/lustre"
	"ostler.example/ostler/internal/units"
	pb "ostler.example/ostler/proto/ostler/v1"
)

func newProbeCommand(node *nodeFlags) *cobra.Command {
	var config agent.Config
	var survey bool
	var output string
	command := &cobra.Command{
		Use:   "probe",
		Short: "Print what this node would report, and why anything is missing",
		Long: `probe samples this node twice and prints the report. It needs no controller and changes nothing.

Exit status: 0 if every collector is ok or absent, 1 if one is forbidden, failed or timed out.`,
		Example: "  ostler-agent probe\n  ostler-agent probe --survey -o json",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			write := map[string]func(io.Writer, *pb.Registration, *pb.Report) error{"table": printProbe, "json": printProbeJSON}[output]
			if write == nil {
				return cli.Usagef("--output %q is neither table nor json", output)
			}
			if config.Interval <= 0 {
				return cli.Usagef("--for must be above zero")
			}
			config.Log = slog.Default()
			if err := node.fill(command.Context(), &config); err != nil {
				return err
			}
			registration, report, err := agent.Probe(command.Context(), config, survey)
			if err != nil {
				return err
			}
			if err := write(command.OutOrStdout(), registration, report); err != nil {
				return err
			}
			if slices.ContainsFunc(report.GetCollectors(), func(c *pb.CollectorStatus) bool {
				return c.GetState() > pb.CollectorState_COLLECTOR_STATE_ABSENT
			}) {
				return cli.Exit(1)
			}
			return nil
		},
	}
	// Slingshot's counters are refreshed once a second.
	command.Flags().DurationVar(&config.Interval, "for", 1200*time.Millisecond, "time over which rates are measured")
	command.Flags().BoolVar(&survey, "survey", false, "also run lfs df and read the pools and imports of each mounted file system")
	command.Flags().StringVarP(&output, "output", "o", "table", "output format: table, json")
	return command
}

func printProbeJSON(w io.Writer, registration *pb.Registration, report *pb.Report) error {
	options := protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}
	first, firstErr := options.Marshal(registration)
	second, secondErr := options.Marshal(report)
	if err := cmp.Or(firstErr, secondErr); err != nil {
		return err
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(map[string]json.RawMessage{"registration": first, "report": second})
}

func printProbe(w io.Writer, registration *pb.Registration, report *pb.Report) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	coordinates := strings.ReplaceAll(strings.Trim(fmt.Sprint(registration.GetCoordinates()), "[]"), " ", ",")
	fmt.Fprintf(table, "name\t%s\n", registration.GetName())
	fmt.Fprintf(table, "role\t%s\n", cmp.Or(registration.GetRole(), "as the site says"))
	fmt.Fprintf(table, "coordinates\t%s\n", cmp.Or(coordinates, "as the site says"))
	fmt.Fprintf(table, "Lustre\t%s\n", cmp.Or(registration.GetLustreVersion(), "unknown"))
	fmt.Fprintf(table, "NIDs\t%s\n", cmp.Or(strings.Join(registration.GetNids(), " "), "unknown"))
	fmt.Fprintf(table, "mounted\t%s\n", cmp.Or(strings.Join(report.GetInventory().GetFilesystems(), " "), "nothing"))

	fmt.Fprintln(table, "\nCOLLECTOR\tSTATE\tWHY")
	for _, c := range report.GetCollectors() {
		detail := c.GetDetail()
		if c.GetState() == pb.CollectorState_COLLECTOR_STATE_FORBIDDEN {
			detail += "; run the agent as root"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", c.GetName(), words(c.GetState(), "COLLECTOR_STATE_"), detail)
	}
	printTraffic(table, report)
	printOSTs(table, report)
	return table.Flush()
}

func printTraffic(w io.Writer, report *pb.Report) {
	if len(report.GetLinks()) == 0 && report.GetPort() == nil && report.GetRouter() == nil {
		return
	}
	fmt.Fprintln(w)
	for _, link := range report.GetLinks() {
		fmt.Fprintf(w, "link from %s\t%s arriving\n", link.GetDirection(), units.Rate(link.GetArrivingBytesPerSecond()))
	}
	if port := report.GetPort(); port != nil {
		fmt.Fprintf(w, "ports\t%s sent, %s received\n", units.Rate(port.GetSentBytesPerSecond()), units.Rate(port.GetReceivedBytesPerSecond()))
	}
	router := report.GetRouter()
	if router == nil {
		return
	}
	if router.Forwarding != nil && !router.GetForwarding() {
		fmt.Fprintln(w, "LNet\tdoes not forward")
	} else {
		fmt.Fprintf(w, "LNet\tforwards %s\n", rateOrUnknown(router.ForwardedBytesPerSecond))
	}
	for _, ni := range router.GetInterfaces() {
		state := "down"
		if ni.GetUp() {
			state = "up"
		}
		fmt.Fprintf(w, "%s\t%s, %d credits\n", ni.GetNid(), state, ni.GetCredits())
	}
}

func printOSTs(w io.Writer, report *pb.Report) {
	if len(report.GetOsts()) > 0 {
		fmt.Fprintln(w, "\nOST\tSEEN AS\tSTATE\tAVAILABLE\tREAD\tWRITTEN\tJOBS\tSERVER")
	}
	for _, ost := range report.GetOsts() {
		available := "-"
		if ost.AvailableBytes != nil {
			available = units.Size(int64(ost.GetAvailableBytes()))
		}
		load := "-\t-\t-"
		if ost.GetWitness() == pb.OstWitness_OST_WITNESS_SERVER {
			load = fmt.Sprintf("%s\t%s\t%d", rateOrUnknown(ost.ReadBytesPerSecond), rateOrUnknown(ost.WrittenBytesPerSecond), len(ost.GetJobs()))
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\n", lustre.Target{Filesystem: ost.GetFilesystem(), Kind: lustre.KindOST, Index: int(ost.GetIndex())},
			words(ost.GetWitness(), "OST_WITNESS_"), words(ost.GetState(), "OST_STATE_"), available, load, cmp.Or(ost.GetServerNid(), "-"))
	}
	for _, pools := range report.GetPools() {
		for _, pool := range pools.GetPools() {
			fmt.Fprintf(w, "pool %s.%s has OSTs %v\n", pools.GetFilesystem(), pool.GetName(), pool.GetOsts())
		}
	}
}

func rateOrUnknown(rate *float64) string {
	if rate == nil {
		return "unknown"
	}
	return units.Rate(*rate)
}

// words turns a value such as COLLECTOR_STATE_TIMED_OUT into "timed out".
func words(value fmt.Stringer, prefix string) string {
	name := strings.Replace(strings.TrimPrefix(value.String(), prefix), "UNSPECIFIED", "unknown", 1)
	return strings.ToLower(strings.ReplaceAll(name, "_", " "))
}
