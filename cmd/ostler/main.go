// Command ostler plans Lustre I/O offline, runs the controller, and talks to it.
package main

import (
	"os"
	"strings"

	"github.com/spf13/cobra"

	"ostler.example/ostler/internal/cli"
	"ostler.example/ostler/internal/version"
)

func main() { os.Exit(cli.Main(newRoot())) }

// registered holds each command's constructor under its parent's name; "" is the root.
var registered = map[string][]func() *cobra.Command{}

// register adds a command below a parent, such as "" or "routes". Each command's file calls it from init.
func register(parent string, build func() *cobra.Command) {
	registered[parent] = append(registered[parent], build)
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "ostler",
		Short: "Make Lustre I/O fast and predictable",
		Long: `ostler chooses the OSTs for a job's files and the routers that carry them.

Exit status: 0 for success, 1 for a failure or a finding, 2 for wrong usage.`,
		Version: version.Version,
	}
	addChildren(root, "")
	return root
}

func addChildren(parent *cobra.Command, path string) {
	for _, build := range registered[path] {
		child := build()
		parent.AddCommand(child)
		addChildren(child, strings.TrimSpace(path+" "+child.Name()))
	}
}
