package main

import "testing"

func TestRate(t *testing.T) {
	for text, want := range map[string]float64{
		"500MB": 500e6, "2gb/s": 2e9, "1.5G": 1.5e9, "10Gbit/s": 1.25e9, "10 Gbps": 1.25e9, "400mbit": 50e6,
		"10Gb/s": 0, "10GBps": 0, "0MB": 0, "500": 0, "-1GB": 0, "1,5GB": 0, "fast": 0,
	} {
		var got rate
		if err := got.Set(text); got.bytesPerSecond != want || (err != nil) != (want == 0) {
			t.Errorf("%q: got %v, %v; want %v", text, got, err, want)
		}
	}
}
