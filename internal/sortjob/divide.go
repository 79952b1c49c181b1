package sortjob

import (
	"fmt"
	"math"

	"github.com/dsort/dsort/internal/job"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/parallel"
	"github.com/dsort/dsort/internal/record"
	"github.com/dsort/dsort/internal/runstore"
	"github.com/dsort/dsort/internal/sched"
	"github.com/dsort/dsort/internal/storage"
	"github.com/dsort/dsort/sampler"
)

const (
	// samplesPerWorker puts a worker's share within about 1% of even.
	samplesPerWorker = 10_000
	// samplesPerPartition is enough to balance a worker's threads.
	samplesPerPartition = 256
	// maxSampleBytes bounds the samples of one worker's share, however wide the keys are.
	maxSampleBytes = 4 << 20
	// sharedChunksPerWorker leaves work for a fast or late worker to take over.
	sharedChunksPerWorker = 4
	// maxWaves is how many partitions each of a worker's merges builds in turn. Small ones even out the end.
	maxWaves = 4
	// goodSlice is large enough that a disk reads it at full speed.
	goodSlice = 1 << 20
	// maxChunks bounds the master's task table, far above what a cluster's memory and disks allow.
	maxChunks = 4_000_000
)

// grain bounds a job's pieces, whatever the workers' memory. Tests make small jobs take the paths of large ones with it.
type grain struct {
	// minPartition, in bytes, keeps a small job from being cut into crumbs.
	minPartition int64
	// maxChunk is in records.
	maxChunk int64
}

var defaultGrain = grain{minPartition: 2 << 20, maxChunk: math.MaxInt64}

// part is a stretch of input, and the worker that has it.
type part struct {
	stretch
	pin sched.WorkerID
}

// split cuts the part into n even ones, less those that would be empty.
func (p part) split(n int64) []part {
	parts := make([]part, min(n, p.Count))
	for i := range parts {
		lo, hi := parallel.Share(p.Count, len(parts), i)
		parts[i] = part{stretch{First: p.First + lo, Count: hi - lo, Position: p.Position + sampler.Position(lo)}, p.pin}
	}
	return parts
}

// division is how a job is cut into tasks.
type division struct {
	shape
	grain
	layout record.Layout
	inputs []part // by worker, or the one of shared storage
	chunks []part
}

// divide decides the chunks, partitions and samples. With inOrder there is a single partition.
func divide(roster job.Roster, layout record.Layout, g grain, inOrder bool) (*division, error) {
	d := &division{grain: g, layout: layout}
	d.Workers, d.SendFiles, d.Shared = len(roster.Members), roster.RunsInFiles, roster.Shared
	if roster.Shared {
		d.addInput(roster.Files, sched.Anyone)
	} else {
		for _, m := range roster.Members {
			d.addInput(m.Files, m.ID)
		}
	}
	d.Whole = d.Workers == 1 && !d.Shared && d.Records <= g.maxChunk && roster.Members[0].Budget.FitsWhole(d.Records, layout.Size)
	if err := d.cutChunks(roster.Members); err != nil {
		return nil, err
	}
	perWorker := 1
	if !inOrder {
		perWorker = d.partitionsPerWorker(roster.Members)
	}
	d.Partitions = perWorker * d.Workers
	if !d.Whole && d.Partitions > 1 {
		samples := perWorker * samplesPerPartition
		if d.Workers > 1 {
			samples = max(samples, samplesPerWorker)
		}
		d.Samples = int(min(int64(d.Workers*min(samples, d.mostSamples())), d.Records))
	}
	return d, nil
}

func (d *division) addInput(files []storage.Input, pin sched.WorkerID) {
	count := storage.TotalSize(files) / int64(d.layout.Size)
	d.inputs = append(d.inputs, part{stretch{Count: count, Position: sampler.Position(d.Records)}, pin})
	d.Records += count
}

func (d *division) bytes(records int64) int64 { return records * int64(d.layout.Size) }

func (d *division) mostSamples() int { return max(maxSampleBytes/(d.layout.KeySize+8), 1) }

func (d *division) residentOf(m job.Member) int64 {
	return d.resident(m.Budget, storage.TotalSize(m.Files))
}

func (d *division) cutChunks(members []job.Member) error {
	for i, in := range d.inputs {
		var most int64
		switch {
		case d.Whole:
			most = in.Count
		case d.Shared:
			most = divideUp(in.Count, int64(sharedChunksPerWorker*d.Workers))
			for _, m := range members {
				most = min(most, m.Budget.ChunkRecords(0, d.layout.Size))
			}
			d.SharedChunk = most
		default:
			most = members[i].Budget.ChunkRecords(d.residentOf(members[i]), d.layout.Size)
		}
		chunks := divideUp(in.Count, max(min(most, d.maxChunk), 1))
		if int64(len(d.chunks))+chunks > maxChunks {
			return fmt.Errorf("the input makes more than %d chunks at this --memory; give the workers more", maxChunks)
		}
		d.chunks = append(d.chunks, in.split(chunks)...)
	}
	d.Runs = len(d.chunks)
	return nil
}

func (d *division) partitionsPerWorker(members []job.Member) int {
	slots := 1
	for _, m := range members {
		slots = max(slots, d.mergeSlots(m))
	}
	total := d.bytes(d.Records)
	meanChunk := total / int64(max(d.Runs, 1))
	waves := min(max(meanChunk/int64(goodSlice*slots*d.Workers), 1), maxWaves)
	wanted := min(int64(slots)*waves, total/(d.minPartition*int64(d.Workers)))
	return max(min(int(wanted), maxPartitions/d.Workers, d.mostSamples()), 1)
}

// sortSlots allows for a worker that joins shared storage late, with less memory than the first.
func (d *division) sortSlots(m job.Member) int {
	if d.Whole || d.SharedChunk > m.Budget.ChunkRecords(0, d.layout.Size) {
		return 1
	}
	return mem.SortSlots
}

func (d *division) mergeSlots(m job.Member) int {
	if d.Whole {
		return max(m.Budget.UsableThreads(), 2)
	}
	return m.Budget.MergeSlots(d.residentOf(m), d.Runs, runstore.FormatFor(d.layout.Size).Stride)
}

// sampleParts gives each task about one worker's share of the samples, so that no message is large.
func (d *division) sampleParts() (parts []part) {
	for _, in := range d.inputs {
		parts = append(parts, in.split(divideUp(in.Count, max(divideUp(d.Records, int64(d.Workers)), 1)))...)
	}
	return parts
}
