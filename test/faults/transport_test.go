package faults_test

import "testing"

// The workers outlive the first master, and must follow the second to its transport.
func TestAJobResumesOnTheTransportThatItIsGiven(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		first, second, used string
		restarts            int
	}{{"auto", "auto", "quic", 0}, {"auto", "quic", "quic", 0}, {"tls", "auto", "quic", 1}} {
		t.Run(c.first+","+c.second, func(t *testing.T) {
			t.Parallel()
			j := newJob(t, setup{data: small, transport: c.first, state: true})
			held := j.startAndCommitSome()
			j.master.kill()
			j.transport = c.second
			j.resumeMaster()
			held.release()
			trial := j.everyoneSucceeds()
			if trial.Settings.Transport != c.used || (trial.TransportReason != "") != (c.second == "auto") {
				t.Errorf("got %s, since %q", trial.Settings.Transport, trial.TransportReason)
			}
			if got := trial.Workers[1].Restarts; got != c.restarts {
				t.Errorf("worker 1 began anew %d times, want %d", got, c.restarts)
			}
		})
	}
}
