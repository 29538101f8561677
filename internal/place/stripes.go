package place

import (
	"cmp"
	"errors"
	"slices"

	"ostler.example/ostler/internal/job"
)

// nearlyAll is the share of the best bandwidth that is good enough for a plan with fewer stripes.
const nearlyAll = 0.99

// maxChosenStripes bounds the stripes of a job whose count is chosen, unless it has more files than that.
// By then every OST of a large file system has many.
const maxChosenStripes = 20_000

// option is a shape that the job might take.
type option struct {
	shape
	// ceiling is the bandwidth that storage and the nodes' ports allow it; it is 0 if the files do not fit.
	ceiling float64
	problem *problem // once the ceiling or a trial has needed it
	trial   *trial
	failure error
	work    int64 // that the trial took, but for tracing routes
}

// chooseShape finds the fewest stripes that get nearly all of the bandwidth that any count does.
func (p *planner) chooseShape() (trial, error) {
	if count := p.usualStripes; !p.shared() && count > 0 && count <= min(p.maxStripes(), p.usableCount()) {
		t, err := p.try(p.newProblem(p.shapeOf(count), p.ports), 1)
		if _, impossible := errors.AsType[*job.Fault](err); !impossible {
			return t, err
		}
	}
	if !p.shared() {
		// One stripe is often enough, and finding out gives a bound that spares other trials.
		first := p.newProblem(p.shapeOf(1), p.ports)
		if p.files >= maxChosenStripes/2 && first.storageTime != never {
			return p.try(first, 1)
		}
		return p.bestOption(p.separateOptions(first))
	}
	if err := p.fixWriters(); err != nil {
		return trial{}, err
	}
	return p.bestOption(p.sharedOptions())
}

func (p *planner) ceiling(problem *problem) float64 {
	return problem.rate(problem.floor()) / p.contention(p.fileSize(), problem.shape)
}

// separateOptions lists stripe counts for files of one rank each.
func (p *planner) separateOptions(first *problem) []*option {
	options := []*option{{shape: first.shape, ceiling: p.ceiling(first), problem: first}}
	if options[0].ceiling >= p.bound.rate*nearlyAll && first.stripes >= p.usableCount() {
		return options
	}
	smallest := max(p.spec.TransferSize, 1<<20)
	most := int(min(int64(min(p.maxStripes(), p.usableCount(), max(maxChosenStripes/p.files, 2))), p.spec.BytesPerRank/smallest))
	for count := 2; count <= most; count++ {
		options = append(options, &option{shape: p.shapeOf(count), ceiling: -1})
		if count >= 16 && count < most {
			count = min(count+count/8, most) - 1
		}
	}
	return options
}

// sharedOptions lists a shape for each count that is worth a trial. Each keeps a rank on as few OSTs as can be.
func (p *planner) sharedOptions() (options []*option) {
	_, ranks := p.fileRanks(0)
	most := min(p.maxStripes(), max(p.usableCount()/p.files, 1))
	perOST, _ := p.stacking(shape{count: most})
	if p.fs.Overstriping && p.files == 1 {
		most = p.maxStripes()
	}
	// Space and streams aside, the time for a number of stripes does not depend on their size.
	times := p.soonestFirst(p.allLevels(limits{unit: 1, perOST: perOST}, p.streamsOf(p.shapeOf(most))))
	size := p.wholeStripeSize()
	top := 0.0
	for count := 1; count <= most && times.at(p.files*count) != never; count++ {
		s := shape{count, size}
		if !p.spec.Strided {
			s = p.shapeOf(count)
			if s.size != size && (s.size < 1<<20 || p.fileSize()/s.size < int64(count)) {
				break
			}
		} else if int64(count) > p.fileSize()/size {
			break
		}
		seconds := max(times.at(p.files*count)*float64(p.unit(s)), p.ports)
		o := &option{shape: s, ceiling: float64(p.total()) / seconds / p.contention(p.fileSize(), s)}
		even := max(times.at(p.files*count)*float64(p.fileSize())/float64(count), p.ports)
		p.evenCeiling = max(p.evenCeiling, float64(p.total())/even/p.contention(p.fileSize(), s))
		tidy := p.fileSize()%(s.size*int64(count)) == 0
		switch {
		case p.spec.Strided && ranks%count != 0 && count%ranks != 0 && o.ceiling < 1.2*top:
			continue // it would put every rank on many OSTs for little gain
		case !tidy && o.ceiling <= top:
			continue
		}
		options, top = append(options, o), max(top, o.ceiling)
	}
	if len(options) == 0 {
		options = append(options, &option{shape: shape{1, size}, ceiling: -1})
	}
	return options
}

