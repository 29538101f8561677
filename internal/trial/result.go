package trial

import (
	"fmt"
	"io"
	"math"
	"slices"
	"text/tabwriter"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	"ostler.example/ostler/internal/job"
)

// Outcome is a verdict in a word, for scripts.
type Outcome string

// The outcomes.
const (
	AdviceWins   Outcome = "advice-wins"
	PlainEnough  Outcome = "plain-is-enough"
	PlainWins    Outcome = "plain-wins"
	AdviceLoses  Outcome = "advice-loses"
	NoDifference Outcome = "no-difference"
	TooFewRounds Outcome = "too-few-rounds"
)

// Result is a whole trial. Its JSON form is a public interface.
type Result struct {
	Rounds []Round `json:"rounds"`
	Times  []Times `json:"times"`
	// Ratios is empty if the outcome is TooFewRounds.
	Ratios       []Ratio `json:"ratios"`
	PlainCommand string  `json:"plain_command"`
	Abstained    bool    `json:"abstained"`
	Outcome      Outcome `json:"outcome"`
	Verdict      string  `json:"verdict"`
}

// Times sums up one way's timed rounds, in seconds.
type Times struct {
	Way    Way `json:"way"`
	Rounds int `json:"rounds"`
	// Mean is the geometric mean, so that the ratio of two is the one that has the interval.
	Mean    float64 `json:"mean_seconds"`
	Fastest float64 `json:"fastest_seconds"`
	Slowest float64 `json:"slowest_seconds"`

	logs []float64
}

// Ratio is how many times as fast one way was as another, with its 95% interval.
type Ratio struct {
	Way   Way      `json:"way"`
	Over  Way      `json:"over"`
	Ratio float64  `json:"ratio"`
	Low   float64  `json:"low"`
	High  float64  `json:"high"`
	Model job.Gain `json:"modelled,omitzero"`
}

func (r Ratio) String() string {
	over := map[Way]string{Default: "the default", Plain: "plain striping"}[r.Over]
	return fmt.Sprintf("%.2f times as fast as with %s (%.2f to %.2f)", r.Ratio, over, r.Low, r.High)
}

func summarize(rounds []Round, advice *job.Advice, plain job.Plain) *Result {
	result := &Result{Rounds: append([]Round{}, rounds...), Ratios: []Ratio{}, PlainCommand: plain.Command, Abstained: advice.Abstain}
	for _, way := range ways {
		result.Times = append(result.Times, timesOf(rounds, way))
	}
	if at := slices.IndexFunc(result.Times, func(t Times) bool { return t.Rounds < 2 }); at >= 0 {
		result.Outcome, result.Verdict = TooFewRounds, fmt.Sprintf("No verdict, since fewer than two %s rounds were timed.", ways[at])
		return result
	}
	// A controller's state moves, so the model's range spans all the advice that was followed.
	model, laidOut := advice.Gain, 0
	for _, round := range rounds {
		if round.model.High > 0 {
			model = job.Gain{Low: min(model.Low, round.model.Low), High: max(model.High, round.model.High)}
		}
		laidOut += round.laidOut
	}
	if advice.Abstain && laidOut == 0 {
		model = job.Gain{Low: 1, High: 1}
	}
	var overPlain job.Gain
	if plain.Gain.Low > 0 {
		low, high := model.Low/plain.Gain.Low, model.High/plain.Gain.High
		overPlain = job.Gain{Low: min(low, high), High: max(low, high)}
	}
	byDefault, byPlain, byAdvice := result.Times[0], result.Times[1], result.Times[2]
	result.Ratios = []Ratio{compare(byPlain, byDefault, plain.Gain), compare(byAdvice, byDefault, model), compare(byAdvice, byPlain, overPlain)}
	result.Outcome, result.Verdict = result.judge(laidOut > 0)
	return result
}

