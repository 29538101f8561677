package job

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Gain is a plan's bandwidth over the default's. It is a range, since other jobs' load may hold firm
// or give way. The zero value is unknown, as in advice that was stored without one.
type Gain struct {
	Low  float64 `json:"low"`
	High float64 `json:"high"`
}

// String gives the range as people are shown it everywhere, such as "1.25 to 5.39 times".
func (g Gain) String() string {
	low, high := fmt.Sprintf("%.2f", g.Low), fmt.Sprintf("%.2f", g.High)
	switch {
	case g.High == 0:
		return "unknown"
	case low == high:
		return low + " times"
	}
	return low + " to " + high + " times"
}

// AnyGain is the MinGain that never abstains for want of gain, since zero stands for the default.
const AnyGain = -1

// ParseGain reads a job's own MinGain, written as "5%" or "0.05". A zero is AnyGain.
func ParseGain(text string) (float64, error) {
	number, percent := strings.CutSuffix(text, "%")
	gain, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	switch {
	case err != nil || !(gain >= 0) || math.IsInf(gain, 0):
		return 0, errors.New("give a gain of zero or more, such as 5%")
	case gain == 0:
		return AnyGain, nil
	case percent:
		return gain / 100, nil
	case gain >= 1:
		return 0, fmt.Errorf("write %g%% for a percentage, or %g%% if the share is meant", gain, 100*gain)
	}
	return gain, nil
}