// bestOption tries few of many options. It starts with the fewest stripes that storage would allow nearly
// all of the bound, goes down for as long as that loses nothing, and else up for as long as that gains.
func (p *planner) bestOption(options []*option) (trial, error) {
	slices.SortStableFunc(options, func(a, b *option) int { return cmp.Compare(a.count, b.count) })
	c := chooser{planner: p, options: options, share: 0.4, stop: p.work + p.budget(p.weight())/2}
	end := p.work + p.budget(p.weight())
	if len(options) == 1 {
		c.share = 1
	}
	if p.shared() {
		c.share, c.stop = 0.1, p.work+p.budget(p.weight())/5 // the rest is for refine
	}
	at := c.firstAbove(0, p.bound.rate*nearlyAll)
	if at < 0 {
		at = max(c.firstAbove(0, c.highestCeiling()*nearlyAll), 0)
	}
	if !p.shared() && at > 0 {
		at = c.narrowed(at)
	}
	c.try(at)
	c.descend()
	c.ascend(at)
	if p.shared() {
		c.refine(end)
	}
	if chosen := c.chosen(); chosen != nil && c.fatal == nil {
		return *chosen.trial, nil
	}
	return trial{}, cmp.Or(c.fatal, c.fault)
}

// narrowed returns the option to start with, given the one that storage asks for. Where the network is the limit
// far fewer stripes will do, and their search is shorter.
func (c *chooser) narrowed(at int) int {
	// A search seldom gets this many times the bandwidth of a dealt plan. If it does, ascend goes on from there.
	const searchGain = 3
	dealt, isBest := c.tryDealing(c.problemOf(at))
	if isBest {
		return at
	}
	aim := never
	if dealt.plan != nil {
		aim = searchGain * c.rateOf(dealt)
	}
	// One stripe is quick to try, and its bound may show what the network allows.
	if c.ceilingOf(0) > 0 && (c.files*c.options[at].count > 2000 || dealt.plan != nil && c.rateOf(dealt) < c.ceilingOf(0)) {
		c.try(0)
	}
	if fewer := c.firstAbove(0, min(aim, c.bound.rate*nearlyAll)); fewer >= 0 {
		return fewer
	}
	return at
}

// descend bisects the options below the chosen one that storage would allow to do as well.
// It makes one trial even if the work is spent, since fewer stripes cost less to plan.
func (c *chooser) descend() {
	for low, tried := 0, 0; tried < 5 && (c.mayTry() || tried == 0 && c.fatal == nil); tried++ {
		chosen := c.chosen()
		var open []int
		for i := low; i < len(c.options) && c.options[i] != chosen; i++ {
			o := c.options[i]
			if o.trial == nil && o.failure == nil && c.mightReach(i, c.rate*nearlyAll) && c.ceilingOf(i) > 0 {
				open = append(open, i)
			}
		}
		if len(open) == 0 {
			return
		}
		at := open[(len(open)-1)/3]
		if c.try(at); c.chosen() != c.options[at] {
			low = at + 1
		}
	}
}

// ascend tries options above an index while the rate is short of the bound, until two have gained nothing.
func (c *chooser) ascend(at int) {
	for misses := 0; misses < 2 && c.rate < c.bound.rate*nearlyAll && c.mayTry(); {
		// So near a bound that the network sets, several times the stripes cost most of the search and gain nothing.
		if misses > 0 && !c.shared() && c.spec.Effort <= DefaultEffort && c.bound.why == boundByNetwork && c.rate > 0.97*c.bound.rate {
			return
		}
		next := at + 1
		for next < len(c.options)-1 && c.options[next].count < c.options[at].count*(2+2*misses) && c.rate < c.ceilingOf(at)*nearlyAll {
			next++ // the network is the limit, and a few more stripes would not change that
		}
		if at = c.firstAbove(next, c.rate/nearlyAll); at < 0 {
			return
		}
		before := c.rate
		if c.try(at); c.rate*nearlyAll <= before {
			misses++
		}
	}
}

