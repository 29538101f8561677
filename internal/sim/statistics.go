package sim

import (
	"math"
	"slices"
)

// curvePoints is how many points describe a distribution: each percentile from 0 to 100.
const curvePoints = 101

func sorted(values []float64) []float64 { return slices.Sorted(slices.Values(values)) }

// quantile returns the least of the sorted values that has at least that share of them at or below it, or 0 of none.
func quantile(values []float64, share float64) float64 {
	if len(values) == 0 {
		return 0
	}
	return values[max(int(math.Ceil(share*float64(len(values))-1e-9))-1, 0)]
}

func curve(values []float64) []float64 {
	points := make([]float64, curvePoints)
	for i := range points {
		points[i] = quantile(values, float64(i)/(curvePoints-1))
	}
	return points
}

func mean(values []float64) (sum float64) {
	for _, value := range values {
		sum += value
	}
	return sum / float64(max(len(values), 1))
}

// variation is the standard deviation over the mean, or 0 where the mean is.
func variation(values []float64) float64 {
	average, squares := mean(values), 0.0
	if average == 0 || slices.Min(values) == slices.Max(values) {
		return 0
	}
	for _, value := range values {
		squares += (value - average) * (value - average)
	}
	return math.Sqrt(squares/float64(len(values))) / average
}
