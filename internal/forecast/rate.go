package forecast

import (
	"fmt"
	"strings"

	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/report/doc"
)

// Rate is a flag value that holds bytes per second. It reads 500MB, 2GB/s, 25Gbit/s and 25Gbps.
type Rate float64

func (r *Rate) Set(text string) error {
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
	*r = Rate(float64(units) / unitsPerByte)
	return nil
}

func (r *Rate) String() string {
	if *r == 0 {
		return ""
	}
	return doc.Bytes(float64(*r)) + "/s"
}

func (*Rate) Type() string { return "RATE" }
