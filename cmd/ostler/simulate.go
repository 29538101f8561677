package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"ostler.example/ostler/internal/cli"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/place"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/sim"
	"ostler.example/ostler/internal/sim/flow"
	"ostler.example/ostler/internal/sim/report"
	"ostler.example/ostler/internal/textfile"
	"ostler.example/ostler/internal/units"
)

func init() { register("", newSimulateCommand) }

type simulateFlags struct {
	source                   stateSource
	job                      simulatedJob
	trace                    string
	strategies, policies     []string
	arbitration              choice
	streamRate, bytesPerNode string
	interval                 time.Duration
	processors               int
	common                   sim.Options
	runs                     sim.JobOptions
	replay                   sim.ReplayOptions
}

// These flags mean something only for one job, or only with --trace.
var (
	simulateJobFlags   = []string{"runs", "relocate"}
	simulateTraceFlags = []string{"bytes-per-node", "interval", "unadvised", "processors-per-node"}
)

func newSimulateCommand() *cobra.Command {
	f := simulateFlags{arbitration: choice{string(flow.Fair), []string{string(flow.Fair), string(flow.RoundRobin)}}}
	command := &cobra.Command{
		Use:   "simulate",
		Short: "Run a job or a trace of jobs as flows, and compare strategies and route policies",
		Long: `Run a job, or a trace of jobs in the Standard Workload Format, as flows that share the site's links,
routers, servers and OSTs over time. Each strategy runs under each route policy. Every figure is modelled.

A job comes from a file, from flags, or from both, as for advise.`,
		Example: `  ostler simulate --site examples/small/site.yaml --job examples/small/job.yaml --strategy all --policy site,balanced
  ostler simulate --site preset:lumi --filesystem lustrep1 --nodes 'nid[005000-005007]' --pattern shared-file --bytes-per-rank 4GiB
  ostler simulate --site examples/small/site.yaml --trace examples/small/jobs.swf --unadvised 0.5 -o html > report.html`,
		Args: cobra.NoArgs,
	}
	f.source.addFlags(command)
	flags := command.Flags()
	flags.StringVar(&f.trace, "trace", "", "SWF `file` of jobs to replay")
	flags.StringSliceVar(&f.strategies, "strategy", nil, "`strategies` to compare: "+joinNames(job.Strategies)+", most-free (traces only) or all (default: default,best)")
	flags.StringSliceVar(&f.policies, "policy", nil, "route `policies` to compare: site, "+joinNames(route.Policies)+" or all (default: site, the routes in force)")
	flags.Var(&f.arbitration, "arbitration", "how flows share a link: fair, or round-robin as on SeaStar")
	flags.IntVar(&f.common.Effort, "effort", place.DefaultEffort, "the planner's effort; each step doubles its work")
	flags.Uint64Var(&f.common.Seed, "seed", 1, "seed of all that is left to chance")
	flags.BoolVar(&f.common.FixedLoad, "fixed-load", false, "let a load that gives no streams yield nothing (default: it is the fewest streams that could make it)")
	flags.StringVar(&f.streamRate, "stream-rate", "", "`bandwidth` of each stream in a load that gives no streams (default: that of an OST)")
	flags.IntVar(&f.runs.Runs, "runs", sim.DefaultRuns, "how many times to run one job")
	flags.BoolVar(&f.runs.Relocate, "relocate", false, "move the job to other nodes for each run")
	flags.StringVar(&f.replay.Filesystem, "filesystem", "", "`name` of the file system (default with --trace: the site's first)")
	flags.StringVar(&f.bytesPerNode, "bytes-per-node", units.ExactSize(sim.DefaultBytesPerNode), "with --trace: `size` that each node writes in a checkpoint")
	flags.DurationVar(&f.interval, "interval", sim.DefaultInterval*time.Second, "with --trace: time between checkpoints")
	flags.IntVar(&f.replay.StripeCount, "stripe-count", 0, "stripes of each file (default: the strategy's choice)")
	flags.Float64Var(&f.replay.Unadvised, "unadvised", 0, "with --trace: `share` of jobs, from 0 to 1, that keep Lustre's default")
	flags.IntVar(&f.processors, "processors-per-node", 0, "with --trace: processors that make a node (default: as its header says, or 1)")
	f.job.addTo(command)
	format := outputFlag(command, "table", "json", "html")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if err := f.check(command); err != nil {
			return err
		}
		step, finish := simulateProgress(command.ErrOrStderr())
		f.common.Step = step
		result, written, err := f.run(command.Context(), flags)
		finish()
		switch {
		case err != nil:
			return err
		case *format == "json":
			return printJSON(command.OutOrStdout(), result)
		case *format == "html":
			return written.WriteHTML(command.OutOrStdout())
		}
		return written.WriteText(command.OutOrStdout())
	}
	return command
}

