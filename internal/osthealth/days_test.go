package osthealth

import (
	"encoding/csv"
	"math"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"

	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/testenv"
)

// trace holds the bytes that each OST was asked to read and to write in each interval.
type trace [][][2]float64

// edison reads five minutes of the 24 OSTs of NERSC's Edison, which are mostly idle, with bursts that hit some far harder than others.
func edison(t *testing.T) (loads trace) {
	file, err := os.Open(testenv.Shared(t, "samples/ost-load/snx11025-5min.csv"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	rows, err := csv.NewReader(file).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	ids, last := map[string]int{}, map[string][2]float64{}
	for _, row := range rows[1:] {
		var counters [2]float64
		for i := range counters {
			if counters[i], err = strconv.ParseFloat(row[3+i], 64); err != nil {
				t.Fatal(err)
			}
		}
		if before, seen := last[row[1]]; seen {
			loads[ids[row[1]]] = append(loads[ids[row[1]]], [2]float64{counters[0] - before[0], counters[1] - before[1]})
		} else {
			ids[row[1]], loads = len(loads), append(loads, nil)
		}
		last[row[1]] = counters
	}
	return loads
}

// bursts makes up a load of that kind.
func bursts() trace {
	random, loads := rand.New(rand.NewPCG(1, 1)), make(trace, 24)
	for id := range loads {
		for step := range 60 {
			bytes := 2e4 * random.Float64()
			if step%5 < 3 {
				bytes = 3e8 * random.Float64() * float64(1+5*(id/20))
			}
			loads[id] = append(loads[id], [2]float64{bytes * random.Float64() / 10, bytes})
		}
	}
	return loads
}

// array is a model of an OST's disks, which the monitor knows nothing of. Eight requests are served at once, and
// each needs a seek and then its bytes. What cannot be served in an interval waits for the next.
type array struct {
	slowness, backlog float64
}

func (a *array) serve(random *rand.Rand, asked [2]float64, size, depth float64) (timing Timing, ok bool) {
	work := Writes
	if asked[0] > asked[1] {
		work = Reads
	}
	a.backlog = min(a.backlog+asked[0]+asked[1], 2e9) // Clients stop sending at some point.
	if a.backlog < 1 {
		return Timing{}, false
	}
	size = min(size, a.backlog)
	depth = min(depth, math.Ceil(a.backlog/size))
	seconds := a.slowness * (0.004 + 8*size/rated) * max(depth/8, 1) * math.Exp(0.3*random.NormFloat64())
	if random.IntN(200) == 0 { // Healthy disks stall now and then.
		seconds *= 8
	}
	requests := math.Ceil(min(a.backlog/size, depth*interval.Seconds()/seconds))
	a.backlog = max(a.backlog-requests*size, 0)
	// Each request falls in a row of brw_stats, which the agent takes at three quarters of its label.
	sum, drawn := 0.0, min(requests, 4)
	for range int(drawn) {
		sum += 0.75e-3 * math.Exp2(max(math.Ceil(math.Log2(1e3*seconds)+0.7*random.NormFloat64()), 0))
	}
	return Timing{work, requests, requests * size, requests * sum / drawn, interval.Seconds(), depth}, true
}

func TestDaysOfSkewedLoad(t *testing.T) {
	t.Run("Edison", func(t *testing.T) { runDays(t, edison(t), 2, rand.New(rand.NewPCG(1, 19))) })
	t.Run("made up", func(t *testing.T) { runDays(t, bursts(), 0.5, rand.New(rand.NewPCG(2, 19))) })
}

// runDays plays a trace over and over. Each time other OSTs get its hot rows, at another scale and with
// other request sizes and depths. Every four hours one OST is ten times slower for half an hour.
func runDays(t *testing.T, loads trace, days float64, random *rand.Rand) {
	const hour = 720
	r, arrays := newRig(t, newSite(len(loads), 1)), make([]array, len(loads))
	for id := range arrays {
		arrays[id].slowness = 0.8 + 0.4*random.Float64()
	}
	var rows []int
	var scale float64
	var slowest time.Duration
	sizes, depths := make([]float64, len(loads)), make([]float64, len(loads))
	victim, began, found, faults := -1, 0, false, 0
	for step := range int(days * 24 * hour) {
		if step%len(loads[0]) == 0 {
			rows, scale = random.Perm(len(loads)), math.Exp2(4*random.Float64()-1)
			for id := range sizes {
				sizes[id], depths[id] = []float64{64 << 10, 1 << 20, 1 << 20, 4 << 20}[random.IntN(4)], math.Exp2(7*random.Float64())
			}
		}
		switch {
		case step%(4*hour) == hour+step/(4*hour)*7:
			victim, began, found, faults = random.IntN(len(loads)), step, false, faults+1
			arrays[victim].slowness *= 10
		case victim >= 0 && step == began+hour/2:
			arrays[victim].slowness /= 10
		case victim >= 0 && step == began+3*hour/2:
			victim = -1 // By now a trial must have cleared it.
		}
		r.now = r.now.Add(interval)
		var timings []Timed
		for id := range arrays {
			asked := loads[rows[id]][step%len(loads[0])]
			if r.health[id].Avoid != "" {
				asked = [2]float64{}
			}
			timing, ok := arrays[id].serve(random, [2]float64{scale * asked[0], scale * asked[1]}, sizes[id], depths[id])
			if ok {
				timings = append(timings, Timed{site.OSTID(id), timing})
			}
			r.facts[id].Load = timing.Bytes / interval.Seconds()
			r.Update(site.OSTID(id), r.facts[id])
		}
		r.Observe(r.now, "", timings)
		r.Tick(r.now, nil)
		for id, h := range r.health {
			if id != victim && (h.Avoid != "" || h.Verdict == Slow) {
				t.Fatalf("after %v the healthy OST %d is %+v", time.Duration(step)*interval, id, h)
			}
		}
		if took := time.Duration(step-began+1) * interval; victim >= 0 && !found {
			found, slowest = r.health[victim].Avoid != "", max(slowest, took)
			if took > 2*time.Minute {
				t.Fatalf("fault %d: OST %d has been slow for %v, and is %+v", faults, victim, took, r.health[victim])
			}
		}
	}
	t.Logf("%d faults, each found within %v", faults, slowest)
}
