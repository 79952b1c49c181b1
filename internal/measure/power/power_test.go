package power

import (
	"testing"
	"time"
)

func TestEachReadingHoldsUntilTheNext(t *testing.T) {
	m, zero := &Meter{first: make(chan struct{})}, time.Now()
	at := func(seconds int) time.Time { return zero.Add(time.Duration(seconds) * time.Second) }
	for i, line := range []string{"\ufeff100", "", " 200.5 W\r", "3e2 Watts", "900"} {
		if err := m.add(line, at(2*i)); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := m.Joules(at(1), at(7)); got != 3*100+2*200.5+300 || err != nil {
		t.Errorf("got %v J, %v", got, err)
	}
	if _, err := m.Joules(at(7), at(60)); err == nil {
		t.Error("a reading stood for a minute")
	}
	for _, line := range []string{"watts", "412,5", "-1", "NaN", "1.2 kW", "3 4"} {
		if m.add(line, at(9)) == nil {
			t.Errorf("%q was taken", line)
		}
	}
}
