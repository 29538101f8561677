// Package cli gives both programs the same exit statuses and handling of signals and wrong usage.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

// Exit is an error that ends the program with this status and no further message.
// A command that has printed its findings returns Exit(1).
type Exit int

func (e Exit) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

type usageError struct{ error }

// Usagef returns an error that ends the program with status 2.
func Usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// failure marks an error from a command's own work. Any other comes from reading the command line.
type failure struct{ error }

func (f failure) Unwrap() error { return f.error }

// instead is set by a build that does something else with the commands than run them.
var instead func(root *cobra.Command) error

// Main runs a program and returns its exit status: 0 for success, 1 for a failure or a finding,
// 2 for wrong usage. The command's context ends on SIGINT or SIGTERM. A second SIGINT ends
// even a command that does not look at its context, as while it waits for standard input.
func Main(root *cobra.Command) int {
	if instead != nil {
		cobra.CheckErr(instead(root))
		return 0
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	ctx, stopCatching := signal.NotifyContext(ctx, os.Interrupt)
	defer stopCatching()
	context.AfterFunc(ctx, stopCatching)
	root.SilenceErrors, root.SilenceUsage = true, true
	prepare(root)
	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if exit, ok := errors.AsType[Exit](err); ok {
		return int(exit)
	}
	root.PrintErrf("%s: %v\n", root.Name(), err)
	_, failed := errors.AsType[failure](err)
	if _, misused := errors.AsType[usageError](err); failed && !misused {
		return 1
	}
	root.PrintErrf("See '%s --help'.\n", command.CommandPath())
	return 2
}

func prepare(command *cobra.Command) {
	if run := command.RunE; run != nil {
		command.RunE = func(c *cobra.Command, args []string) error {
			if c.Annotations[settingsAnnotation] != "own" {
				if err := FillSettings(c); err != nil {
					return usageError{err}
				}
			}
			if err := run(c, args); err != nil {
				return failure{err}
			}
			return nil
		}
	} else if command.HasParent() && command.HasSubCommands() {
		// Left to itself, cobra answers a misspelt subcommand with help and status 0.
		command.Args = cobra.NoArgs
		command.RunE = func(c *cobra.Command, _ []string) error { return c.Help() }
	}
	for _, child := range command.Commands() {
		prepare(child)
	}
}
