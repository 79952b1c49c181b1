package forecast

import (
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/measure/resultfile/resulttest"
)

func TestAPlanTakesTheTransportThatAutoWouldChoose(t *testing.T) {
	plan := func(reason string, linkRate float64) Estimate {
		trial := resulttest.Trial(2)
		trial.TransportReason = reason
		e, err := From(resultfile.File{Trials: []resultfile.Trial{trial}}, Target{Bytes: 2e9, LinkRate: linkRate})
		if err != nil {
			t.Fatal(err)
		}
		return e
	}
	given, chosen := plan("", 3e9), plan("the workers are on one host", 3e9)
	if given.Setup.Transport != "quic" || chosen.Setup.Transport != "tls" {
		t.Errorf("planned %s where QUIC was given, and %s with auto", given.Setup.Transport, chosen.Setup.Transport)
	}
	// The shuffle took a second on each core, of which TLS leaves a quarter.
	if saved := given.Merging.CPU - chosen.Merging.CPU; saved < 0.74 || saved > 0.76 {
		t.Errorf("TLS saves %v s", saved)
	}
	if said := strings.Join(chosen.Caveats, " "); !strings.Contains(said, "auto would choose TLS") {
		t.Errorf("the caveats are %q", said)
	}
	if slow := plan("the workers are on one host", 125e6); slow.Setup.Transport != "quic" {
		t.Errorf("planned %s on a slow link", slow.Setup.Transport)
	}
}
