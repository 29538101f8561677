package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync/atomic"

	"ostler.example/ostler/internal/lustre/lnetsim"
	"ostler.example/ostler/internal/simnode"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/site/sitefile"
)

// agentsPerGenerator keeps each process below a usual limit on open files.
const agentsPerGenerator = 15_000

// generatorConfig is a generator's first line of input.
type generatorConfig struct {
	Site, Certificates  string
	Controllers, Agents []string
}

// conditions is what the generated agents report. Each later line of input replaces it, or is null to keep it.
type conditions struct {
	// Load holds bytes a second by resource, and Jobs those of each job on an OST.
	Load map[site.Resource]float64
	Jobs map[site.OSTID]map[string]float64
	// Dead names the routers that have lost power.
	Dead []string
	// Quiet has compute nodes send no measurements. They still acknowledge resources and answer pings.
	Quiet bool
}

// tally is a generator's answer to each line.
type tally struct {
	Connected int
	// Uninformed counts the clients and servers whose routers' health lacks one of the dead routers.
	Uninformed int
}

// generator is a process that speaks for many agents.
type generator struct {
	generatorConfig
	site       *site.Site
	conditions atomic.Pointer[conditions]
	// connecting bounds the handshakes that are under way, which would otherwise all time out together.
	connecting chan struct{}
}

// runGenerator reads JSON on its standard input, answers on out, and ends with its input.
func runGenerator(ctx context.Context, _ []string, out io.Writer) error {
	g, input := &generator{connecting: make(chan struct{}, 64)}, json.NewDecoder(os.Stdin)
	if err := input.Decode(&g.generatorConfig); err != nil {
		return err
	}
	s, err := sitefile.Load(g.Site)
	if err != nil {
		return err
	}
	g.site = simnode.New(s, lnetsim.Options{}).Addressed()
	g.conditions.Store(&conditions{})
	agents, err := g.newAgents()
	if err != nil {
		return err
	}
	for _, a := range agents {
		go a.run(ctx)
	}
	for {
		var next *conditions
		if input.Decode(&next) != nil {
			return nil
		}
		if next != nil {
			g.conditions.Store(next)
		}
		var sum tally
		for _, a := range agents {
			a.count(&sum)
		}
		if err := json.NewEncoder(out).Encode(sum); err != nil {
			return err
		}
	}
}

// generatorProcess is the parent's end of a generator.
type generatorProcess struct {
	*exec.Cmd
	input  *json.Encoder
	output *json.Decoder
}

func startGenerator(ctx context.Context, config generatorConfig) (*generatorProcess, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	command := exec.CommandContext(ctx, self, "generate")
	command.Stderr = os.Stderr
	input, err := command.StdinPipe()
	if err != nil {
		return nil, err
	}
	output, err := command.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := command.Start(); err != nil {
		return nil, err
	}
	p := &generatorProcess{command, json.NewEncoder(input), json.NewDecoder(output)}
	return p, p.input.Encode(config)
}

// exchange gives generators new conditions, unless those are nil, and adds up their tallies.
func exchange(generators []*generatorProcess, next *conditions) (sum tally, err error) {
	for _, p := range generators {
		var part tally
		err := p.input.Encode(next)
		if err == nil {
			err = p.output.Decode(&part)
		}
		if err != nil {
			return sum, fmt.Errorf("a generator has ended: %w", err)
		}
		sum.Connected, sum.Uninformed = sum.Connected+part.Connected, sum.Uninformed+part.Uninformed
	}
	return sum, nil
}
