package history

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"ostler.example/ostler/internal/site"
)

const (
	// job_stats does not tell when a job ends. One that has been idle for idleJob goes to an archive,
	// and is taken out again if it does I/O within a day.
	idleJob = time.Hour
	// maxOpenJobs bounds the jobs that are followed. Near that, those that have been idle the longest make room.
	maxOpenJobs = 10_000
	// A job counts as running for so long after its last I/O, unless its booking says more.
	runsOn, runsOnReleased = 2 * time.Minute, 15 * time.Second

	timelinePoints = 24
	firstTimeStep  = 10 // seconds
	// slightWork is the work, in bytes, below which a job has done next to nothing.
	slightWork = 256 << 20
)

// Label says whose a job is.
type Label struct {
	// ID is its id in job_stats.
	ID string `json:"id"`
	// UID is the user that job_stats names, and BookedBy the owner of its first booking.
	UID      *uint32 `json:"uid,omitempty"`
	BookedBy *uint32 `json:"booked_by,omitempty"`
}

// Owner is the job's user, or nil. Anybody may book any id, so a booking counts only where job_stats names no user.
func (l *Label) Owner() *uint32 { return cmp.Or(l.UID, l.BookedBy) }

// Booking is a job in the ledger.
type Booking struct {
	ID, StatsID string
	Owner       *uint32
	// Nodes is a host list.
	Nodes string
}

// Summary is what a job has done. It is stored as JSON.
type Summary struct {
	Label
	// Booking is the id under which it was first booked, if it was.
	Booking string `json:"booking,omitempty"`
	// Running says that it is booked, or has just done I/O.
	Running bool `json:"-"`

	// First and Last are the times of its first and last I/O. BusySeconds is the time between them in which it did any.
	First       time.Time `json:"first"`
	Last        time.Time `json:"last"`
	BusySeconds float64   `json:"busy_seconds"`
	// UnseenSeconds is the part of that in which an OST of its file systems was not reported on.
	UnseenSeconds float64 `json:"unseen_seconds,omitempty"`
	// Read and Written are bytes, moved in about so many Requests. Operations counts those on metadata.
	Read       float64 `json:"read,omitempty"`
	Written    float64 `json:"written,omitempty"`
	Requests   float64 `json:"requests,omitempty"`
	Operations float64 `json:"operations,omitempty"`
	// OSTs is the most that it used at one time, and Nodes the most hosts that one OST saw, where its ids name them.
	OSTs  int `json:"osts,omitempty"`
	Nodes int `json:"nodes,omitempty"`

	// Timeline holds its reads, writes and operations in each StepSeconds from First on.
	Timeline    [][3]float32 `json:"timeline,omitempty"`
	StepSeconds int          `json:"step_seconds,omitempty"`
	Holds       []Hold       `json:"holds,omitempty"`
}

// RequestBytes is the mean size of its reads and writes as the servers got them, or 0 if that is unknown.
func (s *Summary) RequestBytes() float64 {
	if s.Requests == 0 {
		return 0
	}
	// The timeline is sampled as Requests is, so their errors cancel.
	var bytes float64
	for _, sums := range s.Timeline {
		bytes += float64(sums[0] + sums[1])
	}
	return bytes / s.Requests
}

// Points returns its timeline as rates.
func (s *Summary) Points() (points []Point) {
	step := time.Duration(s.StepSeconds) * time.Second
	for i, sums := range s.Timeline {
		p := Point{From: s.First.Add(time.Duration(i) * step)}
		p.To = slices.MinFunc([]time.Time{p.From.Add(step), s.Last}, time.Time.Compare)
		if p.To.After(p.From) {
			p.Rates.add(Rates{float64(sums[0]), float64(sums[1]), float64(sums[2])}, 1/p.To.Sub(p.From).Seconds())
			p.Bytes = p.Rates.Bytes()
			points = append(points, p)
		}
	}
	return points
}

func (s Summary) span() (from, to time.Time) { return s.First, s.Last }

func (s Summary) names() []string {
	if s.Booking == "" || s.Booking == s.ID {
		return []string{s.ID}
	}
	return []string{s.ID, bookingName(s.Booking)}
}

