//go:build linux && cluster

package cluster

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/test/testhosts"
)

const (
	recordSize = 100
	keySize    = 10
	// share is each host's input. Random bytes keep the shuffle from shrinking.
	share = 6_000_000
)

var withToken = []string{auth.Env + "=" + token}

// job is a sort started by hand: a master on the first host, and a worker on each with "-I in -O out".
type job struct {
	*testhosts.Cluster
	t       *testing.T
	sorted  []byte
	address string
	master  *process
	workers []*process
}

func newJob(t *testing.T, options testhosts.Options) *job {
	t.Helper()
	j := &job{Cluster: newCluster(t, options), t: t}
	all := make([]byte, share*options.Hosts)
	_, _ = rand.NewChaCha8([32]byte{}).Read(all) // never fails
	for i, h := range j.Hosts {
		must(t, os.WriteFile(filepath.Join(h.Dir, "in"), all[i*share:][:share], 0o600))
	}
	records := slices.Collect(slices.Chunk(all, recordSize))
	slices.SortStableFunc(records, func(a, b []byte) int { return bytes.Compare(a[:keySize], b[:keySize]) })
	j.sorted = bytes.Join(records, nil)
	return j
}

func (j *job) startMaster(flags ...string) {
	j.t.Helper()
	line := []string{"master", fmt.Sprint(len(j.Hosts)), "--json", "result.json"}
	j.master = start(j.t, j.Hosts[0], withToken, dsort, append(line, flags...)...)
	j.address = j.master.firstLine()
	j.workers = nil
}

func (j *job) workerLine(flags ...string) []string {
	return append([]string{"worker", j.address, "-I", "in", "-O", "out"}, flags...)
}

func (j *job) startWorker(h *testhosts.Host, flags ...string) {
	j.t.Helper()
	j.workers = append(j.workers, start(j.t, h, withToken, dsort, j.workerLine(flags...)...))
}

func (j *job) start(masterFlags ...string) {
	j.t.Helper()
	j.startMaster(masterFlags...)
	for _, h := range j.Hosts {
		j.startWorker(h)
	}
}

// wantSorted waits for success, and checks that the output directories hold the right bytes and nothing else.
func (j *job) wantSorted() *resultfile.Trial {
	j.t.Helper()
	j.wantExit(0)
	var got []byte
	for _, h := range j.Hosts {
		for _, path := range j.outputOf(h) {
			content, err := os.ReadFile(path)
			must(j.t, err)
			got = append(got, content...)
		}
	}
	if !bytes.Equal(got, j.sorted) {
		j.t.Errorf("the output's %d bytes are not the %d of a stable sort", len(got), len(j.sorted))
	}
	return readTrial(j.t, filepath.Join(j.Hosts[0].Dir, "result.json"))
}

// wantFailure waits for everyone to fail and leave nothing, and returns the master's last line.
func (j *job) wantFailure() string {
	j.t.Helper()
	j.wantExit(1)
	for _, h := range j.Hosts {
		if left := j.outputOf(h); len(left) > 0 {
			j.t.Errorf("the failed job left %q on %s", left, h.Name)
		}
	}
	lines := bytes.Split(bytes.TrimSpace([]byte(j.master.stderr.String())), []byte("\n"))
	return string(lines[len(lines)-1])
}

func (j *job) wantExit(code int) {
	j.t.Helper()
	j.master.wantExit(code)
	for _, w := range j.workers {
		w.wantExit(code)
	}
}

func (j *job) outputOf(h *testhosts.Host) []string {
	paths, err := filepath.Glob(h.Path(h.Dir + "/out/*"))
	must(j.t, err)
	return paths
}

func eachTransport(t *testing.T, test func(t *testing.T, transport string)) {
	for _, transport := range []string{"quic", "tls", "tcp"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			test(t, transport)
		})
	}
}
