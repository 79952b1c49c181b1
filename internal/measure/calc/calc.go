// Package calc has the arithmetic over lists that the analysis of a result needs.
package calc

import (
	"slices"

	"github.com/aclements/go-moremath/stats"
)

// Ratio returns a/b, or zero if b is not positive. A result file has zero for a figure that is unknown.
func Ratio(a, b float64) float64 {
	if b <= 0 {
		return 0
	}
	return a / b
}

// Sample returns a value of each item, in ascending order.
func Sample[T any](items []T, value func(T) float64) *stats.Sample {
	s := &stats.Sample{Xs: make([]float64, len(items))}
	for i, item := range items {
		s.Xs[i] = value(item)
	}
	return s.Sort()
}

// Sum adds up a value of each item.
func Sum[T any](items []T, value func(T) float64) (total float64) {
	for _, item := range items {
		total += value(item)
	}
	return total
}

// Max returns the largest value, or zero if no value is positive.
func Max[T any](items []T, value func(T) float64) (largest float64) {
	for _, item := range items {
		largest = max(largest, value(item))
	}
	return largest
}

// Median returns the median value.
func Median[T any](items []T, value func(T) float64) float64 {
	return Sample(items, value).Quantile(0.5)
}

// Usual returns the median value, or zero if there are no items. Of two middle values it takes the lower, so that one
// of two items can stand out from the other.
func Usual[T any](items []T, value func(T) float64) float64 {
	if len(items) == 0 {
		return 0
	}
	return Sample(items, value).Xs[(len(items)-1)/2]
}

// Filter returns a new list of the items to keep.
func Filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

// UsualRate returns the median of the rates that are known, or zero. Of two middle rates it takes the higher, so that
// one of two parts can be slow.
func UsualRate(rates []float64) float64 {
	known := Filter(rates, func(rate float64) bool { return rate > 0 })
	if len(known) == 0 {
		return 0
	}
	slices.Sort(known)
	return known[len(known)/2]
}

// Plateau returns the upper quartile of the rates that are near the best, or zero if there are none. Many things make a
// measurement too low. The best of many is a little too high, as when a reader has caught up with its buffer.
func Plateau(rates []float64) float64 {
	const nearShare = 0.85
	best := Max(rates, func(rate float64) float64 { return rate })
	near := Filter(rates, func(rate float64) bool { return rate > 0 && rate >= nearShare*best })
	if len(near) == 0 {
		return 0
	}
	slices.Sort(near)
	return near[len(near)*3/4]
}
