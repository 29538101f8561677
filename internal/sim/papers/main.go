// Command papers reruns the experiments of the papers behind ostler on the presets, and prints a table for each.
// docs/simulator.md sums them up.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
)

// experiment reruns one of them on a preset, and returns a table whose first row is its head.
type experiment struct {
	title, preset string
	run           func(context.Context, *site.State) ([][]string, error)
}

var experiments = []experiment{
	{"Pairs that fill a link", "jaguar-direct", fillLink},
	{"Sixteen senders on one link", "jaguar-direct", shareLink},
	{"Jaguar, direct", "jaguar-direct", jaguarDirect},
	{"Jaguar, routed", "jaguar-routed", jaguarRouted},
	{"Blue Waters", "blue-waters", blueWaters},
	{"Red Storm", "red-storm", redStorm},
}

func main() {
	for _, e := range experiments {
		if err := e.print(context.Background(), os.Stdout); err != nil {
			fmt.Fprintf(os.Stderr, "%s: %v\n", e.title, err)
			os.Exit(1)
		}
	}
}

func (e experiment) print(ctx context.Context, w io.Writer) error {
	s, err := sitefile.Load("preset:" + e.preset)
	if err != nil {
		return err
	}
	rows, err := e.run(ctx, site.NewState(s))
	if err != nil {
		return err
	}
	fmt.Fprintf(w, "## %s\n\n", e.title)
	for i, row := range rows {
		fmt.Fprintf(w, "| %s |\n", strings.Join(row, " | "))
		if i == 0 {
			fmt.Fprintf(w, "|%s\n", strings.Repeat("---|", len(row)))
		}
	}
	_, err = fmt.Fprintln(w)
	return err
}

func gigabytes(rate float64) string { return fmt.Sprintf("%.1f", rate/1e9) }
