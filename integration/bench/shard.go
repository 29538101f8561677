package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"ostler.example/ostler/agent"
	"ostler.example/ostler/internal/lustre/lnetsim"
	"ostler.example/ostler/internal/simnode"
	"ostler.example/ostler/internal/site/sitefile"
	"ostler.example/ostler/internal/transport"
)

func init() { commands["shard"] = command{run: serveShard} }

// A shard is a process that runs some of the agents. Each has its own copy of the simulated machine,
// so a fault is sent to all of them. It reads JSON on stdin, answers on stdout, and ends with its stdin.
type shard struct {
	process   *exec.Cmd
	input     io.WriteCloser
	output    *json.Decoder
	rank      rank
	favourite string
}

// shardConfig is a shard's first input.
type shardConfig struct {
	Site, Controller string
	Agents           []string
	CommandTime      time.Duration
	// Certificates is the folder of the agents' certificates; empty is no TLS. Controller may then list replicas.
	Certificates string
	// Favourite, if set, is the replica that all the agents use for as long as it lives.
	Favourite string
	// StartEvery spaces out the agents' starts, each of which takes milliseconds of a core that they all share.
	StartEvery time.Duration
}

// request is what a shard is asked. With nothing set, it only asks how nodes have left the last dead router.
type request struct {
	// Loads is traffic to start, each of another job.
	Loads []simnode.Load
	// Aim names the router of the next Fault.
	Aim   string
	Fault *fault
	// Collect has garbage collected now, so that no collection stops thousands of agents while they are timed.
	Collect bool
}

// fault is a router's death.
type fault struct {
	// Silent is a loss of power. Otherwise the router loses its storage side, and says so.
	Silent bool
	At     time.Time
}

type shards []*shard

// startShards deals the agents out among some processes.
func startShards(config shardConfig, processes int) (started shards, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	for i := range processes {
		s := &shard{process: exec.Command(self, "shard"), favourite: config.Favourite}
		s.process.Stderr = os.Stderr
		output, outputErr := s.process.StdoutPipe()
		if s.input, err = s.process.StdinPipe(); errors.Join(err, outputErr) != nil {
			return started, errors.Join(err, outputErr)
		}
		if err := s.process.Start(); err != nil {
			return started, err
		}
		s.output, started = json.NewDecoder(output), append(started, s)
		own := config
		own.Agents = nil
		for j := i; j < len(config.Agents); j += processes {
			own.Agents = append(own.Agents, config.Agents[j])
		}
		if err := json.NewEncoder(s.input).Encode(own); err != nil {
			return started, err
		}
	}
	return started, nil
}

func (all shards) stop() {
	for _, s := range all {
		_ = s.process.Process.Kill() // one that is short of CPU would take minutes to end by itself
	}
	for _, s := range all {
		_ = s.process.Wait() // one that failed has said why
	}
}

// ask sends a request to every shard, and joins their answers.
func (all shards) ask(asked request) (departures []departure, err error) {
	for _, s := range all {
		if err := json.NewEncoder(s.input).Encode(asked); err != nil {
			return nil, fmt.Errorf("a process of agents has ended: %w", err)
		}
	}
	for _, s := range all {
		var answer []departure
		if err := s.output.Decode(&answer); err != nil {
			return nil, fmt.Errorf("a process of agents has ended: %w", err)
		}
		for _, d := range answer {
			d.Idle = s.rank == idleRank
			departures = append(departures, d)
		}
	}
	return departures, nil
}

// kill has a router die at a random moment of a span, since agents act on the wall clock's ticks.
// It returns at once, with the nodes that use the router.
func (all shards) kill(router string, silent bool, span time.Duration) ([]departure, error) {
	if _, err := all.ask(request{Aim: router, Collect: true}); err != nil {
		return nil, err
	}
	return all.ask(request{Fault: &fault{Silent: silent, At: time.Now().Add(time.Second + rand.N(span))}})
}

// A shard collects its garbage only when it has taken this much memory.
const roomPerShard, roomPerAgent = 512 << 20, 400 << 10

// tuneMemory makes up for agents sharing a process. Real ones share no heap, so none waits while the garbage
// of thousands of others is collected, and none is out of every cache each time that it wakes.
func tuneMemory(agents int) {
	room := roomPerShard + agents*roomPerAgent
	debug.SetGCPercent(-1)
	debug.SetMemoryLimit(int64(room))
}

func serveShard(ctx context.Context, _ []string) error {
	input, output := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	var config shardConfig
	if err := input.Decode(&config); err != nil {
		return err
	}
	tuneMemory(len(config.Agents))
	s, err := sitefile.Load(config.Site)
	if err != nil {
		return err
	}
	watcher := &watcher{agents: config.Agents}
	watcher.machine = simnode.New(s, lnetsim.Options{CommandTime: config.CommandTime, Oblivious: true, Changed: watcher.changed})
	for _, node := range s.Nodes {
		watcher.machine.Node(node.Name) // to answer the pings of this shard's servers
	}
	failed := sync.OnceFunc(func() { os.Stdin.Close() })
	began := time.Now()
	for number, name := range config.Agents {
		time.Sleep(time.Until(began.Add(time.Duration(number) * config.StartEvery)))
		node := watcher.machine.Node(name)
		client := transport.Client{Controllers: strings.Split(config.Controller, ","), Insecure: config.Certificates == ""}
		if !client.Insecure {
			client.TLS = agentCertificate(config.Certificates, s, name)
		}
		client.Options = simulatedOptions(node.LNet, number, config.Favourite)
		settings := agent.Config{Name: name, Client: client, Root: node, Runner: node, Apply: true}
		go func() {
			if err := agent.Run(ctx, settings); err != nil {
				fmt.Fprintf(os.Stderr, "agent %s: %v\n", name, err)
				failed()
			}
		}()
	}
	for {
		var asked request
		if input.Decode(&asked) != nil {
			return nil
		}
		if asked.Aim != "" {
			watcher.aim(asked.Aim)
		}
		if asked.Collect {
			runtime.GC()
		}
		if asked.Fault != nil {
			watcher.strike(*asked.Fault)
		}
		for _, load := range asked.Loads {
			watcher.machine.SetLoad(load.Job, load)
		}
		if err := output.Encode(watcher.departures()); err != nil {
			return err
		}
	}
}
