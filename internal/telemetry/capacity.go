package telemetry

import (
	"math"
	"slices"
	"time"

	"ostler.example/ostler/internal/site"
)

const (
	// leastSamples is how many reports with I/O an OST needs before it is compared with others.
	leastSamples = 6
	// slowFactor is how many times as long as its siblings an OST must take to count as slow.
	slowFactor = 3
	// speedLasts is how long a speed is believed without a new sample. Plans avoid a slow OST, which may then
	// go idle and give none. Forgetting lets it be tried again, and so found to have recovered.
	speedLasts = 30 * time.Minute
)

// speed is a moving average of an OST's service time, and of the load under which that was measured.
type speed struct {
	SecondsPerMebibyte float64   `json:"seconds_per_mebibyte"`
	Load               float64   `json:"load"`
	Samples            int       `json:"samples"`
	Time               time.Time `json:"time"`
}

func (s *speed) add(now time.Time, secondsPerMebibyte, load float64) {
	if !(secondsPerMebibyte > 0) || math.IsInf(secondsPerMebibyte, 0) {
		return
	}
	if !within(s.Time, speedLasts, now) {
		*s = speed{}
	}
	s.Samples, s.Time = min(s.Samples+1, 2*leastSamples), now
	s.SecondsPerMebibyte += (secondsPerMebibyte - s.SecondsPerMebibyte) / float64(s.Samples)
	s.Load += (load - s.Load) / float64(s.Samples)
}

// measureCapacity finds the slow OSTs of a file system, and gives each the bandwidth that it manages.
// The others keep the site's, since small differences in service time are mostly noise.
func (t *Tracker) measureCapacity(s *Snapshot, fs *site.Filesystem) {
	// Times are scaled by each OST's bandwidth in the site, so that a disk among flash is not slow for being a disk.
	scaled := func(id site.OSTID) float64 { return t.osts[id].speed.SecondsPerMebibyte * t.site.OSTs[id].Bandwidth }
	var measured []site.OSTID
	var times, loads []float64
	for _, id := range fs.OSTs {
		if speed := &t.osts[id].speed; speed.Samples >= leastSamples && within(speed.Time, speedLasts, s.Time) {
			measured, times, loads = append(measured, id), append(times, scaled(id)), append(loads, speed.Load)
		}
	}
	if len(measured) < 3 {
		return
	}
	slices.Sort(times)
	slices.Sort(loads)
	usualTime, usualLoad := times[len(times)/2], loads[len(loads)/2]
	for _, id := range measured {
		// An OST that takes longer because it is given more work is busy, not slow.
		slowness, load := scaled(id)/usualTime, t.osts[id].speed.Load
		if slowness > slowFactor && load <= 1.5*usualLoad {
			s.OSTs[id].Slowness = slowness
			s.State.OSTs[id].Bandwidth = math.Ceil(min(max(t.site.OSTs[id].Bandwidth/slowness, load), t.site.OSTs[id].Bandwidth))
		}
	}
}