// chooser keeps the trials of one job's options.
type chooser struct {
	*planner
	options []*option
	share   float64 // of the budget, for the next trial
	stop    int64   // the count of work after which no trial starts
	rate    float64 // the best so far
	// roomy has the times that storage would need if free space set no limits. They serve all counts.
	roomy *filling
	// fault is why the first option failed; fatal ends the search.
	fault, fatal error
}

func (c *chooser) mayTry() bool { return c.fatal == nil && (c.work < c.stop || c.rate == 0) }

func (c *chooser) problemOf(i int) *problem {
	o := c.options[i]
	if o.problem == nil {
		o.problem = c.newProblem(o.shape, c.ports)
	}
	return o.problem
}

func (c *chooser) ceilingOf(i int) float64 {
	o := c.options[i]
	if o.ceiling < 0 {
		o.ceiling = c.ceiling(c.problemOf(i))
	}
	return o.ceiling
}

func (c *chooser) highestCeiling() (highest float64) {
	for i := range slices.Backward(c.options) {
		if c.mightReach(i, highest*(1+tolerance)) {
			highest = c.ceilingOf(i)
		}
	}
	return highest
}

// mightReach reports whether an option's ceiling reaches a rate. Finding a ceiling takes a pass over the option's
// stripes, so it first asks whether the option would reach the rate if every OST had room.
func (c *chooser) mightReach(i int, rate float64) bool {
	if o := c.options[i]; o.ceiling < 0 {
		if c.roomy == nil {
			c.roomy = c.soonestFirst(c.allLevels(limits{unit: 1, perOST: c.files}, c.streamsOf(o.shape)))
		}
		seconds := max(c.roomy.at(c.files*o.count)*float64(c.unit(o.shape)), c.ports)
		if float64(c.total())/seconds/c.contention(c.fileSize(), o.shape) < rate*(1-tolerance/2) {
			return false
		}
	}
	return c.ceilingOf(i) >= rate
}

// firstAbove returns the first option from an index on whose ceiling reaches a rate, or -1.
func (c *chooser) firstAbove(from int, rate float64) int {
	for i := from; i < len(c.options); i++ {
		if c.mightReach(i, rate) {
			return i
		}
	}
	return -1
}

func (c *chooser) try(i int) {
	o := c.options[i]
	if c.ceilingOf(i); o.trial != nil || o.failure != nil {
		c.fault = cmp.Or(c.fault, o.failure)
		return
	}
	problem, before := c.problemOf(i), c.work-c.tracing
	t, err := c.planner.try(problem, c.shareOfRanks(problem, c.share))
	o.work = c.work - c.tracing - before
	c.work += int64(20*t.score.crossed + 100*c.weight())
	c.share = max(c.share*0.6, c.leastShare())
	if _, isFault := errors.AsType[*job.Fault](err); isFault {
		o.failure, c.fault = err, cmp.Or(c.fault, err)
	} else if c.fatal = err; err == nil {
		o.trial, c.rate = &t, max(c.rate, c.rateOf(t.scored))
	}
}

// leastShare is the share of the budget that late trials get. A shared file has more of them.
func (c *chooser) leastShare() float64 {
	if c.shared() {
		return 0.04
	}
	return 0.1
}

// shareOfRanks scales a share of a problem's budget to follow the job's ranks rather than its stripes,
// since there are several trials. A stripe that several ranks share costs as much to move as theirs would.
func (c *chooser) shareOfRanks(problem *problem, share float64) float64 {
	most := c.budget(problem.stripes)
	if c.shared() {
		most = c.budget(c.files * c.maxStripes())
	}
	return float64(share * (float64(min(c.budget(c.weight()), most)) / float64(c.budget(problem.stripes))))
}

// chosen returns the option with the fewest stripes among those that get nearly the best rate, or nil.
func (c *chooser) chosen() *option {
	for _, o := range c.options {
		if o.trial != nil && c.rateOf(o.trial.scored) >= c.rate*nearlyAll {
			return o
		}
	}
	return nil
}
