// Command ostler-hook is "ostler hook" without the controller and the planner. Every job waits for two starts
// of it, and it starts in a third of the time that ostler takes.
package main

import (
	"os"

	"ostler.example/ostler/internal/cli"
	"ostler.example/ostler/internal/launch/hookcmd"
)

func main() { os.Exit(cli.Main(hookcmd.NewRoot())) }
