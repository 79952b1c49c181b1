package resultfile

import "fmt"

// Dir is a directory and what is behind it, as far as the system tells.
type Dir struct {
	Path       string `json:"path"`
	Mount      string `json:"mount,omitempty"`
	Device     string `json:"device,omitempty"`
	FileSystem string `json:"file_system,omitempty"`
}

func (d Dir) String() string {
	if d.Mount == "" {
		return d.Path
	}
	return fmt.Sprintf("%s is on %s (%s, mounted at %s)", d.Path, d.Device, d.FileSystem, d.Mount)
}

// deviceShare of a worker's file traffic must pass a device. The rest allows for the ends of files, which are
// too short for direct I/O.
const deviceShare = 0.95

// DeviceEvidence is what the kernel's counts of each worker's block I/O say of the bytes that it moved.
type DeviceEvidence struct {
	// Read says that the input came from devices, and so did the runs that went to them.
	Read bool
	// Written says that the runs and the output went to devices.
	Written bool
}

// DeviceEvidence sets the kernel's counts against the bytes that the timed phases read and wrote.
func (t *Trial) DeviceEvidence() DeviceEvidence {
	// A run is read from the disk of the worker that wrote it, whoever merges it.
	type traffic struct{ input, runs, written int64 }
	workers := map[int]traffic{}
	merges := t.Phase(Merge).Name != "" || t.Phase(Reduce).Name != ""
	for _, p := range t.Phases {
		for _, part := range p.Workers {
			w := workers[part.Worker]
			if p.Name.Timed() {
				w.written += part.WriteBytes
			}
			if p.Name == Sort || p.Name == Map {
				w.input += part.ReadBytes
				if merges {
					w.runs += part.WriteBytes
				}
			}
			workers[part.Worker] = w
		}
	}
	evidence := DeviceEvidence{Read: true, Written: true}
	for i, counted := range t.Workers {
		// What a store has given or taken has not stayed in this host's cache.
		w, store := workers[i], counted.Total().Store
		w.input, w.written = w.input-store.Read, w.written-store.Written
		if float64(counted.DiskWriteBytes) < deviceShare*float64(w.written) {
			evidence.Written = false
		}
		runsOnDevice := max(w.runs-max(w.written-counted.DiskWriteBytes, 0), 0)
		if float64(counted.DiskReadBytes) < deviceShare*float64(w.input+runsOnDevice) {
			evidence.Read = false
		}
	}
	return evidence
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
// a warning if it does.
func (t *Trial) SettleCold() (warning string) {
	lack := t.DeviceEvidence().Lack()
	if !t.Settings.Cold || t.Error != nil || lack == "" {
		return ""
	}
	t.Settings.Cold = false
	return fmt.Sprintf("warning: %s, so this run is not cold; put the input, the output and --tmp on disks", lack)
}
