package holdout

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"ostler.example/ostler/internal/job"
)

var monday = time.Date(2026, 3, 2, 0, 0, 0, 0, time.UTC)

// simulate returns the jobs of a site that holds out a tenth. There are 60 kinds, of which a few make most of the jobs, and
// whose rates differ a hundredfold. A job's rate varies by a factor of 1.4, and one job in twenty meets a crowd that slows it
// up to tenfold. Advised jobs are faster by the gain, in the geometric mean. They vary less, as the comparison must allow.
func simulate(seed uint64, jobs int, gain float64) (samples []*Sample) {
	random := rand.New(rand.NewPCG(seed, 0))
	kinds := rand.NewZipf(random, 1.2, 2, 59)
	for i := range jobs {
		kind := int64(kinds.Uint64())
		s := &Sample{Name: fmt.Sprint(i), Kind: Kind{User: kind, Nodes: 1}, HeldOut: random.Float64() < 0.1, Share: 0.1, Started: monday, Ended: true, Seconds: 1}
		noise := 0.35 * random.NormFloat64()
		if random.IntN(20) == 0 {
			noise -= math.Log(10) * random.Float64()
		}
		noise += math.Log(10) / 2 / 20
		s.Bytes = 1e8 * math.Pow(100, float64(kind%7)/6) * math.Exp(noise)
		if !s.HeldOut {
			s.Bytes, s.Model = s.Bytes*gain*math.Exp(-0.2*noise), job.Gain{Low: 1.1, High: 1.4}
		}
		samples = append(samples, s)
	}
	return samples
}

// week is the jobs of a week, at 400 a day.
const week = 2800

func TestNoGainIsClaimedWhereThereIsNone(t *testing.T) {
	const sites = 200
	claimed, stopped := 0, 0
	for seed := range uint64(sites) {
		// Somebody reads the report fourteen times in the week, and would believe the best.
		samples, gain, loss := simulate(seed, week, 1), false, false
		for n := week / 14; n <= week; n += week / 14 {
			ratio := compare(samples[:n]).ratio()
			gain, loss = gain || ratio != nil && ratio.Low > 1, loss || ratio != nil && ratio.High < 1
		}
		if gain {
			claimed++
		}
		if loss {
			stopped++
		}
	}
	t.Logf("of %d sites, %d were ever shown a gain and %d a loss", sites, claimed, stopped)
	if claimed > sites/20 || stopped > sites/20 {
		t.Error("want at most 1 in 20 of each")
	}
}

func TestATrueFifthIsFoundInAWeek(t *testing.T) {
	const sites = 100
	found, covered := 0, 0
	for seed := range uint64(sites) {
		r := NewReport(simulate(seed, week, 1.2), 0.1)
		if r.ShowsGain() {
			found++
		}
		if r.Ratio.Low < 1.2 && 1.2 < r.Ratio.High {
			covered++
		}
	}
	t.Logf("of %d sites, %d found the gain, and %d intervals held it", sites, found, covered)
	if found < 95 || covered < 95 {
		t.Error("want 95 or more of each")
	}
}

func TestTheReportAsksForAboutAsManyJobsAsItNeeds(t *testing.T) {
	found, asked := 0, 0
	for seed := range uint64(50) {
		r := NewReport(simulate(seed, 20, 1.2), 0.1)
		if r.Ratio != nil || r.More == 0 || !strings.HasPrefix(r.Verdict, "Too little data") {
			continue
		}
		asked++
		if NewReport(simulate(seed, 20+r.More, 1.2), 0.1).ShowsGain() {
			found++
		}
	}
	if asked < 40 || found < asked*2/3 || found == asked {
		t.Errorf("%d reports asked for more jobs, and %d then showed the gain; want about four in five", asked, found)
	}
}

func rated(kind int64, held bool, share float64, count int, rate float64) (samples []*Sample) {
	for i := range count {
		samples = append(samples, &Sample{
			Name: fmt.Sprint(kind, held, share, rate, i), Kind: Kind{User: kind, Nodes: 1}, HeldOut: held, Share: share,
			Model: job.Gain{Low: 1.5, High: 2}, Started: monday, Ended: true, Bytes: rate * (1 + float64(i%5)/100), Seconds: 1,
		})
	}
	return samples
}