// bookingName keeps a booking's id, which its user chose, from hiding the job that has that id in job_stats.
func bookingName(id string) string { return "\x00" + id }

// plot adds rates that lasted from one time to another to the timeline, whose step doubles whenever it is full.
func (s *Summary) plot(from, to time.Time, rates Rates) {
	start, end := max(from.Sub(s.First).Seconds(), 0), to.Sub(s.First).Seconds()
	for s.StepSeconds = max(s.StepSeconds, firstTimeStep); end > float64(s.StepSeconds*timelinePoints); s.StepSeconds *= 2 {
		halved := make([][3]float32, (len(s.Timeline)+1)/2)
		for i, sums := range s.Timeline {
			for k, sum := range sums {
				halved[i/2][k] += sum
			}
		}
		s.Timeline = halved
	}
	step := float64(s.StepSeconds)
	for i := int(start / step); float64(i)*step < end; i++ {
		for len(s.Timeline) <= i {
			s.Timeline = append(s.Timeline, [3]float32{})
		}
		seconds := min(end, float64(i+1)*step) - max(start, float64(i)*step)
		for k, rate := range [3]float64{rates.Read, rates.Write, rates.Operations} {
			s.Timeline[i][k] += float32(rate * seconds)
		}
	}
}

// openJob is a job that is being followed.
type openJob struct {
	Summary
	// label is what frames point to, so that they keep no more of the job. It stands in for Summary.Label.
	label *Label
	// lead is how much more work the label's user has done than all others. Root's prolog, or a stranger
	// who uses the same id for a moment, must not take the job over.
	lead float64
	// nodes is the host list of its booking while it has one. Uses says whether those route through a lost router.
	nodes  string
	booked bool
	uses   map[site.RouterID]bool
	// recent holds the OSTs that it has used in this minute and in the one before.
	recent [2]ostSet
}

func newOpenJob(s Summary) *openJob {
	return &openJob{Summary: s, label: new(s.Label), lead: s.Read + s.Written}
}

// summary returns a copy that shares nothing which changes.
func (j *openJob) summary(now time.Time) Summary {
	s := j.Summary
	s.Label, s.Timeline, s.Holds = *j.label, slices.Clone(s.Timeline), slices.Clone(s.Holds)
	s.Running = j.booked || now.Sub(s.Last) < runsOnReleased || s.Booking == "" && now.Sub(s.Last) < runsOn
	return s
}

func (j *openJob) vote(uid *uint32, work float64) {
	switch {
	case uid == nil:
	case j.label.UID != nil && *j.label.UID == *uid:
		j.lead += work
	case j.label.UID != nil && j.lead > work:
		j.lead -= work
	default:
		j.label.UID, j.lead = clone(uid), math.Abs(work-j.lead)
	}
}

// Job returns the summary of the job that has an id in job_stats.
func (h *History) Job(id string) (s Summary, found bool) {
	if j := h.open[id]; j != nil {
		return j.summary(h.now), true
	}
	s, found = h.archived([]string{id})[id]
	return s, found
}

// Booked returns the summary of the job that was first booked under an id.
func (h *History) Booked(id string) (s Summary, found bool) {
	for _, j := range h.open {
		if j.Booking == id && id != "" {
			return j.summary(h.now), true
		}
	}
	s, found = h.archived([]string{bookingName(id)})[bookingName(id)]
	return s, found
}

// archived returns the newest summary of each name that has one.
func (h *History) archived(names []string) map[string]Summary {
	found := h.finished.find(names)
	for name, s := range h.slight.find(names) {
		if s.Last.After(found[name].Last) {
			found[name] = s
		}
	}
	return found
}

