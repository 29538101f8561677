package main

import (
	"math"
	"testing"

	"ostler.example/ostler/internal/sim/flow"
	"ostler.example/ostler/internal/site/sitefile"
)

func TestJaguarsLink(t *testing.T) {
	s, err := sitefile.Load("preset:jaguar-direct")
	if err != nil {
		t.Fatal(err)
	}
	for name, tt := range map[string]struct {
		flows, sender int
		limit, want   float64
		arbitration   flow.Arbitration
	}{
		"16 pairs fit":                      {16, 0, 180e6, 180e6, flow.Fair},
		"17 pairs fill it":                  {17, 0, 180e6, 3020e6 / 17, flow.Fair},
		"the first of 16 gets half":         {16, 0, 0, 1510e6, flow.RoundRobin},
		"the second a quarter":              {16, 1, 0, 755e6, flow.RoundRobin},
		"the last what 15 merges leave":     {16, 15, 0, 3020e6 / (1 << 15), flow.RoundRobin},
		"merges cost nothing where it fits": {16, 15, 180e6, 180e6, flow.RoundRobin},
	} {
		rates, err := acrossLink(s, tt.flows, tt.limit, tt.arbitration)
		if err != nil || math.Abs(rates[tt.sender]/tt.want-1) > 1e-6 {
			t.Errorf("%s: rates = %v, %v; want %g for sender %d", name, rates, err, tt.want, tt.sender)
		}
	}
}
