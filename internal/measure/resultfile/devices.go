package resultfile

import (
	"fmt"
	"strings"
)

// Dir is a directory and what is behind it, as far as the system tells.
type Dir struct {
	Path string `json:"path"`
	// Given is the directory as the user wrote it.
	Given      string `json:"given,omitempty"`
	Mount      string `json:"mount,omitempty"`
	Device     string `json:"device,omitempty"`
	FileSystem string `json:"file_system,omitempty"`
	// ID is the same for all workers that share the disk. Size and Free are the file system's bytes before the
	// benchmark.
	ID   string `json:"id,omitempty"`
	Size int64  `json:"size,omitempty"`
	Free int64  `json:"free,omitempty"`
	// Unmounted says that /etc/fstab has a file system for the directory, or one above it, which is not mounted.
	Unmounted bool `json:"unmounted,omitempty"`
	// Drives are the drives at the bottom of Device, of which an array or a logical volume has several.
	Drives []Part `json:"drives,omitempty"`
}

// InMemory reports whether the directory's files take memory rather than a disk.
func (d Dir) InMemory() bool { return d.FileSystem == "tmpfs" || d.FileSystem == "ramfs" }

// DirNamedIn returns the directory that an error's text names, as the user gave it, or nothing.
func DirNamedIn(dirs []Dir, text string) string {
	var named Dir
	for _, dir := range dirs {
		if strings.Contains(text, dir.Path) && len(dir.Path) > len(named.Path) {
			named = dir
		}
	}
	return named.Given
}

// Part is a drive or a network card. A card's serial number is its MAC address.
type Part struct {
	Name   string `json:"name"`
	Model  string `json:"model,omitempty"`
	Serial string `json:"serial,omitempty"`
}

func (p Part) String() string {
	words := []string{p.Name}
	if p.Model != "" {
		words = append(words, p.Model)
	}
	if p.Serial != "" {
		words = append(words, "serial "+p.Serial)
	}
	return strings.Join(words, ", ")
}

func (d Dir) String() string {
	if d.Mount == "" {
		return d.Path
	}
	device := d.Device
	// A partition's name already tells its drive.
	if len(d.Drives) > 1 || len(d.Drives) == 1 && !strings.HasPrefix(device, d.Drives[0].Name) {
		device += " over " + PartNames(d.Drives)
	}
	return fmt.Sprintf("%s is on %s (%s, mounted at %s)", d.Path, device, d.FileSystem, d.Mount)
}

// PartNames joins the names of some parts by +.
func PartNames(parts []Part) string {
	var names []string
	for _, part := range parts {
		names = append(names, part.Name)
	}
	return strings.Join(names, "+")
}

// deviceShare is the share of a worker's file traffic that must pass a device for all of it to count as having done so.
// The rest allows for the ends of files, which are too short for direct I/O.
const deviceShare = 0.95

// DeviceEvidence says which of a trial's I/O reached devices, and which stayed in memory. Cold trials, the rules, the
// bound, the phase table and the forecast all go by it.
type DeviceEvidence struct {
	// Read says that every worker's input came from devices, and so did the runs that went to devices.
	Read bool
	// Written says that every worker's runs and output went to devices, or were bound for them.
	Written bool
	// Flushed says that the output had to leave the page cache before the clock stopped.
	Flushed bool
	// uncached is the share of all reads from files that missed the page cache.
	uncached float64
}

