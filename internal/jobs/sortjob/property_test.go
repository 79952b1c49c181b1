package sortjob_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/engine/local"
	"github.com/dsort/dsort/internal/engine/master"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/worker"
	"github.com/dsort/dsort/internal/jobs/sizing"
	"github.com/dsort/dsort/internal/jobs/sortjob"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/test/testkeys"
)

// drawn is a random job, and the bytes that it must give.
type drawn struct {
	root       string
	layout     record.Layout
	data, want []byte
	bounds     sizing.Grain
	job        master.Config
}

func drawJob(t *rapid.T, parent string) drawn {
	root, err := os.MkdirTemp(parent, "")
	check(t, err)
	t.Cleanup(func() { check(t, os.RemoveAll(root)) })
	d := drawn{root: root, layout: testkeys.Layouts.Draw(t, "layout")}
	n := rapid.OneOf(rapid.IntRange(0, 10), rapid.IntRange(1000, 12_000)).Draw(t, "records")
	if rapid.IntRange(0, 9).Draw(t, "large") == 5 { // so that runs have many blocks, and several stripes
		d.layout.Size, n = d.layout.Size+600, 12_000
	}
	shape := rapid.SampledFrom(testkeys.Shapes).Draw(t, "shape")
	d.data = testkeys.Records(shape, d.layout, n, rapid.Uint64().Draw(t, "seed"))
	d.want = testkeys.StableSort(d.data, d.layout)
	d.bounds = sizing.Grain{
		MinPartition: rapid.SampledFrom([]int64{1, sizing.DefaultGrain.MinPartition}).Draw(t, "least partition"),
		MinSlice:     rapid.SampledFrom([]int64{0, sizing.DefaultGrain.MinSlice}).Draw(t, "least slice"),
		MinChunk:     sizing.DefaultGrain.MinChunk,
		HostsApart:   rapid.Bool().Draw(t, "hosts apart"),
		MaxChunk:     int64(n/rapid.IntRange(1, 12).Draw(t, "chunks") + 1),
	}
	d.job = master.Config{NoSync: true, Cold: rapid.IntRange(0, 7).Draw(t, "cold") == 3, Observer: unobserved{}}
	return d
}

// cutUp cuts whole records into n pieces, of which some may be empty.
func cutUp(t *rapid.T, data []byte, size, n int) (pieces [][]byte) {
	cuts := rapid.SliceOfN(rapid.IntRange(0, len(data)/size), n-1, n-1).Draw(t, "cuts")
	slices.Sort(cuts)
	from := 0
	for _, to := range append(cuts, len(data)/size) {
		pieces, from = append(pieces, data[from*size:to*size]), to
	}
	return pieces
}

func (d drawn) drawWorker(t *rapid.T, name string, data []byte) worker.Config {
	w := worker.Config{
		Memory:     rapid.SampledFrom([]int64{mem.MinBudget, 100e6, 4e9}).Draw(t, "memory"),
		Threads:    rapid.IntRange(1, 5).Draw(t, "threads"),
		RunsOnDisk: rapid.Bool().Draw(t, "runs on disk"),
	}
	files := cutUp(t, data, d.layout.Size, rapid.IntRange(1, 4).Draw(t, "files"))
	w.Inputs = []string{writeFiles(t, filepath.Join(d.root, name, "in"), files...)}
	for i := range rapid.IntRange(0, 2).Draw(t, "disks for runs") {
		w.Tmp = append(w.Tmp, writeFiles(t, filepath.Join(d.root, name, fmt.Sprint("tmp", i))))
	}
	return w
}

var (
	workerCounts = rapid.SampledFrom([]int{1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 7, 16})
	transports   = rapid.SampledFrom([]protocol.Transport{"quic", "tls", "tcp"})
	codecs       = rapid.SampledFrom([]protocol.Compression{
		"auto", "none", "s2", "zstd",
	})
)

func TestClusterGivesAStableSort(t *testing.T) {
	parent := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		d := drawJob(t, parent)
		d.job.Planner = sortjob.NewPlanner(sortjob.Options{Layout: d.layout, Validate: true, Grain: d.bounds})
		d.job.Transport = transports.Draw(t, "transport")
		d.job.Compress = codecs.Draw(t, "codec")
		shared := rapid.IntRange(0, 3).Draw(t, "shared") == 2
		var workers []worker.Config
		var outputs []string
		for i, share := range cutUp(t, d.data, d.layout.Size, workerCounts.Draw(t, "workers")) {
			name := fmt.Sprintf("%02d", i) // workers on one host are in the order of their directories
			w := d.drawWorker(t, name, share)
			if shared {
				d.job.Inputs, w.Inputs = append(d.job.Inputs, w.Inputs...), nil
			} else {
				for disk := range rapid.IntRange(1, 2).Draw(t, "disks for output") {
					w.Outputs = append(w.Outputs, filepath.Join(d.root, name, fmt.Sprint("out", disk)))
				}
			}
			workers, outputs = append(workers, w), append(outputs, w.Outputs...)
		}
		if shared {
			d.job.Output = filepath.Join(d.root, "out")
			outputs = []string{d.job.Output}
		}
		trial, err := runCluster(d.job, workers)
		check(t, err)
		if !bytes.Equal(readPartitions(t, outputs...), d.want) {
			t.Fatal("the output is not the stable sort of the input")
		}
		if trial.Valid == nil || !*trial.Valid || trial.Bytes != int64(len(d.data)) || trial.Retries != 0 {
			t.Fatalf("valid %v, %d bytes, %d retries", trial.Valid, trial.Bytes, trial.Retries)
		}
	})
}

func TestOneProcessGivesAStableSort(t *testing.T) {
	parent := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		d := drawJob(t, parent)
		w := d.drawWorker(t, "worker", d.data)
		a := local.Sort{Inputs: w.Inputs, Output: filepath.Join(d.root, "out"), Job: d.job, Worker: w}
		asPartitions := rapid.Bool().Draw(t, "partitions")
		if asPartitions {
			a.Output += "/"
		}
		a.Options = sortjob.Options{Layout: d.layout, Validate: rapid.Bool().Draw(t, "validate"), Grain: d.bounds}
		_, err := a.Run(context.Background())
		check(t, err)
		got, err := os.ReadFile(a.Output)
		if asPartitions {
			got, err = readPartitions(t, a.Output), nil
		}
		check(t, err)
		if !bytes.Equal(got, d.want) {
			t.Fatal("the output is not the stable sort of the input")
		}
	})
}