// addToJobs adds a sample to the summaries. It returns the measurement's jobs, with nil for any that there is no room for.
func (h *History) addToJobs(s *Sample, m *measurement) []*openJob {
	h.openNewJobs(s, m)
	jobs := make([]*openJob, len(m.jobs))
	for i := range m.jobs {
		load, d := &m.jobs[i], &m.details[i]
		j := h.open[load.ID]
		if j == nil {
			continue
		}
		if m.from.Sub(j.Last) > runsOnReleased {
			h.jobsSaving.soon = true
		}
		jobs[i], load.Label, h.jobsSaving.changed = j, j.label, true
		j.Last, j.BusySeconds, j.Requests = m.to, j.BusySeconds+m.seconds(), j.Requests+d.requests*m.seconds()
		j.OSTs, j.Nodes = max(j.OSTs, int(load.osts)), max(j.Nodes, d.nodes)
		j.plot(m.from, m.to, load.rates())
		j.vote(d.uid, load.rates().work()*m.seconds())
	}
	// Totals come from the servers' counts, since rates that are sampled only come near them.
	for _, counts := range s.Counts {
		for id, all := range counts.Moved {
			if j := h.open[id]; j != nil {
				for _, io := range all {
					j.Read, j.Written = j.Read+io.Read, j.Written+io.Write
				}
			}
		}
		for id, count := range counts.Operations {
			if j := h.open[id]; j != nil {
				j.Operations += count
			}
		}
	}
	h.noteBookings(s.Bookings)
	return jobs
}

func (h *History) openNewJobs(s *Sample, m *measurement) {
	// The busiest come first, in case there is no room for all.
	work := map[string]float64{}
	offer := func(id string, more float64) {
		if h.open[id] == nil {
			work[id] += more
		}
	}
	for i := range m.jobs {
		offer(m.jobs[i].ID, m.jobs[i].rates().work())
	}
	for _, counts := range s.Counts {
		for id := range counts.Moved {
			offer(id, 0)
		}
		for id := range counts.Operations {
			offer(id, 0)
		}
	}
	ids := slices.SortedFunc(maps.Keys(work), func(a, b string) int { return cmp.Or(cmp.Compare(work[b], work[a]), cmp.Compare(a, b)) })
	ids = ids[:min(len(ids), max(maxOpenJobs-len(h.open), 0))]
	earlier := h.archived(ids)
	for _, id := range ids {
		summary, found := earlier[id]
		if !found || m.from.Sub(summary.Last) > day {
			summary = Summary{Label: Label{ID: id}, First: m.from, Last: m.to}
		}
		h.open[id], h.jobsSaving.changed, h.jobsSaving.soon = newOpenJob(summary), true, true
	}
}

func (h *History) noteBookings(bookings []Booking) {
	for _, j := range h.open {
		j.booked = false
	}
	for _, b := range bookings {
		j := h.open[b.StatsID]
		if j == nil || j.booked || b.Owner != nil && j.label.UID != nil && *b.Owner != *j.label.UID {
			continue
		}
		if j.nodes != b.Nodes {
			j.nodes, j.uses = b.Nodes, nil
		}
		j.booked, j.Booking, j.label.BookedBy = true, cmp.Or(j.Booking, b.ID), cmp.Or(j.label.BookedBy, b.Owner)
	}
}

// closeIdleJobs archives the jobs that are taken to have ended.
func (h *History) closeIdleJobs() {
	var idle []*openJob
	crowded := len(h.open) > maxOpenJobs*9/10
	for _, j := range h.open {
		quiet := h.now.Sub(j.Last)
		if quiet > idleJob && !j.booked || quiet > runsOnReleased && crowded {
			idle = append(idle, j)
		}
		// A job's last seconds should not wait long to be stored.
		if quiet > 0 && quiet < longestStep && h.jobsSaving.changed {
			h.jobsSaving.soon = true
		}
	}
	slices.SortFunc(idle, func(a, b *openJob) int { return cmp.Or(a.Last.Compare(b.Last), cmp.Compare(a.ID, b.ID)) })
	for _, j := range idle {
		if h.now.Sub(j.Last) <= idleJob && len(h.open) <= maxOpenJobs*8/10 {
			break
		}
		s, into := j.summary(h.now), &h.finished
		if (Rates{s.Read, s.Written, s.Operations}).work() < slightWork {
			into = &h.slight
		}
		s.Running = false
		into.add(s.rounded())
		delete(h.open, j.ID)
		h.jobsSaving.changed = true
	}
}
