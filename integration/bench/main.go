// Command bench measures a real controller with thousands of real agents, all on this machine's loopback.
//
//	go run ./integration/bench failover
package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"syscall"
)

// command is a subcommand. One without a summary is only for the program's own child processes.
type command struct {
	summary string
	run     func(ctx context.Context, args []string) error
}

var commands = map[string]command{}

func main() { os.Exit(run(os.Args[1:])) }

func run(args []string) int {
	if len(args) == 0 || commands[args[0]].run == nil {
		fmt.Fprintln(os.Stderr, "usage: bench COMMAND [FLAGS]")
		for _, name := range slices.Sorted(maps.Keys(commands)) {
			if summary := commands[name].summary; summary != "" {
				fmt.Fprintf(os.Stderr, "  %-10s %s\n", name, summary)
			}
		}
		return 2
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := commands[args[0]].run(ctx, args[1:]); err != nil {
		fmt.Fprintf(os.Stderr, "bench %s: %v\n", args[0], err)
		return 1
	}
	return 0
}
