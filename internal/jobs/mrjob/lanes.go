package mrjob

import (
	"math"
	"slices"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/jobs/mrjob/text"
	"github.com/dsort/dsort/internal/parallel"
)

// Map tasks are planned by lanes. A lane is an even share of one device's input, and there are about as many as the
// workers have slots. The lanes' first tasks start first, then their second ones, and so on, so that every device is
// read at once. A task is consecutive splits, which keeps the values of a key in input order.

const (
	// Costs are in bytes of plain text. fileCost is the cost of opening a file, and compressedCost that of a compressed
	// byte.
	fileCost       = 16 << 10
	compressedCost = 4

	// A long lane's first task takes half of it, the next takes half of the rest, and so on, until at most lastTask is
	// left or after maxHalvings tasks. So the first tasks make large runs, and the last ones even out the workers.
	lastTask    = 256_000_000
	maxHalvings = 4
	// smallTasksEach is how many tasks each slot gets in a job so small that the number of its runs costs nothing.
	smallTasksEach = 8

	// All input counts as one device if it changes devices so often that reading ahead reaches them all anyway, or that
	// there would be too many tasks.
	minDeviceStretch = 2 << 20
	maxDeviceChanges = 1 << 14
	// maxDevices bounds the slots that devices add. File systems such as btrfs show many that are not disks.
	maxDevices = 64
)

func costOf(f input.File) float64 {
	if text.CompressionOf(f.Path) != text.Uncompressed {
		return fileCost + compressedCost*float64(f.Size)
	}
	return fileCost + float64(f.Size)
}

// device is the input on one device, in input order.
type device struct {
	cost     float64
	laneCost float64
	taskEnds []float64 // as fractions of a lane
	planned  float64   // of the cost
}

// devicesOf returns the device of each file, and the distinct ones.
func devicesOf(files []input.File) (byFile, all []*device) {
	changes := int64(0)
	for i := 1; i < len(files); i++ {
		if files[i].Device != files[i-1].Device {
			changes++
		}
	}
	apart := changes <= maxDeviceChanges && changes*minDeviceStretch <= input.TotalSize(files)
	known := map[disk.Device]*device{}
	for _, f := range files {
		if !apart {
			f.Device = 0
		}
		if known[f.Device] == nil {
			known[f.Device] = new(device)
			all = append(all, known[f.Device])
		}
		known[f.Device].cost += costOf(f)
		byFile = append(byFile, known[f.Device])
	}
	return byFile, all
}

// divide cuts the device's input into a lane for each of its slots. If those lanes would be short, it makes a single
// lane of even tasks.
func (d *device) divide(slots float64) {
	lanes := max(math.Round(slots), 1)
	d.laneCost = d.cost / lanes
	if d.laneCost <= maxSplit {
		d.laneCost = d.cost
		for i := range int(lanes) * smallTasksEach {
			d.taskEnds = append(d.taskEnds, float64(i+1)/(lanes*smallTasksEach))
		}
		return
	}
	for rest := 1.0; rest*d.laneCost > lastTask && len(d.taskEnds) < maxHalvings; rest /= 2 {
		d.taskEnds = append(d.taskEnds, 1-rest/2)
	}
	d.taskEnds = append(d.taskEnds, 1)
}

// locate returns how far into its lane a point of the device's cost lies, and where the task around it ends.
func (d *device) locate(cost float64) (fraction, taskEnd float64) {
	lane, fraction := math.Modf(cost / d.laneCost)
	task, _ := slices.BinarySearch(d.taskEnds, fraction)
	return fraction, (lane + d.taskEnds[task]) * d.laneCost
}

// plannedTask is a map task and how far into its lane it starts.
type plannedTask struct {
	splitRange
	fraction float64
}

// planLanes returns the map tasks in input order. A split goes to the task in which its middle lies.
func planLanes(splits splitList, slots int) (tasks []plannedTask) {
	byFile, devices := devicesOf(splits.files)
	var total float64
	for _, d := range devices {
		total += d.cost
	}
	for _, d := range devices {
		d.divide(float64(slots) * d.cost / total)
	}
	var lastDevice *device
	var lastEnd float64
	for file, d := range byFile {
		first := splits.first[file]
		end := splits.first[file+1]
		cost := costOf(splits.files[file])
		splitCost := cost / float64(end-first)
		for id := first; id < end; {
			fraction, taskEnd := d.locate(d.planned + (float64(id-first)+0.5)*splitCost)
			if d != lastDevice || taskEnd != lastEnd {
				tasks = append(tasks, plannedTask{splitRange{First: id}, fraction})
				lastDevice = d
				lastEnd = taskEnd
			}
			id = min(max(first+splitID(math.Round((taskEnd-d.planned)/splitCost)), id+1), end)
			tasks[len(tasks)-1].End = id
		}
		d.planned += cost
	}
	return tasks
}

// planEvenly gives every task equally many splits: one, if that makes no more than the wanted number of tasks.
// A task also ends where the input moves to another device. The tasks of every device start at the same pace.
func planEvenly(splits splitList, wanted int) (tasks []plannedTask) {
	byFile, _ := devicesOf(splits.files)
	each := splitID(parallel.DivideUp(int64(splits.len()), int64(wanted)))
	var room splitID // in the last task
	for file, d := range byFile {
		first, end := splits.first[file], splits.first[file+1]
		splitCost := costOf(splits.files[file]) / float64(end-first)
		if file > 0 && d != byFile[file-1] {
			room = 0
		}
		for id := first; id < end; {
			if room == 0 {
				tasks = append(tasks, plannedTask{splitRange{First: id}, d.planned / d.cost})
				room = each
			}
			taken := min(room, end-id)
			id += taken
			room -= taken
			tasks[len(tasks)-1].End = id
			d.planned += float64(taken) * splitCost
		}
	}
	return tasks
}