// DeviceEvidence sets the kernel's counts of block I/O against the bytes that the timed phases read and wrote.
func (t *Trial) DeviceEvidence() DeviceEvidence {
	evidence := DeviceEvidence{Read: true, Written: true, Flushed: t.Settings.Cold || t.Settings.Sync}
	if !t.Settings.IsDsort() {
		return t.evidenceOfSorter(evidence)
	}
	traffic := t.fileTraffic()
	var fromFiles, fromDevices int64
	for i, w := range t.Workers {
		// Bytes that an object store gave or took did not stay in this host's cache.
		total := w.Total()
		input := traffic[i].input - total.Store.Read
		written := traffic[i].written - total.Store.Written
		if float64(w.DiskWriteBytes) < deviceShare*float64(written) {
			evidence.Written = false
		}
		runsOnDevice := max(traffic[i].runs-max(written-w.DiskWriteBytes, 0), 0)
		// After a fault, runs are lost unread, and partitions are written while the job sorts again.
		if len(t.Faults) > 0 {
			runsOnDevice = 0
		}
		if float64(w.DiskReadBytes) < deviceShare*float64(input+runsOnDevice) {
			evidence.Read = false
		}
		fromDevices += w.DiskReadBytes
		for _, disk := range total.Disks {
			fromFiles += disk.Read
		}
	}
	if t.Settings.Cold {
		evidence.uncached = 1
	} else if fromFiles > 0 {
		evidence.uncached = min(float64(fromDevices)/float64(fromFiles), 1)
	}
	return evidence
}

// evidenceOfSorter goes by the sums over all hosts, since it is not known how another sorter divides its work.
func (t *Trial) evidenceOfSorter(evidence DeviceEvidence) DeviceEvidence {
	var read, written int64
	for _, w := range t.Workers {
		stored := w.Total().Store
		read += w.DiskReadBytes + stored.Read
		written += w.DiskWriteBytes + stored.Written
	}
	evidence.Read = float64(read) >= deviceShare*float64(t.Bytes)
	evidence.Written = float64(written) >= deviceShare*float64(t.Bytes)
	if evidence.Read {
		evidence.uncached = 1
	}
	return evidence
}

// fileTraffic is the bytes that a worker moved inside the clock. Its runs count as written too. They are read back
// from its own disks, whichever worker merges them.
type fileTraffic struct{ input, runs, written int64 }

// fileTraffic returns the traffic by worker.
func (t *Trial) fileTraffic() map[int]fileTraffic {
	workers := map[int]fileTraffic{}
	merges := t.Phase(Merge).Name != "" || t.Phase(Reduce).Name != ""
	for _, p := range t.Phases {
		for _, part := range p.Workers {
			w := workers[part.Worker]
			if p.Name.Timed() {
				w.written += part.WriteBytes
			}
			if p.Name == Sort || p.Name == Map {
				// The phase also reads the runs that peers fetch early, and those are no part of the input.
				w.input += min(part.ReadBytes, part.Bytes)
				if merges {
					w.runs += part.WriteBytes
				}
			}
			workers[part.Worker] = w
		}
	}
	return workers
}

// MissedCache reports whether most reads came from devices.
func (e DeviceEvidence) MissedCache() bool { return e.uncached > 0.5 }

// Reached estimates how many of the bytes that a phase read and wrote passed a device inside the clock. The kernel
// counts a write as soon as it dirties a page, so only the reads show whether the page cache held the data.
func (e DeviceEvidence) Reached(phase PhaseName, read, written int64) (deviceRead, deviceWritten int64) {
	switch {
	case e.MissedCache():
		return int64(e.uncached * float64(read)), written
	case e.Flushed && phase.MakesOutput():
		return 0, written
	}
	return 0, 0
}

// Lack says what was not seen to pass a device. It is empty if everything was.
func (e DeviceEvidence) Lack() string {
	switch {
	case e.Read && e.Written:
		return ""
	case e.Written:
		return "the input was not seen to come from a device"
	case e.Read:
		return "the output was not seen to reach a device"
	}
	return "the data was not seen to pass a device"
}

// SettleCold takes back the claim of a finished trial to be cold, unless the evidence bears it out. It returns
// a warning if it takes the claim back.
func (t *Trial) SettleCold() (warning string) {
	lack := t.DeviceEvidence().Lack()
	if !t.Settings.Cold || t.Error != nil || lack == "" {
		return ""
	}
	t.Settings.Cold = false
	return fmt.Sprintf("warning: %s, so this trial is not cold; put the input, the output and --tmp on disks", lack)
}
