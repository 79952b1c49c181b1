package sortjob_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/engine/local"
	"github.com/dsort/dsort/internal/engine/master"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/worker"
	"github.com/dsort/dsort/internal/jobs/sizing"
	"github.com/dsort/dsort/internal/jobs/sortjob"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/test/testkeys"
)

func TestWorkersEndEvenWhenOneHoldsNearlyAll(t *testing.T) {
	const records, workers = 100_000, 4
	layout := record.Layout{Size: 24, KeySize: 10}
	for _, shape := range testkeys.Shapes {
		t.Run(string(shape), func(t *testing.T) {
			data := testkeys.Records(shape, layout, records, 1)
			percent := len(data) / 100
			configs, outputs := localWorkers(t, t.TempDir(),
				data[:2*percent], data[2*percent:97*percent], nil, data[97*percent:])
			p := sortjob.NewPlanner(sortjob.Options{Layout: layout})
			trial, err := runCluster(master.Config{Planner: p, NoSync: true, Transport: "tcp"}, configs)
			check(t, err)
			for _, w := range trial.Workers {
				if share := float64(w.RecordsOut) * workers / records; share < 0.95 || share > 1.05 {
					t.Errorf("%s has %.3f of an even share", w.Name, share)
				}
			}
			if !bytes.Equal(readPartitions(t, outputs...), testkeys.StableSort(data, layout)) {
				t.Error("the output is not the stable sort of the input")
			}
		})
	}
}

func TestMoreRunsThanOneMergeTakesKeepEqualKeysInOrder(t *testing.T) {
	data := testkeys.Records(testkeys.ThreeKeys, record.Gensort, 6000, 1)
	configs, outputs := localWorkers(t, t.TempDir(), data[:len(data)/2], data[len(data)/2:])
	bounds := sizing.Grain{MinPartition: 1 << 20, MaxChunk: 5}
	p := sortjob.NewPlanner(sortjob.Options{Layout: record.Gensort, Grain: bounds})
	trial, err := runCluster(master.Config{Planner: p, NoSync: true}, configs)
	check(t, err)
	if merge := trial.Phase(resultfile.Merge); merge.WriteBytes <= merge.Bytes {
		t.Errorf("%d runs took no extra pass", trial.Runs)
	}
	if !bytes.Equal(readPartitions(t, outputs...), testkeys.StableSort(data, record.Gensort)) {
		t.Error("the output is not the stable sort of the input")
	}
}

func TestTheWidestRecordsAndKeys(t *testing.T) {
	for _, layout := range []record.Layout{
		{Size: record.MaxSize, KeySize: record.MaxSize}, {Size: 65_533, KeySize: 3, KeyOffset: 65_530},
	} {
		data := testkeys.Records(testkeys.LongPrefix, layout, 24, 1)
		configs, outputs := localWorkers(t, t.TempDir(), data[:5*layout.Size], data[5*layout.Size:])
		p := sortjob.NewPlanner(sortjob.Options{Layout: layout, Validate: true})
		_, err := runCluster(master.Config{Planner: p, NoSync: true}, configs)
		check(t, err)
		if !bytes.Equal(readPartitions(t, outputs...), testkeys.StableSort(data, layout)) {
			t.Errorf("%+v: the output is not the stable sort of the input", layout)
		}
	}
}

func TestValidationFailsTheJob(t *testing.T) {
	data := testkeys.Records(testkeys.Uniform, record.Gensort, 1000, 1)
	for want, spoil := range map[string]func(partition []byte) []byte{
		"checksum is":     func(p []byte) []byte { p[50]++; return p },
		"out of order":    func(p []byte) []byte { return append(p[100:], p[:100]...) },
		"has 999 records": func(p []byte) []byte { return p[100:] },
	} {
		root := t.TempDir()
		configs, _ := localWorkers(t, root, data)
		configs[0].Fault = func(op, path string) error {
			if op != "close" || !strings.HasPrefix(filepath.Base(path), "unfinished-") {
				return nil
			}
			partition, err := os.ReadFile(path)
			if err != nil {
				return err
			}
			return os.WriteFile(path, spoil(partition), 0o666)
		}
		p := sortjob.NewPlanner(sortjob.Options{Layout: record.Gensort, Validate: true})
		trial, err := runCluster(master.Config{Planner: p, NoSync: true}, configs)
		if err == nil || !strings.Contains(err.Error(), want) || trial.Valid == nil || *trial.Valid {
			t.Errorf("got %v, want an invalid trial and %q", err, want)
		}
	}
}

// BenchmarkJob sorts 200 MB from a warm cache, without fsync.
func BenchmarkJob(b *testing.B) {
	data := make([]byte, 200e6)
	check(b, gensort.Fill(data, gensort.Binary, gensort.Number{}))
	workers, outputs := localWorkers(b, b.TempDir(), data[:len(data)/2], data[len(data)/2:])
	measure := func(name string, sort func() (resultfile.Trial, error)) {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(data)))
			b.ReportAllocs()
			for b.Loop() {
				_, err := sort()
				b.StopTimer()
				check(b, errors.Join(err, os.RemoveAll(outputs[0]), os.RemoveAll(outputs[1])))
				b.StartTimer()
			}
		})
	}
	job := master.Config{NoSync: true, Observer: unobserved{}}
	for _, memory := range []int64{1000, 64} {
		alone := local.Sort{
			Options: sortjob.Options{Layout: record.Gensort},
			Inputs:  []string{workers[0].Inputs[0], workers[1].Inputs[0]}, Output: outputs[0],
			Job: job, Worker: worker.Config{Memory: memory * 1e6, Threads: 2},
		}
		measure(fmt.Sprintf("workers=1/memory=%dMB", memory), func() (resultfile.Trial, error) {
			return alone.Run(b.Context())
		})
	}
	for _, job.Transport = range []protocol.Transport{"quic", "tls", "tcp"} {
		measure(fmt.Sprintf("workers=2/transport=%s", job.Transport), func() (resultfile.Trial, error) {
			job.Planner = sortjob.NewPlanner(sortjob.Options{Layout: record.Gensort})
			return runCluster(job, workers)
		})
	}
}
