package main

import (
	"fmt"
	"strings"

	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/report/doc"
)

// rate is a flag value that holds bytes per second. It reads 500MB, 2GB/s, 25Gbit/s and 25Gbps.
type rate struct {
	bytesPerSecond float64
	unclear        string // the text, if it names neither bits nor bytes, as 100M and 100Mb do not
}

func (r *rate) Set(text string) error {
	text = strings.TrimSpace(text)
	if strings.HasSuffix(text, "Gb/s") || strings.HasSuffix(text, "Mb/s") || strings.HasSuffix(text, "Bps") {
		return fmt.Errorf("%q could mean bits or bytes; write it like 10Gbit/s or 1.25GB/s", text)
	}
	size, unitsPerByte := strings.TrimSuffix(strings.ToLower(text), "/s"), 1.0
	for _, bits := range []string{"bits", "bit", "bps"} {
		if rest, ok := strings.CutSuffix(size, bits); ok {
			size, unitsPerByte = rest+"b", 8
		}
	}
	units, err := cli.ParseSize(size)
	if err != nil || units == 0 {
		return fmt.Errorf("%q is not a rate above zero; write it like 500MB/s or 25Gbit/s", text)
	}
	*r = rate{bytesPerSecond: float64(units) / unitsPerByte}
	if unitsPerByte == 1 && !strings.Contains(text, "B") {
		r.unclear = text
	}
	return nil
}

func (r *rate) String() string {
	if r.bytesPerSecond == 0 {
		return ""
	}
	return doc.Bytes(r.bytesPerSecond) + "/s"
}

func (*rate) Type() string { return "RATE" }
