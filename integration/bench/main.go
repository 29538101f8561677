// Command bench measures real controllers on this machine's loopback.
//
//	go run ./integration/bench scale       the controller's own CPU and memory, under a whole machine's reports
//	go run ./integration/bench failover    a few hundred real agents, from a router's death to their changed tables
package main

import (
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"
)

var commands = map[string]func(ctx context.Context, args []string, out io.Writer) error{
	"scale":    runScale,
	"failover": runFailover,
	// The command scale starts this one as its child processes.
	"generate": runGenerator,
}

func main() { os.Exit(run(os.Args[1:])) }

func run(args []string) int {
	if len(args) == 0 || commands[args[0]] == nil {
		fmt.Fprintln(os.Stderr, "usage: bench scale|failover [FLAGS]")
		return 2
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := commands[args[0]](ctx, args[1:], os.Stdout); err != nil {
		fmt.Fprintf(os.Stderr, "bench %s: %v\n", args[0], err)
		return 1
	}
	return 0
}

// until asks again and again, until done reports true or fails.
func until(ctx context.Context, every time.Duration, done func() (bool, error)) error {
	for {
		if finished, err := done(); finished || err != nil {
			return err
		}
		if err := pause(ctx, every); err != nil {
			return err
		}
	}
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err()
}

// percentile returns the least value that this share of the values does not exceed.
func percentile(values []float64, share float64) float64 {
	return slices.Sorted(slices.Values(values))[int(math.Ceil(share*float64(len(values))))-1]
}
