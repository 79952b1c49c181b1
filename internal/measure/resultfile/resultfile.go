// Package resultfile defines the result file. Its fields are a contract: they may be added to, but
// keep their names and meanings.
package resultfile

import (
	"cmp"
	"net"
	"strings"

	"github.com/dsort/dsort/internal/measure/meter"
)

// Schema is the version of the result file that this program writes.
const Schema = 1

// File is the result of one command.
type File struct {
	Schema  int    `json:"schema"`
	Version string `json:"version"`
	Label   string `json:"label,omitempty"`
	// Acceptance is present if the hardware was probed, or was to be.
	Acceptance *Acceptance `json:"acceptance,omitempty"`
	Trials     []Trial     `json:"trials"`
	Survey     *Survey     `json:"survey,omitempty"`
	// Unfinished marks the result of a command that was interrupted. A file that is saved between trials has the mark
	// too, so the mark stays if the command is then killed.
	Unfinished bool `json:"unfinished,omitempty"`
	// Against has the trials of another build, each of which ran next to the one at the same place in Trials.
	Against *Build `json:"against,omitempty"`
	// Name is the path that the file was read from.
	Name string `json:"-"`
}

// Build is the trials of one version of dsort.
type Build struct {
	Version string  `json:"version"`
	Trials  []Trial `json:"trials"`
	Gate    *Gate   `json:"gate,omitempty"`
	// Metric is what Gate and Changes are about: "time" or "cpu". Empty means "time".
	Metric  string   `json:"metric,omitempty"`
	Changes []Change `json:"changes,omitempty"`
}

// Change is how much a configuration's metric grew from another build, with its 99% interval.
type Change struct {
	Configuration string  `json:"configuration"`
	Percent       float64 `json:"percent"`
	Low           float64 `json:"low_percent"`
	High          float64 `json:"high_percent"`
}

// Gate is what a gate decided about the change from another build.
type Gate struct {
	Threshold float64  `json:"threshold_percent"`
	Outcome   string   `json:"outcome"`
	Reasons   []string `json:"reasons"`
}

// Trial is one job. Every time in it is in seconds on the master's monotonic clock, counted from
// the start of the timed part, so work done before that has a negative start.
type Trial struct {
	Settings Settings `json:"settings"`
	Started  string   `json:"started,omitempty"` // RFC 3339
	Records  int64    `json:"records"`
	Bytes    int64    `json:"bytes"`
	// Seconds runs from the joining of the last worker, or with --rules from their launch, to the last commit.
	Seconds float64 `json:"seconds"`

	// TransportReason is present if Settings.Transport was chosen by --transport auto, and says why.
	TransportReason string `json:"transport_reason,omitempty"`

	// Valid, Checksum and DuplicateKeys are present if the output was validated.
	Valid         *bool  `json:"valid,omitempty"`
	Checksum      string `json:"checksum,omitempty"`
	DuplicateKeys *int64 `json:"duplicate_keys,omitempty"`

	// InputFingerprint is a hash of a sample of the input that depends on the input's order, as Checksum does not.
	// Generated input has none, because its settings identify it.
	InputFingerprint string `json:"input_fingerprint,omitempty"`

	// ForeignRecords says that a sample of the input held records that are not gensort's. Only --rules takes a sample.
	ForeignRecords bool `json:"foreign_records,omitempty"`

	// BoundSeconds is the least time that the hardware allows, if it was probed.
	BoundSeconds float64  `json:"bound_seconds,omitempty"`
	Verdict      *Verdict `json:"verdict,omitempty"`
	Energy       *Energy  `json:"energy,omitempty"`
	// TBPerMinute is present if a sort met the rules, and CostPerTB if that sort had a price too.
	TBPerMinute float64 `json:"tb_per_minute,omitempty"`
	CostPerTB   float64 `json:"cost_per_tb,omitempty"`
	// Within is the time that a search for the largest sort allowed. BurnIn is the time for which trials were repeated.
	Within float64 `json:"within_seconds,omitempty"`
	BurnIn float64 `json:"burn_in_seconds,omitempty"`
	// BurnInCutShort marks the last trial of a burn-in that ended before its time.
	BurnInCutShort bool `json:"burn_in_cut_short,omitempty"`
	// Step is the seconds that each entry of the workers' timelines covers.
	Step float64 `json:"step_seconds,omitempty"`

	// Counters are a MapReduce job's own.
	Counters map[string]int64 `json:"counters,omitempty"`

	// Store has the workers' requests inside the clock, and all of the master's.
	Store meter.StoreCounters `json:"store,omitzero"`

	Phases     []Phase  `json:"phases"`
	Shuffle    Shuffle  `json:"shuffle"`
	Workers    []Worker `json:"workers"`
	Tasks      []Task   `json:"tasks,omitempty"`
	Partitions []int64  `json:"partition_bytes,omitempty"`
	Runs       int      `json:"runs,omitempty"`
	Retries    int      `json:"retries"`
	Faults     []Fault  `json:"faults,omitempty"`
	// Damage says where the wrong bytes of an invalid output were found, as far as that could be told.
	Damage []Damage `json:"damage,omitempty"`
	Error  *string  `json:"error"` // why the trial failed, or null

	// Outputs has each worker's part of an invalid output, for the search for Damage.
	Outputs []OutputPart `json:"-"`
}

