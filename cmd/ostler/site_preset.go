package main

import (
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"ostler.example/ostler/internal/cli"
	"ostler.example/ostler/internal/site/preset"
)

func init() { register("site", newSitePresetCommand) }

func newSitePresetCommand() *cobra.Command {
	var folder siteFolder
	command := &cobra.Command{
		Use:   "preset [NAME]",
		Short: "List the built-in machines, or write one's files to edit",
		Long: `Without a name, list the presets. With one, write its files into --dir; comments mark the guesses.

Wherever a command takes a site file, it also takes preset:NAME.`,
		Example: "  ostler site preset fat-tree --dir mycluster",
		Args:    cobra.MaximumNArgs(1),
	}
	for _, p := range preset.All() {
		command.ValidArgs = append(command.ValidArgs, p.Name)
	}
	folder.addFlags(command)
	output := outputFlag(command, "table", "json")
	command.RunE = func(command *cobra.Command, args []string) error {
		if len(args) == 1 {
			files, err := preset.Files(args[0])
			if err != nil {
				return cli.Usagef("%w", err)
			}
			if err := folder.write(files); err != nil {
				return err
			}
			command.PrintErrf("Wrote %s.\n", filepath.Join(folder.path, "site.yaml"))
			return nil
		}
		if *output == "json" {
			return printJSON(command.OutOrStdout(), map[string]any{"presets": preset.All()})
		}
		table := newTable(command.OutOrStdout())
		for _, p := range preset.All() {
			fmt.Fprintf(table, "%s\t%s\n", p.Name, p.Summary)
		}
		return table.Flush()
	}
	return command
}