func timesOf(rounds []Round, way Way) Times {
	t := Times{Way: way}
	for _, round := range rounds {
		if round.Way == way && round.timed() {
			t.logs = append(t.logs, math.Log(round.Seconds))
		}
	}
	t.Rounds = len(t.logs)
	if t.Rounds > 0 {
		t.Mean, t.Fastest, t.Slowest = math.Exp(stat.Mean(t.logs, nil)), math.Exp(slices.Min(t.logs)), math.Exp(slices.Max(t.logs))
	}
	return t
}

// compare gives Welch's interval for the difference of the mean logarithms. It does not assume equal spreads,
// since the default's luck with OSTs is a spread that advice lacks.
func compare(way, over Times, model job.Gain) Ratio {
	m, n := float64(way.Rounds), float64(over.Rounds)
	a, b := stat.Variance(way.logs, nil)/m, stat.Variance(over.logs, nil)/n
	margin := 1.0
	if a+b > 0 {
		student := distuv.StudentsT{Sigma: math.Sqrt(a + b), Nu: (a + b) * (a + b) / (a*a/(m-1) + b*b/(n-1))}
		margin = math.Exp(student.Quantile(0.975))
	}
	ratio := over.Mean / way.Mean
	return Ratio{Way: way.Way, Over: over.Way, Ratio: ratio, Low: ratio / margin, High: ratio * margin, Model: model}
}

// judge claims only what an interval shows. Advice that laid out no file has only luck to its credit.
func (r *Result) judge(laidOut bool) (Outcome, string) {
	plain, advice, overPlain := r.Ratios[0], r.Ratios[1], r.Ratios[2]
	switch {
	case plain.Low > 1 && (overPlain.High < 1 || !laidOut):
		return PlainWins, fmt.Sprintf("Plain striping wins: with `%s` the command was %s, and advice did not match that.", r.PlainCommand, plain)
	case !laidOut:
		return NoDifference, "No difference: advice changed no file's layout, and plain striping was not measurably faster."
	case advice.Low > 1 && overPlain.Low > 1:
		return AdviceWins, fmt.Sprintf("Advice wins: the command was %s, and %s.", advice, overPlain)
	case plain.Low > 1:
		return PlainEnough, fmt.Sprintf("Plain striping is enough: with `%s` the command was %s, and advice was not measurably faster.", r.PlainCommand, plain)
	case advice.Low > 1:
		return AdviceWins, fmt.Sprintf("Advice wins: the command was %s, though not measurably faster than with plain striping.", advice)
	case advice.High < 1:
		return AdviceLoses, fmt.Sprintf("Advice loses: the command was only %s.", advice)
	case overPlain.Low > 1:
		return NoDifference, fmt.Sprintf("No difference from the default was measured, though with advice the command was %s.", overPlain)
	}
	return NoDifference, fmt.Sprintf("No difference was measured: with advice the command was %s, and a higher --repeat would narrow that interval.", advice)
}

// Print writes the result for people.
func (r *Result) Print(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "LAYOUT\tROUNDS\tMEAN\tFASTEST\tSLOWEST")
	for _, t := range r.Times {
		fmt.Fprintf(table, "%s\t%d\t%s\t%s\t%s\n", t.Way, t.Rounds, seconds(t.Mean), seconds(t.Fastest), seconds(t.Slowest))
	}
	if len(r.Ratios) > 0 {
		fmt.Fprintln(table, "\nSPEED\tMEASURED\t95% INTERVAL\tMODELLED")
	}
	for _, ratio := range r.Ratios {
		fmt.Fprintf(table, "%s over %s\t%.2f\t%.2f to %.2f\t%s\n", ratio.Way, ratio.Over, ratio.Ratio, ratio.Low, ratio.High, ratio.Model)
	}
	fmt.Fprintf(table, "\n%s\n", r.Verdict)
	return table.Flush()
}

func seconds(s float64) string {
	switch {
	case s == 0:
		return "-"
	case s < 1:
		return fmt.Sprintf("%.3f s", s)
	}
	return fmt.Sprintf("%.2f s", s)
}
