package sortjob

import (
	"fmt"
	"slices"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/jobs/sizing"
	"github.com/dsort/dsort/internal/parallel"
	"github.com/dsort/dsort/sampler"
)

// part is a stretch of input, and the worker that has it.
type part struct {
	stretch
	pin sched.WorkerID
	// rank says how early the part's task starts among its worker's tasks.
	rank int
}

// within returns the records of the part from lo up to hi.
func (p part) within(lo, hi int64) part {
	p.stretch = stretch{First: p.First + lo, Count: hi - lo, Position: p.Position + sampler.Position(lo)}
	return p
}

// split cuts the part into n even ones, less those that would be empty.
func (p part) split(n int64) []part {
	parts := make([]part, min(n, p.Count))
	for i := range parts {
		parts[i] = p.within(parallel.Share(p.Count, len(parts), i))
	}
	return parts
}

// division is how a job is cut into tasks.
type division struct {
	sizing.Shape
	sharedFiles []input.File
	inputs      []part // by worker, or the one of shared storage
	chunks      []part
}

// divide decides the chunks, partitions and samples. With inOrder there is a single partition.
func divide(roster job.Roster, s sizing.Shape, g sizing.Grain, inOrder bool) (*division, error) {
	d := &division{Shape: s, sharedFiles: roster.Files}
	d.Workers = len(roster.Members)
	d.Shared = roster.Shared
	d.WarmHost = roster.Warm && roster.OneHost && !g.HostsApart
	files := [][]input.File{roster.Files}
	if d.Shared {
		d.addInput(roster.Files, sched.Anyone)
	} else {
		files = nil
		for _, m := range roster.Members {
			d.addInput(m.Files, m.ID)
			files = append(files, m.Files)
		}
	}
	hosts := make([]sizing.Worker, d.Workers)
	for i, m := range roster.Members {
		hosts[i] = d.hostOf(m)
	}
	d.Whole = d.FitsWhole(hosts[0], g)
	for i, in := range d.inputs {
		most := d.ChunkRecords(hosts[i], g)
		if d.Shared {
			for _, h := range hosts {
				most = min(most, d.ChunkRecords(h, g))
			}
			d.SharedChunk = most
		}
		if int64(len(d.chunks))+parallel.DivideUp(in.Count, most) > sizing.MaxChunks {
			return nil, fmt.Errorf("the input makes more than %d chunks at this --memory; give the workers more",
				sizing.MaxChunks)
		}
		d.cutChunks(in, files[i], most)
	}
	d.Runs = len(d.chunks)
	d.CutPartitions(hosts, g, inOrder)
	return d, nil
}

func (d *division) addInput(files []input.File, pin sched.WorkerID) {
	count := input.TotalSize(files) / int64(d.Layout.Size)
	d.inputs = append(d.inputs, part{stretch: stretch{Count: count, Position: sampler.Position(d.Records)}, pin: pin})
	d.Records += count
}

func (d *division) hostOf(m job.Member) sizing.Worker {
	if d.Shared {
		m.Files = d.sharedFiles
	}
	return hostOf(m)
}

func hostOf(m job.Member) sizing.Worker {
	devices := map[disk.Device]bool{}
	for _, f := range m.Files {
		devices[f.Device] = true
	}
	return sizing.Worker{
		Budget: m.Budget, Input: input.TotalSize(m.Files),
		FromStore:   slices.ContainsFunc(m.Files, input.File.IsObject),
		InputDisks:  min(max(len(devices), 1), disk.MaxDevices),
		OutputDisks: min(max(m.OutputDisks, 1), disk.MaxDevices),
	}
}

// cutChunks cuts one input into chunks of at most so many records. It cuts where the device changes, unless
// that would leave a small chunk, and ranks the chunks so that all devices get to their ends together.
func (d *division) cutChunks(in part, files []input.File, most int64) {
	first := len(d.chunks)
	sequence := input.NewSequence(disk.FS{}, files)
	var from, to int64
	for i, f := range files {
		to += f.Size / int64(d.Layout.Size)
		if i == len(files)-1 || !d.Whole && files[i+1].Device != f.Device && to-from >= most/2 {
			d.chunks = append(d.chunks, in.within(from, to).split(parallel.DivideUp(to-from, most))...)
			from = to
		}
	}
	byDevice := map[disk.Device][]*part{}
	for i := range d.chunks[first:] {
		chunk := &d.chunks[first+i]
		device := sequence.DeviceAt(d.Bytes(chunk.First))
		byDevice[device] = append(byDevice[device], chunk)
	}
	for _, chunks := range byDevice {
		for i, chunk := range chunks {
			chunk.rank = i * sizing.MaxChunks / len(chunks)
		}
	}
}

// sampleParts gives each task about one worker's share of the samples, so that no message is large.
func (d *division) sampleParts() (parts []part) {
	each := max(parallel.DivideUp(d.Records, int64(d.Workers)), 1)
	for _, in := range d.inputs {
		parts = slices.Concat(parts, in.split(parallel.DivideUp(in.Count, each)))
	}
	return parts
}