// Fail records why the trial failed.
func (t *Trial) Fail(err error) { t.Error = new(err.Error()) }

// OwnInput is Settings.Data for a job on the user's own files.
const OwnInput = "input"

// Settings is what was asked for.
type Settings struct {
	Job        string `json:"job,omitempty"` // "sort", "probe", or the name of a MapReduce job
	Workers    int    `json:"workers"`
	Data       string `json:"data"`      // a generated kind, or "input" for the user's own files
	Transport  string `json:"transport"` // "none" within one process
	Compress   string `json:"compress"`
	Sync       bool   `json:"sync"`
	Cold       bool   `json:"cold"`
	Rules      bool   `json:"rules"`
	Memory     int64  `json:"memory"`  // of the worker with the least
	Threads    int    `json:"threads"` // of the worker with the fewest
	Shared     bool   `json:"shared_storage,omitempty"`
	RecordSize int    `json:"record_size,omitempty"`
	KeySize    int    `json:"key_size,omitempty"`
	KeyOffset  int    `json:"key_offset,omitempty"`
	// Sorter is the name of the program that sorted. Without --sorter it is empty, which means dsort.
	Sorter string `json:"sorter,omitempty"`
	// Key is the values of --key, between commas. KeySize is then the total size of those keys.
	Key          string  `json:"key,omitempty"`
	PricePerHour float64 `json:"price_per_hour,omitempty"` // of the whole cluster
	// InStore says that the input or the output is in an object store. With Rules, its requests have prices.
	InStore       bool          `json:"object_store,omitempty"`
	RequestPrices RequestPrices `json:"price_per_1000_requests,omitzero"`
}

// PhaseName names a phase.
type PhaseName string

// The phases, in the order in which they start. Shuffle, Merge and Sync overlap. Map and Reduce
// stand for Sort and Merge in a MapReduce job.
const (
	Generate PhaseName = "generate"
	Sample   PhaseName = "sample"
	Sort     PhaseName = "sort"
	Map      PhaseName = "map"
	Shuffled PhaseName = "shuffle"
	Merge    PhaseName = "merge"
	Reduce   PhaseName = "reduce"
	Sync     PhaseName = "sync"
	Validate PhaseName = "validate"
)

// Phase spans from the first worker's start on it to the last worker's end.
type Phase struct {
	Name    PhaseName `json:"name"`
	Start   float64   `json:"start"`
	Seconds float64   `json:"seconds"`
	Work
	Workers []WorkerPhase `json:"workers,omitempty"`
}

// WorkerPhase is one worker's part in a phase.
type WorkerPhase struct {
	Worker int     `json:"worker"` // index into Trial.Workers
	Start  float64 `json:"start"`
	End    float64 `json:"end"`
	Work
}

// Work is what a phase moved and where its time went. The times are sums over tasks, which run
// side by side, so they can pass the phase's wall time.
type Work struct {
	Bytes       int64   `json:"bytes"`
	ReadBytes   int64   `json:"read_bytes,omitempty"`    // from files, cached or not
	WriteBytes  int64   `json:"written_bytes,omitempty"` // to files, cached or not
	CPUSeconds  float64 `json:"cpu_seconds"`
	TaskSeconds float64 `json:"task_seconds,omitempty"`
	ReadWait    float64 `json:"read_wait_seconds,omitempty"`    // blocked on reading files
	WriteWait   float64 `json:"write_wait_seconds,omitempty"`   // blocked on writing or syncing files
	NetworkWait float64 `json:"network_wait_seconds,omitempty"` // blocked on peers
}

// Add adds other to w.
func (w *Work) Add(other Work) {
	w.Bytes += other.Bytes
	w.ReadBytes += other.ReadBytes
	w.WriteBytes += other.WriteBytes
	w.CPUSeconds += other.CPUSeconds
	w.TaskSeconds += other.TaskSeconds
	w.ReadWait += other.ReadWait
	w.WriteWait += other.WriteWait
	w.NetworkWait += other.NetworkWait
}

// Shuffle counts what crossed between workers, before and after the codec.
type Shuffle struct {
	Bytes         int64 `json:"bytes"`
	WireBytes     int64 `json:"wire_bytes"`
	CodecBytes    int64 `json:"codec_bytes"`    // of Bytes, those that went through a codec
	SendfileBytes int64 `json:"sendfile_bytes"` // of Bytes, those that the kernel sent from the page cache

	// CodecSeconds is the part of the shuffle's CPU time that went into encoding and decoding.
	CodecSeconds float64 `json:"codec_seconds,omitempty"`
}