func TestLikeIsComparedWithLike(t *testing.T) {
	// The fast kind happens to be mostly advised, and the machine was faster before any job was held out.
	r := NewReport(slices.Concat(
		rated(1, false, 0.1, 100, 1e10), rated(1, true, 0.1, 5, 1e10), rated(2, false, 0.1, 10, 1e8), rated(2, true, 0.1, 20, 1e8), rated(2, false, 0, 50, 1e9),
	), 0.1)
	if r.ShowsGain() || math.Abs(r.Ratio.Estimate-1) > 1e-6 || r.Advised.Jobs != 160 || r.Advised.Compared != 110 || !strings.HasPrefix(r.Verdict, "No difference") {
		t.Errorf("got %+v with the ratio %+v, want 1 from 110 of 160 advised jobs", r, r.Ratio)
	}
}

func TestTheSlowTailAndTheModel(t *testing.T) {
	// Advice does nothing but spare a quarter of the jobs a tenfold slowdown.
	r := NewReport(slices.Concat(rated(1, false, 0.1, 900, 1e9), rated(1, true, 0.1, 75, 1e9), rated(1, true, 0.1, 25, 1e8)), 0.1)
	if r.Tail == nil || r.Tail.Low < 9 || r.Tail.High > 11 || r.Within != 900 {
		t.Errorf("the tail's ratio is %+v and the model held for %d, want about 10 and 900", r.Tail, r.Within)
	}
	r = NewReport(slices.Concat(rated(1, false, 0.1, 7, 1e9), rated(1, false, 0.1, 3, 3e9), rated(1, true, 0.1, 10, 1e9)), 0.1)
	if r.Tail != nil || r.Below != 7 || r.Within != 0 || r.Above != 3 {
		t.Errorf("got %+v, want no tail from ten jobs, 7 below the model and 3 above", r)
	}
}

func TestAKindThatLosesIsStoppedForAMonth(t *testing.T) {
	stored := map[string]bool{}
	b := NewBook(nil, func(name string, s *Sample) { stored[name] = s != nil })
	for _, s := range slices.Concat(rated(1, false, 0.1, 50, 0.8e9), rated(1, true, 0.1, 10, 1e9), rated(2, false, 0.1, 50, 1e9), rated(2, true, 0.1, 10, 1e9)) {
		b.Loses(s.Kind)
		b.Put(*s)
	}
	loser, other := Kind{User: 1, Nodes: 1}, Kind{User: 2, Nodes: 1}
	if kinds := NewReport(b.Samples(), 0.1).Kinds; !b.Loses(loser) || b.Loses(other) || !kinds[0].Stopped || kinds[1].Stopped {
		t.Errorf("got %+v, want only the first kind stopped", kinds)
	}
	b.Expire(monday.Add(Window + time.Hour))
	for name, kept := range stored {
		if kept || b.Loses(loser) {
			t.Fatalf("after the window, %s is still stored or its kind still stopped", name)
		}
	}
}

func TestAFloodOfJobsPushesNoMeasuredOneOut(t *testing.T) {
	b := NewBook(nil, func(string, *Sample) {})
	b.Put(*rated(1, true, 0.1, 1, 1e9)[0])
	for i := range maxUnmeasured + 100 {
		b.Put(Sample{Name: fmt.Sprint(i), Kind: Kind{User: int64(i % 10)}, Started: monday.Add(time.Hour)})
	}
	b.Expire(monday.Add(2 * time.Hour))
	if r := NewReport(b.Samples(), 0.1); r.HeldOut.Measured != 1 || r.Advised.Jobs != maxUnmeasured {
		t.Errorf("got %+v and %+v", r.HeldOut, r.Advised)
	}
}

func TestTheDrawTakesItsShareAndDependsOnTheSecret(t *testing.T) {
	first, both := 0, 0
	for i := range 20_000 {
		name := fmt.Sprint("1000/", i)
		if Draw([]byte("one"), name, 0) || !Draw([]byte("one"), name, 1) {
			t.Fatalf("%s is drawn at a share of 0, or not at 1", name)
		}
		if Draw([]byte("one"), name, 0.1) {
			first++
			if Draw([]byte("two"), name, 0.1) {
				both++
			}
		}
	}
	if first < 1850 || first > 2150 || both < 150 || both > 250 {
		t.Errorf("one secret drew %d of 20,000, and the other %d of those; want a tenth each time", first, both)
	}
}