// check refuses wrong usage, and fills in the options that flags give as text.
func (f *simulateFlags) check(command *cobra.Command) (err error) {
	foreign, other, strategies := simulateTraceFlags, "--trace", job.Strategies
	if f.trace != "" {
		foreign, other, strategies = slices.Concat(simulateJobFlags, f.job.own), "one job, not with --trace", append(slices.Clone(strategies), sim.MostFree)
	}
	switch at := slices.IndexFunc(foreign, command.Flags().Changed); {
	case f.trace == "" && f.job.path == "" && !command.Flags().Changed("nodes"), f.trace != "" && f.job.path != "":
		return cli.Usagef("give either --trace FILE or one job: --job FILE, or --filesystem, --nodes and --bytes-per-rank")
	case at >= 0:
		return cli.Usagef("--%s goes with %s", foreign[at], other)
	case f.runs.Runs < 1 || f.runs.Runs > sim.MaxRuns:
		return cli.Usagef("--runs must be from 1 to %d", sim.MaxRuns)
	case !(f.replay.Unadvised >= 0 && f.replay.Unadvised <= 1):
		return cli.Usagef("--unadvised must be from 0 to 1, such as 0.5 for half of the jobs")
	case f.common.Effort < 1 || f.common.Effort > job.MaxEffort:
		return cli.Usagef("--effort must be from 1 to %d", job.MaxEffort)
	case f.interval < time.Second:
		return cli.Usagef("--interval must be at least 1s")
	case f.processors < 0 || f.replay.StripeCount < 0:
		return cli.Usagef("--processors-per-node and --stripe-count cannot be negative")
	}
	// With all, Lustre's default comes first, since gains are over the first row.
	strategies = slices.Insert(slices.Clone(strategies), 0, job.RoundRobin)
	f.common.Strategies, err = pickNames("--strategy", f.strategies, strategies)
	if err != nil {
		return err
	}
	f.common.Policies, err = pickNames("--policy", f.policies, slices.Insert(slices.Clone(route.Policies), 0, sim.SiteRoutes))
	if err != nil {
		return err
	}
	if f.streamRate != "" {
		f.common.StreamRate, err = units.ParseRate(f.streamRate)
		if err != nil || f.common.StreamRate < 1e3 {
			return cli.Usagef("--stream-rate is %q; give a bandwidth of 1kB/s or more, such as 500MB/s", f.streamRate)
		}
	}
	f.replay.BytesPerNode, err = units.ParseSize(f.bytesPerNode)
	if err != nil || f.replay.BytesPerNode < 1 {
		return cli.Usagef("--bytes-per-node is %q; give a size above 0, such as 16GiB", f.bytesPerNode)
	}
	f.common.Arbitration, f.replay.Interval = flow.Arbitration(f.arbitration.value), f.interval.Seconds()
	return nil
}

func (f *simulateFlags) run(ctx context.Context, flags *pflag.FlagSet) (any, *report.Report, error) {
	state, err := f.source.load(ctx)
	if err != nil {
		return nil, nil, err
	}
	f.runs.Options, f.replay.Options = f.common, f.common
	if f.trace == "" {
		spec, origin, err := f.job.load(flags)
		if err != nil {
			return nil, nil, err
		}
		comparison, err := sim.Compare(ctx, state, spec, f.runs)
		if err != nil {
			return nil, nil, origin.Locate(err)
		}
		return comparison, report.OfJob(comparison, state, spec.Explain), nil
	}
	text, err := textfile.Read(f.trace)
	if err != nil {
		return nil, nil, err
	}
	trace, err := sim.ParseSWF(f.trace, text, f.processors)
	if err != nil {
		return nil, nil, err
	}
	comparison, err := sim.Replay(ctx, state, trace, f.replay)
	if err != nil {
		return nil, nil, err
	}
	return comparison, report.OfTrace(comparison, state), nil
}

// pickNames returns each known name that is given, once and in the order given. "all" stands for every one.
func pickNames[Name ~string](flag string, given []string, known []Name) (picked []Name, err error) {
	for _, word := range given {
		names := []Name{Name(strings.TrimSpace(word))}
		if names[0] == "all" {
			names = known
		} else if !slices.Contains(known, names[0]) {
			return nil, cli.Usagef("%s has no %q; choose from %s or all", flag, word, joinNames(slices.Compact(slices.Sorted(slices.Values(known)))))
		}
		for _, name := range names {
			if !slices.Contains(picked, name) {
				picked = append(picked, name)
			}
		}
	}
	return picked, nil
}

func joinNames[Name ~string](names []Name) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(names), "[]"), " ", ", ")
}

// simulateProgress draws a bar if w is a terminal.
func simulateProgress(w io.Writer) (step func(done, total int), finish func()) {
	if file, ok := w.(*os.File); !ok || !term.IsTerminal(int(file.Fd())) {
		return nil, func() {}
	}
	const whole = 1000
	bar := progressbar.NewOptions(whole, progressbar.OptionSetWriter(w), progressbar.OptionSetDescription("simulating"),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
	// A bar that cannot be drawn is no reason to stop.
	return func(done, total int) { _ = bar.Set(whole * done / total) }, func() { _ = bar.Finish() }
}
