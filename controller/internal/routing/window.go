package routing

import "time"

// A message of more than bulkSize gateways waits until clients have yet to accept fewer than windowSize. A whole
// machine's would otherwise fill the replicas' memory, and the next failover would queue behind them.
const (
	bulkSize   = 64
	windowSize = 500_000
	// windowPatience is how long a client that does not answer keeps its place.
	windowPatience = 10 * time.Second
)

// window is the last large message to each client that has yet to accept it.
type window struct {
	flights  map[*node]flight
	gateways int
}

type flight struct {
	sequence uint64
	gateways int
	sent     time.Time
}

func (w *window) full() bool { return w.gateways >= windowSize }

// add is for the message that a node has just been sent.
func (w *window) add(n *node, gateways int) {
	if w.remove(n); w.flights == nil {
		w.flights = map[*node]flight{}
	}
	w.flights[n], w.gateways = flight{n.sent, gateways, time.Now()}, w.gateways+gateways
}

func (w *window) remove(n *node) {
	w.gateways -= w.flights[n].gateways
	delete(w.flights, n)
}

// advance forgets the messages that have arrived, or never will.
func (w *window) advance() {
	for n, f := range w.flights {
		if n.accepted >= f.sequence || n.sent < f.sequence || time.Since(f.sent) > windowPatience {
			w.remove(n)
		}
	}
}
