package flagvalue

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"

	"github.com/dsort/dsort/internal/mem"
)

// ParseSize reads a size such as 100MB, 1.5GB, 4G or 64MiB. The unit is required.
func ParseSize(text string) (int64, error) {
	// The library drops commas, which would turn 1,5GB into 15GB.
	if strings.Contains(text, ",") {
		return 0, fmt.Errorf("size %q has a comma; write it like 1.5GB or 1500MB", text)
	}
	// ParseBytes goes through a float, in which 4.1MB is a little short.
	size, err := humanize.ParseBigBytes(strings.TrimSpace(text))
	switch {
	case err != nil || !size.IsInt64():
		return 0, fmt.Errorf("%q is not a size; write it like 100MB, 1.5GB or 64MiB", text)
	case !strings.ContainsFunc(text, unicode.IsLetter):
		return 0, fmt.Errorf("size %q needs a unit, such as MB or GB", text)
	}
	return size.Int64(), nil
}

// ParseMemory reads the value of --memory.
func ParseMemory(text string) (int64, error) {
	size, err := ParseSize(text)
	if err == nil && size < mem.MinBudget {
		err = errors.New("that is too little; give at least 64MB")
	}
	return size, err
}

// ParseRate reads 500MB, 2GB/s, 25Gbit/s or 25Gbps as bytes per second. People write 25G, 25Gb/s and 25GBps for bits
// and for bytes alike, and a wrong guess would be off by a factor of eight, so it refuses those.
func ParseRate(text string) (float64, error) {
	text = strings.TrimSpace(text)
	size := strings.TrimSuffix(strings.ToLower(text), "/s")
	unitsPerByte := 1.0
	isClear := strings.Contains(text, "B")
	for _, bits := range []string{"bits", "bit", "bps"} {
		if number, isBits := strings.CutSuffix(size, bits); isBits {
			size = number + "b"
			unitsPerByte = 8
			isClear = bits != "bps" || !strings.Contains(text, "B")
		}
	}
	units, err := ParseSize(size)
	if err != nil || units == 0 {
		return 0, fmt.Errorf("%q is not a rate above zero; write it like 500MB/s or 25Gbit/s", text)
	}
	if !isClear {
		return 0, fmt.Errorf("%q could mean bits or bytes; write it like 10Gbit/s or 1.25GB/s", text)
	}
	return float64(units) / unitsPerByte, nil
}

// ParsePercent reads a percentage, with or without its sign.
func ParsePercent(text string) (float64, error) {
	percent, err := strconv.ParseFloat(strings.Trim(text, " %"), 64)
	if err != nil || !(percent >= 0) || math.IsInf(percent, 0) {
		return 0, fmt.Errorf("%q is not a percentage of 0 or more; write it like 5 or 2.5%%", text)
	}
	return percent, nil
}

func parsePrice(text string) (float64, error) {
	price, err := strconv.ParseFloat(text, 64)
	if err != nil || !(price >= 0) || math.IsInf(price, 0) {
		return 0, errors.New("that is not a price; write it like 0.005")
	}
	return price, nil
}

func parseTimeout(text string) (time.Duration, error) {
	timeout, err := time.ParseDuration(text)
	if err != nil || timeout <= 0 {
		return 0, fmt.Errorf("%q is not a time; write it like 500ms, 30s or 10m", text)
	}
	return timeout, nil
}

// ParseInt reads a whole number in decimal.
func ParseInt(text string) (int, error) {
	n, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil {
		return 0, fmt.Errorf("%q is not a whole number", text)
	}
	return n, nil
}

var leadingZeros = regexp.MustCompile(`^([+-]?)0+(\d)`)

// Decimal drops the leading zeros that pflag would take for octal. A base that is spelt out, as in 0x10, stays.
func Decimal(text string) (string, error) {
	text = leadingZeros.ReplaceAllString(strings.TrimSpace(text), "$1$2")
	switch _, err := strconv.ParseInt(text, 0, 64); {
	case errors.Is(err, strconv.ErrRange):
		return "", errors.New("that number is too large")
	case err != nil:
		return "", errors.New("write a whole number, like 16")
	}
	return text, nil
}

// Among returns a function that reads one of the choices, in any letter case.
func Among[T ~string](choices []T) func(string) (T, error) {
	return func(text string) (T, error) {
		choice := T(strings.ToLower(strings.TrimSpace(text)))
		if !slices.Contains(choices, choice) {
			return "", fmt.Errorf("%q is not one of %s", text, joinChoices(choices, ", "))
		}
		return choice, nil
	}
}

func joinChoices[T ~string](choices []T, separator string) string {
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
	}
	return strings.Join(names, separator)
}
