package collect

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	pb "ostler.example/ostler/proto/ostler/v1"
)

const geminiFile = "sys/devices/virtual/gni/gpcdr0/metricsets/links/metrics"

// gemini reads the bytes that arrive on each link of a Cray Gemini router. Both nodes of a Gemini
// see the same counters, so the controller takes either report, and never their sum.
type gemini struct {
	links []linkCounter
}

type linkCounter struct {
	direction string
	counter
}

func (g *gemini) collect(_ context.Context, node *Node, report *pb.Report) error {
	text, err := read(node.Root, geminiFile)
	if err != nil {
		return orAbsent(err, "there is no /"+geminiFile)
	}
	now := time.Now()
	readings, err := parseGemini(string(text))
	if err != nil {
		return inFile(geminiFile, err)
	}
	report.Links = make([]*pb.LinkRate, 0, len(readings))
	for _, reading := range readings {
		at := slices.IndexFunc(g.links, func(link linkCounter) bool { return link.direction == reading.direction })
		if at < 0 {
			at, g.links = len(g.links), append(g.links, linkCounter{direction: reading.direction})
		}
		if change, seconds, known := g.links[at].advance(reading.bytes, now); known {
			report.Links = append(report.Links, &pb.LinkRate{Direction: reading.direction, ArrivingBytesPerSecond: float64(change) / seconds})
		}
	}
	return nil
}

type linkReading struct {
	direction string
	bytes     uint64
}

// parseGemini reads lines of "<name> <value> <unit>". Sites choose the metrics, and their names
// vary, so a name is only searched for its metric and its direction. Links without lanes are left out.
func parseGemini(text string) ([]linkReading, error) {
	readings, fields := make([]linkReading, 0, 6), make([]string, 0, 4)
	var missing []string
	number, byTile := 0, false
	for line := range strings.Lines(text) {
		number++
		fields = slices.AppendSeq(fields[:0], strings.FieldsSeq(line))
		if len(fields) == 0 {
			continue
		}
		isTraffic := strings.Contains(fields[0], "traffic")
		if !isTraffic && !strings.Contains(fields[0], "recvlinkstatus") {
			continue
		}
		direction := directionIn(fields[0])
		if direction == "" {
			byTile = true
			continue
		}
		if len(fields) < 2 {
			return nil, fmt.Errorf("line %d: %s has no value", number, fields[0])
		}
		value, err := strconv.ParseUint(fields[1], 10, 64)
		switch {
		case err != nil:
			return nil, fmt.Errorf("line %d: %q is not a count", number, fields[1])
		case !isTraffic && value == 0, isTraffic && stuck(value):
			missing = append(missing, direction)
		case isTraffic && len(fields) > 2 && !slices.Contains([]string{"b", "byte", "bytes"}, strings.ToLower(strings.Trim(fields[2], "()"))):
			return nil, fmt.Errorf("line %d: traffic is in %q, not in bytes", number, fields[2])
		case isTraffic:
			readings = append(readings, linkReading{direction, value})
		}
	}
	switch {
	case len(readings) == 0 && byTile:
		return nil, absent("the counters are by tile, as on Aries, and do not say where a tile leads")
	case len(readings) == 0 && len(missing) == 0:
		return nil, absent("the traffic metric is not configured in gpcdr")
	}
	return slices.DeleteFunc(readings, func(r linkReading) bool { return slices.Contains(missing, r.direction) }), nil
}

// directionIn finds "x+" in a name such as "traffic:X+" or "X+_traffic".
func directionIn(name string) string {
	for word := range strings.FieldsFuncSeq(name, func(r rune) bool { return r == ':' || r == '_' }) {
		if len(word) > 1 && strings.ContainsAny(word[len(word)-1:], "+-") {
			return strings.ToValidUTF8(strings.ToLower(word), "?")
		}
	}
	return ""
}
