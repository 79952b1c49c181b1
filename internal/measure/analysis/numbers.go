package analysis

import (
	"slices"

	"github.com/aclements/go-moremath/stats"
)

// over divides, and gives zero if the divisor is unknown.
func over(a, b float64) float64 {
	if b <= 0 {
		return 0
	}
	return a / b
}

// Sample returns a value of each item, in order of size.
func Sample[T any](items []T, value func(T) float64) *stats.Sample {
	s := &stats.Sample{Xs: make([]float64, len(items))}
	for i, item := range items {
		s.Xs[i] = value(item)
	}
	return s.Sort()
}

func sum[T any](items []T, value func(T) float64) (total float64) {
	for _, item := range items {
		total += value(item)
	}
	return total
}

// most returns the largest value, or zero.
func most[T any](items []T, value func(T) float64) (largest float64) {
	for _, item := range items {
		largest = max(largest, value(item))
	}
	return largest
}

// usual returns the median, and of the middle two the lower, so that one of two can stand out.
func usual[T any](items []T, value func(T) float64) float64 {
	if len(items) == 0 {
		return 0
	}
	return Sample(items, value).Xs[(len(items)-1)/2]
}

func filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}
