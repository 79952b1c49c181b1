package main

import (
	"fmt"
	"strings"

	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/measure/report/doc"
)

// rate is a flag value that holds bytes per second.
type rate float64

// parseRate reads 500MB, 2GB/s, 25Gbit/s or 25Gbps as bytes per second. People write 25G, 25Gb/s and 25GBps for bits
// and for bytes alike, and a wrong guess would be off by a factor of eight, so it refuses those.
func parseRate(text string) (float64, error) {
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
	units, err := cli.ParseSize(size)
	if err != nil || units == 0 {
		return 0, fmt.Errorf("%q is not a rate above zero; write it like 500MB/s or 25Gbit/s", text)
	}
	if !isClear {
		return 0, fmt.Errorf("%q could mean bits or bytes; write it like 10Gbit/s or 1.25GB/s", text)
	}
	return float64(units) / unitsPerByte, nil
}

func (r *rate) Set(text string) error {
	bytesPerSecond, err := parseRate(text)
	*r = rate(bytesPerSecond)
	return err
}

func (r *rate) String() string {
	if *r == 0 {
		return ""
	}
	return doc.Bytes(float64(*r)) + "/s"
}

func (*rate) Type() string { return "RATE" }
