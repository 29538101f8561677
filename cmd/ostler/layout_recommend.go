package main

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"ostler.example/ostler/internal/cli"
	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/recommend"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/textfile"
	"ostler.example/ostler/internal/units"
)

func init() { register("layout", newLayoutRecommendCommand) }

func newLayoutRecommendCommand() *cobra.Command {
	var source stateSource
	var filesystem, pool string
	command := &cobra.Command{
		Use:   "recommend [SITE]",
		Short: "Give the default progressive layout that suits a file system",
		Long: `Give the default progressive layout that suits each file system, as an lfs setstripe line, with its
modelled gain for small, medium and large files over the site's present default. It changes nothing.

Run the line on a file system's root, or first on one directory. Only new files get the layout.`,
		Example: "  ostler layout recommend --site preset:lumi --filesystem lustrep1",
		Args:    cobra.MaximumNArgs(1),
	}
	source.addFlags(command)
	command.Flags().StringVar(&filesystem, "filesystem", "", "`name` of the file system (default: each one)")
	command.Flags().StringVar(&pool, "pool", "", "`name` of the pool to stay within (default: that of the present default)")
	output := outputFlag(command, "table", "json")
	command.RunE = func(command *cobra.Command, args []string) error {
		if len(args) == 1 {
			source.site = args[0]
		}
		state, err := source.load(command.Context())
		if err != nil {
			return err
		}
		all, err := recommendLayouts(command.Context(), state, filesystem, pool)
		if err != nil {
			return err
		}
		if *output == "json" {
			return printJSON(command.OutOrStdout(), map[string]any{"recommendations": all})
		}
		return printRecommendations(command.OutOrStdout(), all)
	}
	return command
}

func recommendLayouts(ctx context.Context, state *site.State, filesystem, pool string) (all []*recommend.Recommendation, err error) {
	var names []string
	for i := range state.Site.Filesystems {
		fs := &state.Site.Filesystems[i]
		names = append(names, fs.Name)
		if filesystem != "" && fs.Name != filesystem {
			continue
		}
		r, err := recommend.Layout(ctx, state, fs, pool)
		if err != nil {
			return nil, err
		}
		all = append(all, r)
	}
	if len(all) == 0 {
		return nil, cli.Usagef("the site has no file system %.60q; %s", filesystem, textfile.Suggest(filesystem, names))
	}
	return all, nil
}

func printRecommendations(out io.Writer, all []*recommend.Recommendation) error {
	table := newTable(out)
	for _, r := range all {
		if r.Keep {
			fmt.Fprintf(table, "%s: keep the present default; no other gains 5%%.\n  %s\n", r.Filesystem, r.Command)
		} else {
			fmt.Fprintf(table, "%s: set\n  %s\nin place of\n  %s\n", r.Filesystem, r.Command, job.Setstripe(r.Current))
		}
		if r.CurrentAssumed {
			fmt.Fprintln(table, "The site file gives no layout, so the present one is taken to be Lustre's own. `lfs getstripe -d` shows it.")
		}
		fmt.Fprintln(table, "\nFILES\tWRITTEN BY\tNOW\tTHEN\tGAIN")
		for _, c := range r.Cases {
			fmt.Fprintf(table, "%s, %s\t%s\t%s\t%s\t%s\n", c.Class, units.Size(c.FileBytes), writersOf(c), units.Rate(c.Current), units.Rate(c.Recommended), c.Gain)
		}
		fmt.Fprintln(table)
	}
	fmt.Fprintln(table, "Modelled, on an idle machine, with Lustre choosing the OSTs.")
	return table.Flush()
}

func writersOf(c recommend.Case) string {
	switch {
	case c.Ranks == 1:
		return "one process"
	case c.Pattern == job.SharedFile:
		return fmt.Sprintf("%d ranks, one file", c.Ranks)
	}
	return fmt.Sprintf("%d ranks, a file each", c.Ranks)
}
