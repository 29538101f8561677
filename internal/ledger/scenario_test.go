package ledger

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"ostler.example/ostler/internal/job"
	"ostler.example/ostler/internal/osthealth"
	"ostler.example/ostler/internal/place"
	"ostler.example/ostler/internal/site"
	"ostler.example/ostler/internal/units"
)

// TestScenarios runs the files in testdata, whose README gives the commands.
func TestScenarios(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.txt")
	if len(paths) == 0 {
		t.Fatal("there are no scenarios")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			text, err := os.ReadFile(path)
			w := newWorld(t)
			w.check(err)
			for i, line := range strings.Split(string(text), "\n") {
				switch {
				case line == "" || line[0] == '#':
				case line == "---":
					w = newWorld(t)
				default:
					if got := w.run(line); got != "" {
						t.Fatalf("%s:%d: %s: but %s", path, i+1, line, got)
					}
					w.settle()
				}
			}
		})
	}
}

// run carries out a line, and says what was found if it is an expectation that fails.
func (w *world) run(line string) string {
	for pattern, command := range commands {
		if args := regexp.MustCompile("^" + pattern + "$").FindStringSubmatch(line); args != nil {
			command(w, args[1:])
			return ""
		}
	}
	for pattern, check := range checks {
		if args := regexp.MustCompile("^expect " + pattern + "$").FindStringSubmatch(line); args != nil {
			if holds, got := check(w, args[1:]); !holds {
				return fmt.Sprintf("found %v", got)
			}
			return ""
		}
	}
	return "there is no such command"
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func number(text string) float64 { return must(strconv.ParseFloat(text, 64)) }

var admin = Caller{Name: "root", Scheduler: true, Admin: true}

var commands = map[string]func(w *world, args []string){
	`wait (\S+)`:                          func(w *world, a []string) { w.wait(must(time.ParseDuration(a[0]))) },
	`book (\S+) on (\S+)(.*)`:             func(w *world, a []string) { w.book(a[0], a[1], strings.Fields(a[2])) },
	`release (\S+)`:                       func(w *world, a []string) { w.Release(w.now, w.call(a[0]), a[0]) },
	`new leader(?: with min-gain (\S+))?`: func(w *world, a []string) { w.lead(Options{MinGain: number(cmp.Or(a[0], "-1"))}) },
	`plans take (\S+) a rank`:             func(w *world, a []string) { w.perRank = must(time.ParseDuration(a[0])) },
	`the store (fails|stalls|works)`:      func(w *world, a []string) { w.storeFails, w.storeStalls = a[0] == "fails", a[0] == "stalls" },
	`the first caller of (\S+) gives up`: func(w *world, a []string) {
		w.giveUp[a[0]][0]()
		w.giveUp[a[0]] = w.giveUp[a[0]][1:]
	},
	`servers lose their rules`:    func(w *world, _ []string) { clear(w.rules) },
	`servers (ignore|take) rules`: func(w *world, a []string) { w.deaf = a[0] == "ignore" },
	`servers count exports`:       func(w *world, _ []string) { w.exports = true },
	`reports come from (all|servers|the network|nobody)`: func(w *world, a []string) {
		w.serversReport, w.networkReports = a[0] == "all" || a[0] == "servers", a[0] == "all" || a[0] == "the network"
	},
	`(\S+) writes at (\S+)(?: as (\S+))?`: func(w *world, a []string) {
		b, f := w.booking(a[0]), flow{strings.TrimSuffix(cmp.Or(a[2], a[0]), "nobody"), map[site.Resource]float64{}}
		score := must(place.Evaluate(site.NewState(w.machine), b.Spec, b.Advice))
		for _, use := range score.Bytes {
			f.load[use.Resource] = use.Share / score.Total * score.Rate * number(a[1])
		}
		w.flows[a[0]] = f
	},
	`others fill a link of (\S+)`: func(w *world, a []string) { w.fill(w.avoidableLink(w.booking(a[0]))) },
	`others fill the port of (\S+)`: func(w *world, a []string) {
		node, _ := w.machine.Node(a[0])
		w.fill(w.machine.Resource(site.KindInject, int(node)))
	},
	`others fill (.*OSTs?.*)`: func(w *world, a []string) {
		var osts []site.Resource
		for _, id := range w.pickOSTs(a[0]) {
			osts = append(osts, w.machine.Resource(site.KindOST, id))
		}
		w.fill(osts...)
	},
	`others stop`: func(w *world, _ []string) { delete(w.flows, "others") },
	`(.*OSTs?.*) turns? (\S+)`: func(w *world, a []string) {
		for _, id := range w.pickOSTs(a[0]) {
			if a[1] == "slow" {
				for other := range w.osts {
					if w.osts[other].Timings == nil {
						w.osts[other].Timings = writesTaking(0.05)
					}
				}
				w.osts[id].Timings = writesTaking(0.5)
				continue
			}
			w.osts[id].Status = site.OSTStatus(a[1])
			w.reportOST(id, w.osts[id])
		}
		w.observe()
	},
	`every OST has (\S+) free`: func(w *world, a []string) {
		for id := range w.osts {
			w.osts[id].Free = new(uint64(must(units.ParseSize(a[0]))))
			w.reportOST(id, w.osts[id])
		}
		w.observe()
	},
	`a router of (\S+) goes down`: func(w *world, a []string) {
		for _, r := range w.booking(a[0]).footprint.needs {
			if kind, id := w.machine.Identify(r); kind == site.KindRouter {
				w.down[site.RouterID(id)] = true
				break
			}
		}
		w.observe()
	},
	`(\S+) reports (\d+) files as planned`: func(w *world, a []string) {
		must(w.ReportLayouts(w.now, admin, &LayoutReport{ID: a[0], Version: 1, Reporter: "run", AsPlanned: uint32(number(a[1]))}))
	},
}

func (w *world) book(id, nodes string, options []string) {
	stem, _, _ := strings.Cut(id, ":")
	call, request := w.call(id), &Request{ID: id, StatsID: stem}
	spec := job.Spec{Filesystem: "scratch", Nodes: nodes, RanksPerNode: 2, BytesPerRank: 1 << 30, StripeCount: 1}
	for _, option := range options {
		switch key, value, _ := strings.Cut(option, "="); key {
		case "ranks":
			spec.RanksPerNode = int(number(value))
		case "stripes":
			spec.StripeCount = int(number(value))
		case "size":
			spec.BytesPerRank = must(units.ParseSize(value))
		case "writers":
			spec.Writers = int(number(value))
		case "min-gain":
			spec.MinGain = must(job.ParseGain(value))
		case "steer":
			spec.Steer = true
		case "existing":
			layout := job.Layout{OSTs: []int{int(number(value))}}
			spec.Direction, spec.StripeCount, spec.Existing = "read", 0, []job.Layout{layout, layout}
		case "uid":
			call.Caller = Caller{UID: new(uint32(number(value)))}
		case "ttl":
			request.TTL = must(time.ParseDuration(value))
		case "deadline":
			call.Deadline = w.now.Add(must(time.ParseDuration(value)))
		default:
			w.t.Fatalf("there is no option %q", key)
		}
	}
	request.Spec = spec
	w.check(request.Check())
	w.Advise(w.now, call, request)
}

// pickOSTs reads "every OST", "every other OST", "that OST", "OST N" and "an OST of JOB" as OSTIDs.
func (w *world) pickOSTs(words string) (ids []int) {
	if id, ok := strings.CutPrefix(words, "an OST of "); ok {
		w.thatOST = w.booking(id).Advice.Files[0].OSTs[0]
	} else if index, ok := strings.CutPrefix(words, "OST "); ok {
		w.thatOST = int(number(index))
	}
	for id, ost := range w.machine.OSTs {
		if words == "every OST" || (ost.Index == w.thatOST) != (words == "every other OST") {
			ids = append(ids, id)
		}
	}
	return ids
}

func (w *world) fill(resources ...site.Resource) {
	w.flows["others"] = flow{load: map[site.Resource]float64{}}
	for _, r := range resources {
		w.flows["others"].load[r] = w.machine.Bandwidth(r)
	}
}

// avoidableLink finds a link of a job whose filling would make another plan much better.
func (w *world) avoidableLink(b *booking) site.Resource {
	for _, use := range must(place.Evaluate(site.NewState(w.machine), b.Spec, b.Advice)).Bytes {
		state := site.NewState(w.machine)
		state.Load[use.Resource] = w.machine.Bandwidth(use.Resource)
		if kind, _ := w.machine.Identify(use.Resource); kind == site.KindLink &&
			must(place.Plan(w.t.Context(), state, b.Spec, place.Options{MinGain: job.AnyGain})).Predicted > 2*must(place.Evaluate(state, b.Spec, b.Advice)).Rate {
			return use.Resource
		}
	}
	w.t.Fatal("the job has no link that it could avoid")
	return 0
}

func (w *world) job(id string) Status { return must(w.Job(admin, id)) }

func ostsOf(advice *job.Advice) (indices []int) {
	for _, file := range advice.Files {
		indices = append(indices, file.OSTs...)
	}
	return indices
}

func about(got, want float64) (bool, any) { return math.Abs(got-want) <= 0.05*want, got }

// checks each return whether they hold, and what they found.
var checks = map[string]func(w *world, args []string) (bool, any){
	`(\S+) at version (\d+)(?: since (.*))?`: func(w *world, a []string) (bool, any) {
		advice := w.job(a[0]).Advice
		return advice.Version == uint64(number(a[1])) && strings.Contains(advice.Reason, a[2]), fmt.Sprint("version ", advice.Version, ": ", advice.Reason)
	},
	`(\S+) (running|released|expired|unknown)`: func(w *world, a []string) (bool, any) {
		status, _ := w.Job(admin, a[0])
		_, stored := w.stored[a[0]]
		return cmp.Or(string(status.State), "unknown") == a[1] && stored == (a[1] == "running"), fmt.Sprint(status.State, ", stored as running: ", stored)
	},
	`(\S+) refused since (.*)`: func(w *world, a []string) (bool, any) {
		return strings.Contains(fmt.Sprint(w.replies[a[0]].Err), a[1]), w.replies[a[0]].Err
	},
	`answers to (.*)`: func(w *world, a []string) (bool, any) {
		return cmp.Or(strings.Join(w.answered, " "), "nobody") == a[0], w.answered
	},
	`(\S+) (followed|abstaining) with (\d+) files`: func(w *world, a []string) (bool, any) {
		advice := w.job(a[0]).Advice
		return advice.Abstain == (a[1] == "abstaining") && len(advice.Files) == int(number(a[2])), fmt.Sprint(len(advice.Files), " files: ", advice.Reason)
	},
	`(\S+) off that OST`: func(w *world, a []string) (bool, any) {
		return !slices.Contains(ostsOf(w.job(a[0]).Advice), w.thatOST), ostsOf(w.job(a[0]).Advice)
	},
	`(\S+) and (\S+) on different OSTs`: func(w *world, a []string) (bool, any) {
		first, second := ostsOf(w.job(a[0]).Advice), ostsOf(w.job(a[1]).Advice)
		return !slices.ContainsFunc(first, func(index int) bool { return slices.Contains(second, index) }), [][]int{first, second}
	},
	`(\S+) on the nodes of its first advice`: func(w *world, a []string) (bool, any) {
		first, last := w.replies[a[0]].Advice, w.job(a[0]).Advice
		return first.Writers == last.Writers && slices.EqualFunc(first.Files, last.Files, func(a, b job.File) bool { return a.Node == b.Node }), last.Writers
	},
	`(\S+) (steered|with lost rules|unsteered)`: func(w *world, a []string) (bool, any) {
		s := w.job(a[0])
		return s.Steered == (a[1] == "steered") && s.Steered == (w.rules[a[0]] != nil) && steers(s.Advice) == (a[1] != "unsteered"), fmt.Sprint(s.Steered, s.Advice.Steering)
	},
	`(\S+) of the rate of (\S+) promised`: func(w *world, a []string) (bool, any) {
		p, _ := w.booking(a[1]).promise()
		return about(p.expected/w.job(a[1]).Advice.Predicted, number(a[0]))
	},
	`(\S+) measured at (\S+) of its prediction`: func(w *world, a []string) (bool, any) {
		s := w.job(a[0])
		return about(s.Rate()/s.Advice.Predicted, number(a[1]))
	},
	`(\S+) with (\d+) files as planned`: func(w *world, a []string) (bool, any) {
		return w.job(a[0]).AsPlanned == uint32(number(a[1])), w.job(a[0]).AsPlanned
	},
	`(\S+) with (one figure|a range) for its gain`: func(w *world, a []string) (bool, any) {
		gain := w.job(a[0]).Advice.Gain
		return gain.Low > 0 && (gain.High > 1.001*gain.Low) == (a[1] == "a range"), gain
	},
	`(\S+) predicted at (\S+)`: func(w *world, a []string) (bool, any) {
		return about(w.job(a[0]).Advice.Predicted, must(units.ParseRate(a[1])))
	},
	`nothing promised or lent`: func(w *world, _ []string) (bool, any) {
		jobs := w.Forecast().sums.jobs
		return jobs == 0 && len(w.rules) == 0, fmt.Sprint(jobs, " promises, and the rules ", w.rules)
	},
	`(\d+) reviews?`: func(w *world, a []string) (bool, any) { return w.reviews == int(number(a[0])), w.reviews },
}

// writesTaking is an interval's timings of a disk that takes so many seconds over 40 MB.
func writesTaking(seconds float64) []osthealth.Timing {
	return []osthealth.Timing{{Work: osthealth.Writes, Requests: 10, Bytes: 4e7, Seconds: seconds, Interval: reportInterval.Seconds(), Depth: 1}}
}