// Worker is one worker over all its incarnations.
type Worker struct {
	Name       string `json:"name"`
	RecordsIn  int64  `json:"records_in"`
	RecordsOut int64  `json:"records_out"`
	meter.Usage
	Retries  int     `json:"retries"`
	Restarts int     `json:"restarts"`
	Memory   int64   `json:"memory"`
	Threads  int     `json:"threads"`
	Host     Host    `json:"host"`
	Limits   *Limits `json:"limits,omitempty"`
	Dirs     []Dir   `json:"directories,omitempty"` // those of --dir
	NUMANode *int    `json:"numa_node,omitempty"`   // the node that the worker was kept to, if any

	Disks    []Disk       `json:"disks,omitempty"`
	Passes   []Pass       `json:"passes,omitempty"`
	Peers    *meter.Peers `json:"peers,omitempty"`
	Timeline *Timeline    `json:"timeline,omitempty"`
}

// Host is the machine that a worker runs on.
type Host struct {
	// Name is the host's own, and Given the one by which the user has named it, if a launcher started its workers.
	Name       string `json:"name"`
	Given      string `json:"given_name,omitempty"`
	OS         string `json:"os"`
	Arch       string `json:"arch"`
	Kernel     string `json:"kernel"`
	CPU        string `json:"cpu"`
	Cores      int    `json:"cores"`
	Memory     int64  `json:"memory"`
	FileSystem string `json:"file_system"`
	Interface  string `json:"interface,omitempty"` // several are joined by +, and their speeds added
	LinkSpeed  int64  `json:"link_bits_per_second,omitempty"`
	Loopback   bool   `json:"loopback,omitempty"`
	Address    string `json:"address,omitempty"` // the first on which it serves its peers

	// MTU is the least of its interfaces'. Card is the hardware behind the first of them.
	MTU  int  `json:"mtu,omitempty"`
	Card Part `json:"card,omitzero"`
	// Members are the cards below those of its interfaces that are bonds, VLANs or bridges.
	Members []Part `json:"member_cards,omitempty"`

	// PhysicalSpeed is the part of LinkSpeed that hardware states, and not a virtual interface. That is all of it,
	// except in the files of earlier releases.
	PhysicalSpeed int64 `json:"physical_bits_per_second,omitempty"`

	// Boot is the same for workers under one kernel. Those with the same CoreSet too share their Processors.
	Boot       string `json:"boot,omitempty"`
	CoreSet    string `json:"core_set,omitempty"`
	Processors int    `json:"processors,omitempty"`
	// UsableMemory is less than Memory under a cgroup's limit.
	UsableMemory int64 `json:"usable_memory,omitempty"`
	// CPUQuota is how many cores' time its cgroup may use, if that is limited.
	CPUQuota float64 `json:"cpu_quota,omitempty"`
}

// HostNames has the names that the user has given to hosts, by each host's Address.
type HostNames map[string]string

// Give sets a host's Given.
func (names HostNames) Give(h *Host) { h.Given = names[h.Address] }

// Label returns the name by which reports know the host.
func (h Host) Label() string { return cmp.Or(h.Given, h.Name) }

// Label returns the worker's name, with the name that the user has given to its host in place of the address.
func (w Worker) Label() string {
	rest, isAtAddress := strings.CutPrefix(w.Name, net.JoinHostPort(w.Host.Address, ""))
	if w.Host.Given == "" || !isAtAddress {
		return w.Name
	}
	return w.Host.Given + ":" + rest
}

// KernelID is the same for hosts under one running kernel, such as the pods of a node, which share its hardware.
func (h Host) KernelID() string { return cmp.Or(h.Boot, h.Label()) }

// Machine is the same for workers that share cores and memory. Copies of one image often have the same name.
type Machine struct{ name, boot string }

// Machine returns the identity of the host.
func (h Host) Machine() Machine { return Machine{h.Name, h.Boot} }

// Task is one attempt at a task.
type Task struct {
	Phase   PhaseName `json:"phase"`
	Index   int       `json:"index"`
	Worker  int       `json:"worker"` // index into Trial.Workers
	Start   float64   `json:"start"`
	End     float64   `json:"end"`
	Bytes   int64     `json:"bytes"`
	Outcome Outcome   `json:"outcome"` // "done", "failed" or "dropped"
}

// Outcome is how an attempt ended.
type Outcome string

// The outcomes.
const (
	Done    Outcome = "done"
	Failed  Outcome = "failed"
	Dropped Outcome = "dropped" // cancelled, beaten by another attempt, or lost with its worker
)
