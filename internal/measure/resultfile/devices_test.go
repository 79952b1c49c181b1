package resultfile

import "testing"

func TestRunsThatPeersFetchEarlyAreReadOnlyOnce(t *testing.T) {
	// Half of the runs are read during the sort.
	sort := Work{Bytes: 100, ReadBytes: 150, WriteBytes: 100}
	trial := Trial{
		Phases:  []Phase{{Name: Sort, Workers: []WorkerPhase{{Work: sort}}}, {Name: Merge}},
		Workers: make([]Worker, 1),
	}
	trial.Workers[0].DiskWriteBytes = 200
	for fromDevice, want := range map[int64]bool{200: true, 150: false} {
		trial.Workers[0].DiskReadBytes = fromDevice
		if got := trial.DeviceEvidence().Read; got != want {
			t.Errorf("with %d bytes from the device: got %v", fromDevice, got)
		}
	}
}

func TestAfterAFaultOnlyTheInputMustComeFromADevice(t *testing.T) {
	// The worker wrote partitions while another sorted again.
	sort := Work{Bytes: 100, ReadBytes: 100, WriteBytes: 60}
	trial := Trial{
		Phases:  []Phase{{Name: Sort, Workers: []WorkerPhase{{Work: sort}}}, {Name: Merge}},
		Workers: make([]Worker, 1), Faults: []Fault{{Kind: FaultWorker}},
	}
	trial.Workers[0].DiskWriteBytes = 100
	for fromDevice, want := range map[int64]bool{100: true, 50: false} {
		trial.Workers[0].DiskReadBytes = fromDevice
		if got := trial.DeviceEvidence().Read; got != want {
			t.Errorf("with %d bytes from the device: got %v", fromDevice, got)
		}
	}
}
