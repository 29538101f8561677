package flow

import (
	"bytes"
	"encoding/json"
	"math"
	"math/rand/v2"
	"os/exec"
	"testing"

	"ostler.example/ostler/internal/fabric"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/testenv"
	"ostler.example/ostler/internal/textfile"
)

type torusCase struct {
	Shape     [3]int
	Bandwidth int
	Flows     []torusFlow
}

// torusFlow numbers hosts as SimGrid does, with the first axis running fastest.
type torusFlow struct {
	From, To, Bytes int
	Start           float64
}

// newTorusCase has axes of odd sizes, since SimGrid breaks the tie half-way round a ring by a rule of its own.
// On odd seeds, flows also start while others run.
func newTorusCase(seed uint64) torusCase {
	chance := rand.New(rand.NewPCG(seed, 0))
	c := torusCase{Shape: [3]int{3 + 2*chance.IntN(3), 3 + 2*chance.IntN(2), 3 + 2*chance.IntN(2)}, Bandwidth: (1 + chance.IntN(9)) * 1e9}
	hosts, start := c.Shape[0]*c.Shape[1]*c.Shape[2], 0.0
	for range 50 + chance.IntN(250) {
		from, to := chance.IntN(hosts), chance.IntN(hosts/4) // few receivers, as with servers
		if start += float64(seed%2) * chance.Float64() / 200; from != to {
			c.Flows = append(c.Flows, torusFlow{from, to, 1e8 + chance.IntN(4e9), start})
		}
	}
	return c
}

func (c torusCase) simulate(t *testing.T) []float64 {
	var config fabric.Config
	for i, name := range []string{"x", "y", "z"} {
		config.Torus = append(config.Torus, fabric.TorusAxis{Name: name, Size: c.Shape[i], Wrap: true, Bandwidth: textfile.Rate(c.Bandwidth)})
	}
	torus, err := fabric.New(config)
	if err != nil {
		t.Fatal(err)
	}
	place := func(host int) fabric.Place {
		at, err := torus.Locate([]int{host % c.Shape[0], host / c.Shape[0] % c.Shape[1], host / c.Shape[0] / c.Shape[1]})
		if err != nil {
			t.Fatal(err)
		}
		return at
	}
	capacity := make([]float64, torus.Links())
	for link := range capacity {
		capacity[link] = torus.Bandwidth(fabric.Link(link))
	}
	network := New(capacity, len(capacity), Fair)
	var finished []Progress
	for i, f := range c.Flows {
		for network.Now() < f.Start {
			finished = network.Advance(finished, f.Start)
		}
		var path []site.Use
		for _, hop := range torus.Path(nil, place(f.From), place(f.To)) {
			path = append(path, site.Use{Resource: site.Resource(hop.Link), Share: hop.Share})
		}
		network.Start(Flow{Uses: path, Bytes: float64(f.Bytes), Tag: i})
	}
	return endTimes(network, finished, len(c.Flows))
}

func TestAgreesWithSimGrid(t *testing.T) {
	const python = "/usr/bin/python3" // the one that Debian's python3-simgrid is for
	if exec.Command(python, "-c", "import simgrid").Run() != nil {
		testenv.Missing(t, "python3-simgrid")
	}
	worst, flows := 0.0, 0
	for seed := range uint64(12) {
		c := newTorusCase(seed)
		input, err := json.Marshal(c)
		if err != nil {
			t.Fatal(err)
		}
		var complaints bytes.Buffer
		command := exec.Command(python, "testdata/torus.py")
		command.Stdin, command.Stderr = bytes.NewReader(input), &complaints
		output, err := command.Output()
		var want []float64
		if err != nil || json.Unmarshal(output, &want) != nil {
			t.Fatalf("SimGrid: %v\n%s%.2000s", err, output, &complaints)
		}
		for i, got := range c.simulate(t) {
			off := math.Abs(got-want[i]) / (want[i] - c.Flows[i].Start)
			if worst, flows = max(worst, off), flows+1; !(off <= 0.01) {
				t.Fatalf("seed %d, torus %v: flow %+v ends at %g, and in SimGrid at %g", seed, c.Shape, c.Flows[i], got, want[i])
			}
		}
	}
	t.Logf("the worst of %d flows is %.3f%% from SimGrid", flows, 100*worst)
}
