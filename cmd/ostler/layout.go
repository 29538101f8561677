package main

import "github.com/spf13/cobra"

func init() { register("", newLayoutCommand) }

func newLayoutCommand() *cobra.Command {
	return &cobra.Command{Use: "layout", Short: "Work out default layouts"}
}
