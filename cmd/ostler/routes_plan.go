package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"ostler.example/ostler/internal/cli"
	"ostler.example/ostler/internal/nid"
	"ostler.example/ostler/internal/route"
	"ostler.example/ostler/internal/route/export"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
)

func init() { register("routes", newRoutesPlanCommand) }

type routesPlan struct {
	source                  stateSource
	policy, node, clientNet string
	output                  *string
}

func newRoutesPlanCommand() *cobra.Command {
	var p routesPlan
	command := &cobra.Command{
		Use:   "plan --policy POLICY",
		Short: "Work out a route table, and change nothing",
		Long: `Work out every client's routes, with backups, by a policy:

  balanced     one router each, at the fewest hops that load the routers evenly
  leaf         all routers on the servers' leaf switch, in turn
  flat         all routers of the net, in turn, wherever they stand
  round-robin  one router each, dealt out in order
  nearest      the nearest router
  projection   one router for each net
  groups       a primary group of routers for each net, and a secondary

The output is a summary (text, json), the table in the form of routes.csv (csv), what would
change (diff), or one node's routes and UDSP rules, for 'lnetctl import' (lnetctl) or as a
script (commands). Servers choose the router for file data, so install both sides.`,
		Example: `  ostler routes plan --site site.yaml --policy balanced -o csv > planned.csv
  ostler routes plan --site site.yaml --policy leaf -o lnetctl --node oss1`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return p.run(command) },
	}
	p.source.addFlags(command)
	policyFlag(command, &p.policy)
	command.Flags().StringVar(&p.node, "node", "", "the client or server `name` for -o lnetctl and -o commands")
	command.Flags().StringVar(&p.clientNet, "client-net", "", "the clients' `net`, where the site gives no NIDs (default gni for Cray's node names, else tcp)")
	p.output = outputFlag(command, "text", "json", "csv", "diff", "lnetctl", "commands")
	return command
}

func (p *routesPlan) run(command *cobra.Command) (err error) {
	if p.policy == "" {
		return cli.Usagef("give --policy, such as balanced or leaf")
	}
	policy, err := route.ParsePolicy(p.policy)
	if err != nil {
		return cli.Usagef("--policy: %w", err)
	}
	if forNode := *p.output == "lnetctl" || *p.output == "commands"; forNode != (p.node != "") {
		return cli.Usagef("--node goes with -o lnetctl or -o commands, and they need it")
	}
	if p.clientNet != "" {
		p.clientNet, err = nid.ParseNet(p.clientNet)
		if err != nil {
			return cli.Usagef("--client-net: %w", err)
		}
	}
	state, err := p.source.load(command.Context())
	if err != nil {
		return err
	}
	s, out := state.Site, command.OutOrStdout()
	if len(s.Routers) == 0 {
		return fmt.Errorf("site %s has no routers, so there are no routes to plan", s.Name)
	}
	table, err := route.Plan(command.Context(), state, policy)
	if err != nil {
		return err
	}
	if p.node != "" {
		return p.printNode(command, state, table)
	}
	planned := route.NewIndex(s, table)
	switch *p.output {
	case "csv":
		_, err = out.Write(sitefile.MarshalRoutes(s, table))
	case "diff":
		printRouteDiff(out, s, route.Diff(s, route.NewIndex(s, state.Routes), planned))
	default:
		err = p.printSummary(out, state, planned)
	}
	printNote(command, route.RulesNote(s, planned))
	return err
}

func (p *routesPlan) printNode(command *cobra.Command, state *site.State, table *site.Table) error {
	config, err := export.ForNode(state, table, p.node, p.clientNet)
	if err != nil {
		return err
	}
	for _, note := range config.Notes {
		printNote(command, note)
	}
	text := config.Commands()
	if *p.output == "lnetctl" {
		text = config.YAML()
		printNote(command, config.ImportWarning())
	}
	_, err = io.WriteString(command.OutOrStdout(), text)
	return err
}

func printRouteDiff(out io.Writer, s *site.Site, changes []route.Change) {
	for _, c := range changes {
		fmt.Fprintf(out, "%s %s\n- %s\n+ %s\n", s.Nets[c.Net].Name, route.NodeNames(s, c.Clients), c.From.Describe(s), c.To.Describe(s))
	}
	fmt.Fprintf(out, "# %s\n", route.Summarize(s, changes))
}

func (p *routesPlan) printSummary(out io.Writer, state *site.State, planned *route.Index) error {
	present := route.NewIndex(state.Site, state.Routes)
	summary := struct {
		Policy  string        `json:"policy"`
		Present route.Figures `json:"present"`
		Planned route.Figures `json:"planned"`
		Change  string        `json:"change"`
	}{p.policy, route.Measure(state, present), route.Measure(state, planned), route.Summarize(state.Site, route.Diff(state.Site, present, planned))}
	if *p.output == "json" {
		return printJSON(out, summary)
	}
	table := newTable(out)
	fmt.Fprintln(table, "TABLE\tCLIENTS PER ROUTER\tWORST OVER EVEN\tMEAN HOPS\tNETS NEEDING UDSP")
	row := func(name string, f route.Figures) {
		fmt.Fprintf(table, "%s\t%.0f to %.0f\t%.1f%%\t%.2f\t%d\n", name, f.FewestClients, f.MostClients, 100*f.OverEven, f.MeanHops, f.NetsNeedingRules)
	}
	row("present", summary.Present)
	row(p.policy, summary.Planned)
	fmt.Fprintf(table, "\nChange: %s.\n", summary.Change)
	return table.Flush()
}
