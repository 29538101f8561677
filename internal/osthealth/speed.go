package osthealth

import (
	"math"
	"slices"
	"time"

	"ostler.example/ostler/internal/site"
)

const (
	// A timing counts against an OST from slowFactor times its peers', and for it below wellFactor. Lustre's
	// histograms have a bucket for each doubling, so equal OSTs can seem to differ by two.
	slowFactor, wellFactor = 2.5, 1.75
	// proof is how much more evidence against an OST than for it makes it slow. As much the other way clears it.
	proof = 30 * time.Second
	// proofOnTrial stands in for that when an OST that was slow is tried again.
	proofOnTrial = 10 * time.Second
	// evidenceLasts is how long evidence that has decided nothing is kept without more.
	evidenceLasts = 10 * time.Minute
	// The pause before a trial doubles at most this often.
	maxDoublings = 4

	// A peer's disks stay as they are for hours, but a client's times change with whatever else that client does.
	diskMemory, clientMemory = 6 * time.Hour, time.Minute
	maxPeers                 = 16
)

// evidence is what one kind of source has shown of an OST's reads, or of its writes.
type evidence struct {
	score time.Duration // from 0 to proof
	slow  bool
	// slowness and size are moving averages over the timings that were not well.
	slowness, size float64
	last           time.Time
	// client is the last one to find the OST slow, and several says that another did too.
	client  string
	several bool
}

func (e *evidence) add(now time.Time, slowness, size float64, weight time.Duration) {
	if !e.slow && now.Sub(e.last) > evidenceLasts {
		*e = evidence{}
	}
	switch {
	case slowness >= slowFactor:
		e.score = min(e.score+weight, proof)
	case slowness >= wellFactor:
	case e.score > 0 && size < e.size/4:
		return // A cache can hide a slow disk from small requests.
	case e.slow:
		e.score -= weight
	default:
		e.score -= 2 * weight
	}
	if e.score <= 0 {
		*e = evidence{last: now}
		return
	}
	e.last, e.slow = now, e.slow || e.score == proof
	if e.slowness == 0 {
		e.slowness, e.size = slowness, size
	} else if slowness >= wellFactor {
		e.slowness *= math.Pow(slowness/e.slowness, 0.2)
		e.size += 0.2 * (size - e.size)
	}
}

// speed is all that is known of how fast one OST is.
type speed struct {
	disks   curve
	clients map[string]curve
	// The evidence is indexed by writing and reading.
	fromDisks, fromClients [2]evidence
	// depth is that of the disks' last timing.
	depth   float64
	depthAt time.Time
	// timed is when the disks or a client last gave a timing.
	timed time.Time
	// trials counts those that the OST has had lately, the last of which began at tried.
	trials int
	tried  time.Time
}

const writing, reading = 0, 1

func (w Work) direction() int {
	if w == Reads {
		return reading
	}
	return writing
}

// Timed is a Timing of one OST.
type Timed struct {
	OST site.OSTID
	Timing
}

// Observe takes the timings in one report, which must be valid. Client is empty for those of a server's own disks.
// A client's times are compared only with its own for other OSTs, so that a slow client makes no OST slow.
func (m *Monitor) Observe(now time.Time, client string, timings []Timed) {
	var usable []Timed
	for _, t := range timings {
		o := &m.osts[t.OST]
		if client == "" {
			o.disks, o.depth, o.depthAt = o.disks.add(now, t.Timing), t.Depth, now
		} else if o.LoadKnown {
			// A client sees only its own part of the queue. Little's law gives all of it from the server's rate.
			rate := o.Load
			if t.point().seconds > t.Interval/2 { // The request has outlasted the server's last report.
				rate = o.recentLoad
			}
			t.Depth = max(t.Depth, rate*t.Seconds/t.Bytes)
			o.clients[client] = o.clients[client].add(now, t.Timing)
		} else {
			continue
		}
		o.timed, usable = now, append(usable, t)
	}
	for _, t := range usable {
		slowness, known := m.compare(now, client, t)
		if !known {
			continue
		}
		o := &m.osts[t.OST]
		e := &o.fromDisks[t.Work.direction()]
		weight := t.weight()
		if client != "" {
			e = &o.fromClients[t.Work.direction()]
			weight = min(weight, now.Sub(e.last)) // Many clients prove nothing sooner than one does.
		}
		e.add(now, slowness, t.point().size, weight)
		if slowness >= slowFactor {
			e.client, e.several = client, e.several || e.client != "" && e.client != client
		}
	}
}

