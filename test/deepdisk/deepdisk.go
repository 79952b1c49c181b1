// Package deepdisk stands in for a device that is fast only when it has many requests, as an array of NVMe drives is.
package deepdisk

import (
	"sync/atomic"
	"testing"
	"time"
)

// The device takes Latency for any request, and serves Depth of them at once.
const (
	Latency = 2 * time.Millisecond
	Depth   = 64
)

// Device belongs to one synctest bubble, whose clock moves only while the device works.
type Device struct {
	op     string
	slots  chan struct{}
	served atomic.Int64
}

// New returns a device that holds up the operation op, which is "read" or "write".
func New(op string) *Device { return &Device{op: op, slots: make(chan struct{}, Depth)} }

// Serve is a disk.FS's Fault.
func (d *Device) Serve(op, _ string) error {
	if op == d.op {
		d.slots <- struct{}{}
		time.Sleep(Latency)
		d.served.Add(1)
		<-d.slots
	}
	return nil
}

// WantBusy does work twice: first so that dsort can find the device's depth, and then against the clock. It fails the
// test unless the device then reaches 90% of its rate.
func (d *Device) WantBusy(t *testing.T, work func() error) {
	t.Helper()
	var share float64
	for range 2 {
		start, before := time.Now(), d.served.Load()
		if err := work(); err != nil {
			t.Fatal(err)
		}
		share = float64(d.served.Load()-before) / Depth * float64(Latency) / float64(time.Since(start))
		t.Logf("%d requests at %.0f%% of the device's rate", d.served.Load()-before, 100*share)
	}
	if share >= 0.9 {
		return
	}
	t.Errorf("the device reached %.0f%% of its rate", 100*share)
}
