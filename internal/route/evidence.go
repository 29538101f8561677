package route

import (
	"fmt"
	"slices"

	"ostler.example/ostler/internal/site"
)

// Symptoms is what is wrong with a router by its own report. Empty strings mean nothing is.
type Symptoms struct {
	Fault    string // why it cannot forward
	Sickness string // why it forwards badly, unless the fault is a peer's: see Monitor.excuse
}

// Interface is one of a router's LNet interfaces.
type Interface struct {
	NID string
	Up  bool
}

// Vitals is a router's own report. A rate that is unknown is 0, which is never a symptom.
type Vitals struct {
	Interfaces    []Interface
	NotForwarding bool
	// Starved says that messages are queueing for buffer or send credits.
	Starved bool
	// Bytes is -1 if it is unknown. All three are per second.
	Bytes, Messages, Drops float64
}

const (
	// A few drops are normal: LNet counts every message for a peer that has gone.
	sickDrops     = 10
	sickDropShare = 0.05
	// A router that is working flat out also runs out of credits; one that is doing little should not.
	starvedBelow = 0.1
)

// Examine reads a router's report. Only the nets that it must join count: its storage nets and
// clientNets, or, if those are unknown, any one other net. Loopback never does.
// known lists the NIDs that it should have.
func Examine(s *site.Site, id site.RouterID, known, clientNets []string, v Vitals) (symptoms Symptoms) {
	router := &s.Routers[id]
	switch {
	case v.Drops >= sickDrops && v.Drops >= sickDropShare*(v.Drops+v.Messages):
		symptoms.Sickness = fmt.Sprintf("it drops at least %g%% of its messages", 100*sickDropShare)
	case v.Starved && v.Bytes >= 0 && v.Bytes < starvedBelow*router.Bandwidth:
		symptoms.Sickness = "it is out of credits while it forwards little"
	}
	if v.NotForwarding {
		symptoms.Fault = "it reports that routing is off"
		return symptoms
	}
	// A report that lists no interface at all is taken to say nothing about them.
	if len(v.Interfaces) == 0 {
		return symptoms
	}
	for _, net := range router.Nets {
		symptoms.Fault = netFault(s.Nets[net].Name, known, v.Interfaces)
		if symptoms.Fault != "" {
			return symptoms
		}
	}
	for _, net := range clientNets {
		symptoms.Fault = netFault(net, known, v.Interfaces)
		if symptoms.Fault != "" {
			return symptoms
		}
	}
	if len(clientNets) == 0 {
		symptoms.Fault = clientSideFault(s, v.Interfaces)
	}
	return symptoms
}

func netFault(net string, known []string, interfaces []Interface) (fault string) {
	for _, i := range interfaces {
		if OnNet(i.NID, net) {
			if i.Up {
				return ""
			}
			fault = "it reports that " + i.NID + " is down"
		}
	}
	if fault == "" && slices.ContainsFunc(known, func(nid string) bool { return OnNet(nid, net) }) {
		return "it reports no interface on " + net
	}
	return fault
}

func clientSideFault(s *site.Site, interfaces []Interface) (fault string) {
	for _, i := range interfaces {
		if clientSide(s, i.NID) {
			if i.Up {
				return ""
			}
			fault = "it reports that " + i.NID + " is down"
		}
	}
	return fault
}

// Verdict is the outcome of pings or of a check.
type Verdict int

// The verdicts. Undecided means that too few could tell.
const (
	Undecided Verdict = iota
	Passed
	Failed
)

// Tally counts the nodes that ping on one side of a router. Those that could not ping count only as Done.
type Tally struct{ Asked, Done, Answered, Unanswered int }

// PingTimeout is how many seconds a node waits for an answer.
const PingTimeout = 1

// pingPatience is how many seconds a round waits for nodes that are slow to report.
const pingPatience = 5

// Judge weighs a round of pings that began some seconds ago, and reports whether it is over.
// A router fails if a whole side gets no answer, on the word of at least two nodes.
func Judge(clients, servers Tally, elapsed float64) (verdict Verdict, over bool) {
	answered, unanswered := clients.Answered+servers.Answered, clients.Unanswered+servers.Unanswered
	complete := clients.Done == clients.Asked && servers.Done == servers.Asked
	heardBothSides := true
	for _, side := range []Tally{clients, servers} {
		// Nobody on this side got an answer, and a second node agrees: on this side, or on the other if nobody there
		// got one either.
		dark := side.Answered == 0 && (side.Unanswered > 1 || side.Unanswered == 1 && answered == 0 && unanswered > 1)
		// A node that is itself cut off fails at once, so the others get their time to answer.
		if dark && (complete || side.Done == side.Asked && side.Unanswered > 1 || elapsed >= PingTimeout) {
			return Failed, true
		}
		heardBothSides = heardBothSides && (side.Answered > 0 || side.Done == side.Asked)
	}
	if !complete && elapsed < pingPatience && (!heardBothSides || elapsed < 2*PingTimeout) {
		return Undecided, false
	}
	if answered > 0 {
		return Passed, true
	}
	return Undecided, true
}
