package doc

import (
	"fmt"
	"math"

	"github.com/dustin/go-humanize"
)

// The functions here return an empty string for a figure that is unknown, as a division by zero
// leaves it, or that no real trial could give.
func known(value float64) bool { return math.Abs(value) < 1e21 }

// Number returns value with three significant digits, or more if its whole part has more.
func Number(value float64) string {
	switch size := math.Abs(value); {
	case !known(value):
		return ""
	case size >= 99.95:
		return humanize.Commaf(math.Round(value))
	case size >= 9.995:
		return fmt.Sprintf("%.1f", value)
	case size >= 0.9995, size == 0:
		return fmt.Sprintf("%.2f", value)
	}
	return fmt.Sprintf("%.*f", min(2-int(math.Floor(math.Log10(math.Abs(value)))), 9), value)
}

// Seconds returns a time for a column of seconds, with as many decimals as suit the longest time
// in it, so that the points line up.
func Seconds(value, longest float64) string {
	switch {
	case !known(value):
		return ""
	case longest >= 1000:
		return fmt.Sprintf("%.0f", value)
	case longest >= 100:
		return fmt.Sprintf("%.1f", value)
	case longest >= 2:
		return fmt.Sprintf("%.2f", value)
	}
	return fmt.Sprintf("%.3f", value)
}

// Duration returns a time with its unit.
func Duration(seconds float64) string {
	switch {
	case !known(seconds):
		return "an unknown time"
	case seconds >= 2*3600:
		return Number(seconds/3600) + " h"
	case seconds >= 600:
		return Number(seconds/60) + " min"
	}
	return Number(seconds) + " s"
}

// Bytes returns a size in decimal units.
func Bytes[T int64 | float64](size T) string {
	if size < 0 || float64(size) >= math.MaxUint64 || !known(float64(size)) {
		return ""
	}
	return humanize.BytesN(uint64(size), 3)
}

// MB returns a rate in bytes per second as a number of decimal megabytes, or nothing for zero.
func MB(rate float64) string {
	if rate <= 0 {
		return ""
	}
	return Number(rate / 1e6)
}

// Bits returns a rate in bits per second with its unit, as links are sold.
func Bits[T int64 | float64](rate T) string { return humanize.SIWithDigits(float64(rate), 1, "bit/s") }

// Percent returns a share of one as a whole percentage.
func Percent(share float64) string {
	if !known(share) {
		return ""
	}
	return fmt.Sprintf("%.0f%%", 100*share)
}
