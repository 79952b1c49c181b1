package flagvalue

import "testing"

func TestRate(t *testing.T) {
	for text, want := range map[string]float64{
		"500MB": 500e6, "2GB/s": 2e9, "1.5GiB/s": 1.5 * (1 << 30), "10Gbit/s": 1.25e9, "10 Gbps": 1.25e9,
		"400mbit": 50e6, "8 GBit/s": 1e9,
		"25G": 0, "25G/s": 0, "1.5G": 0, "2gb/s": 0, "100Mb": 0, "10Gb/s": 0, "1Tb/s": 0, "10GBps": 0, "10GBPS": 0,
		"0MB": 0, "500": 0, "-1GB": 0, "1,5GB": 0, "fast": 0,
	} {
		if got, err := ParseRate(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
}