// ForgetClient drops the times of a client that will give no more.
func (m *Monitor) ForgetClient(client string) {
	for id := range m.osts {
		delete(m.osts[id].clients, client)
	}
}

// compare returns how many times as long as its peers an OST took, at the least.
func (m *Monitor) compare(now time.Time, client string, t Timed) (slowness float64, known bool) {
	o, p := &m.osts[t.OST], t.point()
	if o.group == nil {
		return 0, false
	}
	peers, estimates := o.group.peers, make([]estimate, 0, maxPeers)
	// Neighbours share servers and enclosures, and so their faults. The search begins far from them.
	at, _ := slices.BinarySearch(peers, t.OST)
	for i := 0; i < len(peers) && len(estimates) < maxPeers; i++ {
		id := peers[(at+len(peers)/2+i)%len(peers)]
		if id == t.OST || m.health[id].Slowness > 0 {
			continue
		}
		seen, memory := m.osts[id].disks, diskMemory
		if client != "" {
			seen, memory = m.osts[id].clients[client], clientMemory
		}
		if e, ok := seen.estimate(p, now.Add(-memory)); ok {
			estimates = append(estimates, e)
		}
	}
	rated := m.site.OSTs[t.OST].Bandwidth
	usual, known := expected(p, estimates, rated)
	if !known {
		return 0, false
	}
	// Whatever its requests take, an OST manages no less than it is seen to move.
	return min(p.seconds/usual, max(rated, o.group.peak)/max(min(o.Load, o.meanLoad), 1)), true
}

// slowness returns how many times as long as its peers the OST takes to write and to read, with 0 for not slow.
// Where the disks are seen to be well, it takes two clients to show that the fault is elsewhere in the server.
func (s *speed) slowness(now time.Time) (by [2]float64, source string) {
	for direction := range by {
		disks, clients := &s.fromDisks[direction], &s.fromClients[direction]
		switch {
		case disks.slow:
			by[direction], source = disks.slowness, "its disks"
		case clients.slow && (clients.several || !disks.well(now)):
			by[direction] = clients.slowness
			if source == "" {
				source = "clients' requests"
			}
		}
	}
	return by, source
}

func (e *evidence) well(now time.Time) bool { return e.score == 0 && now.Sub(e.last) <= evidenceLasts }

func (s *speed) all() [4]*evidence {
	return [4]*evidence{&s.fromDisks[writing], &s.fromDisks[reading], &s.fromClients[writing], &s.fromClients[reading]}
}

// retry puts a slow OST on trial once nothing has timed it for a pause, which doubles with each trial. An avoided
// OST goes idle, and could otherwise never be seen to have recovered.
func (s *speed) retry(now time.Time, firstPause time.Duration) {
	pause := firstPause << min(s.trials, maxDoublings)
	slow := false
	for _, e := range s.all() {
		if e.slow && now.Sub(e.last) <= pause {
			return
		}
		slow = slow || e.slow
	}
	if !slow {
		if now.Sub(s.tried) > 2*pause {
			s.trials = 0
		}
		return
	}
	for _, e := range s.all() {
		if e.slow {
			e.slow, e.score, e.last = false, proof-proofOnTrial, now
		}
	}
	s.trials, s.tried = s.trials+1, now
}

// onTrial reports whether the last trial has yet to be decided.
func (s *speed) onTrial(now time.Time) bool {
	all := s.all()
	return now.Sub(s.tried) <= evidenceLasts && slices.ContainsFunc(all[:], func(e *evidence) bool { return e.score > 0 })
}
