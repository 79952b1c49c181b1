package faults_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/test/testkeys"
)

// drawSetup draws a job from every dimension that a job has.
func drawSetup(r *rand.Rand) setup {
	one := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	s := setup{
		shared: r.IntN(2) == 0, state: r.IntN(4) > 0, timeout: shortTimeout,
		transport: one("quic", "tls", "tcp"), compress: one("auto", "none", "s2", "zstd"),
		memory: one("64MB", "64MB", "200MB"), threads: one("1", "2", "7"),
		key: one("", "", "0:i64le", "8:f64be:desc,0:bytes4", "97:u8:desc,3:u32le"),
	}
	s.data = []func() data{medium, large}[r.IntN(2)]
	if s.key != "" {
		s.data = dataOf(testkeys.ThreeKeys, testkeys.Typed(record.Gensort.Size, s.key), 130_000)
	}
	if s.shared {
		s.fromStore = r.IntN(2) == 0
		s.toStore = r.IntN(2) == 0
	}
	for range 2 + r.IntN(3) {
		s.shares = append(s.shares, 1+r.IntN(8))
	}
	if r.IntN(2) == 0 {
		// On local storage, a worker with no input copies its peers' runs while they sort.
		s.shares = append(s.shares, 0)
	}
	return s
}

// TestCrossings gives each such job one fault, and demands the bytes of a plain stable sort.
func TestCrossings(t *testing.T) {
	t.Parallel()
	jobs := uint64(24)
	if testing.Short() {
		jobs = 4
	}
	for job := range jobs {
		seed := *soakSeed + job
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			(&soak{Rand: rand.New(rand.NewPCG(seed, 1)), faults: 1}).run(t)
		})
	}
}
