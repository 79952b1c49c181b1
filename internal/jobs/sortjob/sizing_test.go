package sortjob_test

import (
	"bytes"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/engine/master"
	"github.com/dsort/dsort/internal/jobs/sizing"
	"github.com/dsort/dsort/internal/jobs/sortjob"
	"github.com/dsort/dsort/test/testkeys"
)

// A range that a peer is sent is counted as a read, and a request has at least one.
func TestReadsAreLargeInARealJob(t *testing.T) {
	data := make([]byte, 280e6)
	check(t, gensort.Fill(data, gensort.Binary, gensort.Number{}))
	workers, _ := localWorkers(t, t.TempDir(), data[:len(data)/2], data[len(data)/2:])
	var mu sync.Mutex
	var reads []int
	opens := 0
	for i := range workers {
		workers[i].Memory = 200e6
		workers[i].OnRead = func(path string, bytes int) {
			mu.Lock()
			defer mu.Unlock()
			if strings.Contains(path, "/run-") {
				reads = append(reads, bytes)
			}
		}
		workers[i].Fault = func(op, path string) error {
			mu.Lock()
			defer mu.Unlock()
			if (op == "open" || op == "create") && strings.Contains(path, "/run-") {
				opens++
			}
			return nil
		}
	}
	bounds := sizing.DefaultGrain
	bounds.MinChunk = 1e9 // so that memory alone sizes the chunks, as it does at scale
	p := sortjob.NewPlanner(sortjob.Options{Layout: record.Gensort, Grain: bounds})
	_, err := runCluster(master.Config{Planner: p, NoSync: true, Transport: "tcp"}, workers)
	check(t, err)
	slices.Sort(reads)
	if len(reads) == 0 || reads[len(reads)/2] < 1<<20 || opens > 2*len(workers) {
		t.Errorf("runs were opened %d times, and read in pieces of %v", opens, reads)
	}
	t.Logf("%d opens and %d reads, with a median of %d bytes", opens, len(reads), reads[len(reads)/2])
}

// Samples come in groups of neighbours, which say little when neighbours are alike.
func TestWorkersEndEvenWhenKeysComeInClusters(t *testing.T) {
	const records, workers = 400_000, 4
	layout := record.Layout{Size: 12, KeySize: 10}
	for _, cluster := range []int{30, 300, 3000} {
		data := testkeys.Records(testkeys.Uniform, layout, records, 1)
		for i := range records {
			copy(data[i*layout.Size:][:4], data[i/cluster*cluster*layout.Size:])
		}
		configs, outputs := localWorkers(t, t.TempDir(), slices.Collect(slices.Chunk(data, len(data)/workers))...)
		p := sortjob.NewPlanner(sortjob.Options{Layout: layout})
		trial, err := runCluster(master.Config{Planner: p, NoSync: true, Transport: "tcp"}, configs)
		check(t, err)
		for _, w := range trial.Workers {
			if share := float64(w.RecordsOut) * workers / records; share < 0.95 || share > 1.05 {
				t.Errorf("clusters of %d: %s has %.3f of an even share", cluster, w.Name, share)
			}
		}
		if !bytes.Equal(readPartitions(t, outputs...), testkeys.StableSort(data, layout)) {
			t.Errorf("clusters of %d: the output is not the stable sort of the input", cluster)
		}
	}
}
