package resultfile

import "time"

// Acceptance is the judgement of a cluster. It follows from the rest of the file and the requirements alone.
type Acceptance struct {
	Passed bool `json:"passed"`
	// Requirements are the minimums, as the user wrote them.
	Requirements []string  `json:"requirements"`
	Findings     []Finding `json:"findings"`
	// Errors say what kept the measurements from being complete. A cluster with any has not passed.
	Errors   []string `json:"errors,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
	Figures  []Figure `json:"figures,omitempty"`
}

// Finding is one thing that is wrong with a cluster.
type Finding struct {
	Kind FindingKind `json:"kind"`
	// Hosts are named as the user gave them. A path has its sender first, and an uplink has its smaller side.
	Hosts []string `json:"hosts"`
	// Device is a directory as the user gave it, or an interface.
	Device string `json:"device,omitempty"`
	// Direction is empty if both directions are affected.
	Direction Direction `json:"direction,omitempty"`
	// Measured and Expected are bytes per second for a rate, and otherwise in the unit of what is wrong.
	Measured float64 `json:"measured,omitempty"`
	Expected float64 `json:"expected,omitempty"`
	// Parts is the hardware behind Device, as far as the system tells.
	Parts []Part `json:"parts,omitempty"`
	// Reason is a sentence without its full stop. It names the hosts and the device.
	Reason string `json:"reason"`
}

// FindingKind is a kind of finding.
type FindingKind string

// The kinds of finding, in the order in which a sheet lists them.
const (
	Corruption   FindingKind = "corruption"
	Unreachable  FindingKind = "unreachable"
	MissingDisk  FindingKind = "missing-disk"
	SlowDisk     FindingKind = "slow-disk"
	BlockedPort  FindingKind = "blocked-port"
	WrongMTU     FindingKind = "mtu"
	PacketLoss   FindingKind = "packet-loss"
	SlowLink     FindingKind = "slow-link"
	SlowUplink   FindingKind = "uplink"
	SlowPath     FindingKind = "slow-path"
	SlowCPU      FindingKind = "slow-cpu"
	Drift        FindingKind = "drift"
	UnlikeHost   FindingKind = "unlike-host"
	UnderMinimum FindingKind = "under-minimum"
)

// Direction is one of the two ways in which bytes pass a disk or a link.
type Direction string

// The directions.
const (
	Reading   Direction = "read"
	Writing   Direction = "write"
	Sending   Direction = "send"
	Receiving Direction = "receive"
)

// Figure sets what was promised against what was measured. Rates are in bytes per second, and a share is of one.
type Figure struct {
	Name string `json:"name"`
	// Promised is zero if the user gave no minimum.
	Promised float64 `json:"promised,omitempty"`
	Typical  float64 `json:"typical"`
	Worst    float64 `json:"worst"`
	// WorstHost is empty for a figure of the whole cluster.
	WorstHost string `json:"worst_host,omitempty"`
	Unmet     bool   `json:"unmet,omitempty"`
}

// Survey is what a command learnt of its hosts apart from its trials.
type Survey struct {
	// IsAcceptance marks the result of "dsort accept", which passes only if it holds a cold, valid sort and both
	// probes.
	IsAcceptance bool      `json:"accept,omitempty"`
	Started      time.Time `json:"started,omitzero"`
	// Absent has the hosts, and the directories, that were left out.
	Absent []Absence `json:"absent,omitempty"`
	// Before and After are the probes on either side of the trials. Before also has the hosts that could not take part
	// in a trial, because they are cut off from the others.
	Before []Worker `json:"probe_before,omitempty"`
	After  []Worker `json:"probe_after,omitempty"`
	// Warnings are those that the command printed as it ran.
	Warnings []string `json:"warnings,omitempty"`
}

// Absence is a host that was left out or, with Dir, a directory that could not be used there.
type Absence struct {
	Host   string `json:"host"`
	Dir    string `json:"directory,omitempty"`
	Reason string `json:"reason"`
}

// Surveyed returns the file's survey, which is empty if it has none.
func (f *File) Surveyed() Survey {
	if f.Survey == nil {
		return Survey{}
	}
	return *f.Survey
}

// FirstProbe returns the workers as they were probed before any trial, or nil if none were. Of a sweep over several
// numbers of workers, it returns the most.
func (f *File) FirstProbe() (workers []Worker) {
	if before := f.Surveyed().Before; before != nil {
		return before
	}
	for _, t := range f.Trials {
		if len(t.Workers) > len(workers) && t.Workers[0].Limits != nil {
			workers = t.Workers
		}
	}
	return workers
}
