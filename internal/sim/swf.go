package sim

import (
	"math"
	"strconv"
	"strings"

	"ostler.example/ostler/internal/textfile"
)

// MaxTraceJobs is the most jobs that a trace may hold.
const MaxTraceJobs = 100_000

// Trace is a record of the jobs that a machine ran.
type Trace struct {
	Name string
	Jobs []TraceJob
	// Skipped counts the jobs that never ran.
	Skipped int
}

// TraceJob is one job of a trace. Times are seconds.
type TraceJob struct {
	Line, Nodes     int
	Start, Duration float64
}

// ParseSWF reads a trace in the Standard Workload Format, as textfile.Clean leaves it. SWF counts processors;
// with perNode at 0, the header's MaxProcs over its MaxNodes says how many make a node, or else one does.
func ParseSWF(name string, text []byte, perNode int) (*Trace, error) {
	trace, header, line := &Trace{Name: name}, map[string]int{}, 0
	for row := range strings.Lines(string(text)) {
		line++
		row, comment, _ := strings.Cut(row, ";")
		if key, value, ok := strings.Cut(comment, ":"); ok {
			if words := strings.Fields(value); len(words) > 0 {
				header[strings.TrimSpace(key)], _ = strconv.Atoi(words[0]) // 0, as if absent, for the header's prose
			}
		}
		fields := strings.Fields(row)
		if len(fields) == 0 {
			continue
		}
		if len(fields) < 5 {
			return nil, textfile.Errorf(name, line, "a job needs at least five fields apart by spaces: number, submit time, wait, run time and processors; is this SWF?")
		}
		var numbers [8]float64
		for i, field := range fields[:min(len(fields), len(numbers))] {
			number, err := strconv.ParseFloat(field, 64)
			if err != nil || !(math.Abs(number) < 1e12) {
				return nil, textfile.Errorf(name, line, "field %d is %.20q; write a number, or -1 for unknown", i+1, field)
			}
			numbers[i] = number
		}
		submitted, waited, ran, processors := numbers[1], numbers[2], numbers[3], numbers[4]
		if processors < 1 {
			processors = numbers[7] // as requested
		}
		switch {
		case ran <= 0 || processors < 1 || submitted < 0:
			trace.Skipped++
		case len(trace.Jobs) == MaxTraceJobs:
			return nil, textfile.Errorf(name, line, "a trace may hold %d jobs; cut it here", MaxTraceJobs)
		default:
			trace.Jobs = append(trace.Jobs, TraceJob{line, int(processors), submitted + max(waited, 0), ran})
		}
	}
	if len(trace.Jobs) == 0 {
		return nil, textfile.Errorf(name, max(line, 1), "the trace has no job that ran; a job needs a run time and processors above 0")
	}
	if perNode == 0 && header["MaxNodes"] > 0 {
		perNode = header["MaxProcs"] / header["MaxNodes"]
	}
	perNode = max(perNode, 1)
	for i := range trace.Jobs {
		trace.Jobs[i].Nodes = (trace.Jobs[i].Nodes + perNode - 1) / perNode
	}
	return trace, nil
}
