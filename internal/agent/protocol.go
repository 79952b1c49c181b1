// Package agent is the benchmark's hand on a host. An agent is a process that owns one worker's
// directories: it fills them, probes them, runs the worker in them, and removes them when its
// stdin ends, however the launcher did.
package agent

import (
	"net/netip"
	"strconv"
	"time"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/probe"
	"github.com/dsort/dsort/internal/record"
	"github.com/dsort/dsort/internal/resultfile"
	"github.com/dsort/dsort/netshuffle"
)

// Messages are lines of JSON, because srun passes on whole lines only. Both ends are the same
// executable, so there is no version. An agent works on one request at a time, and a new one
// cancels the one before.

const (
	// CommandName is the first argument of an agent's process.
	CommandName = "agent"
	maxMessage  = 16 << 20
	// beatInterval is how often an agent tells its progress, and so that it is alive.
	beatInterval = 200 * time.Millisecond
)

// Path is a file's name. It travels quoted, since a JSON string cannot hold every one.
type Path string

func (p Path) MarshalText() ([]byte, error) { return strconv.AppendQuote(nil, string(p)), nil }

func (p *Path) UnmarshalText(text []byte) error {
	path, err := strconv.Unquote(string(text))
	*p = Path(path)
	return err
}

// Paths converts between a list of strings and one of Paths.
func Paths[To, From ~string](from []From) []To {
	to := make([]To, len(from))
	for i, path := range from {
		to[i] = To(path)
	}
	return to
}

// Request has one field set. Open comes first, and Claim second.
type Request struct {
	Open  *Open  `json:",omitempty"`
	Claim bool   `json:",omitempty"` // make the agent's directories
	Reach *Reach `json:",omitempty"`
	Check *Check `json:",omitempty"`

	Probe   *Probe        `json:",omitempty"`
	Listen  *Listen       `json:",omitempty"`
	Greet   *Greet        `json:",omitempty"`
	Flood   bool          `json:",omitempty"` // start fetching from the peers that were greeted
	Measure time.Duration `json:",omitempty"` // the flood, for so long

	Clear    *Clear    `json:",omitempty"`
	Generate *Generate `json:",omitempty"`
	Prepare  *Prepare  `json:",omitempty"`
	Work     *Work     `json:",omitempty"`
	Keep     *Keep     `json:",omitempty"`
}

// Open describes the benchmark. It writes nothing, so that all the agents of a host see alike
// which directories were missing. It answers with Host.
type Open struct {
	Token     string
	Dirs, Tmp []Path
	// SystemTmp puts runs in the system's temporary directory if there is no Tmp, and not in Dirs.
	SystemTmp bool
	// Inputs is existing data: this host's own, unless Shared.
	Inputs  []Path
	Shared  bool
	Layout  record.Layout
	Network string
}

// Reach tries the launcher's addresses. It answers with Routes.
type Reach struct {
	Candidates []netip.AddrPort
	Patience   time.Duration
}

// Route is one way from a host to the launcher.
type Route struct {
	Master netip.Addr
	// From is the host's own end, and Shuffle the address on which its workers would serve.
	From, Shuffle netip.Addr
}

// Check refuses a host that lacks the room, or does not see the paths.
type Check struct {
	DataBytes, RunBytes int64
	Visible             []Path
}

// Probe measures one step. It answers with Rate and Machine.
type Probe struct {
	Step     probe.Step
	Duration time.Duration
	Budget   mem.Budget
	// Neighbours is how many workers share the host.
	Neighbours int
	IP         netip.Addr
}

// Listen opens a link for the probe of a transport, in place of any other. It answers with Address.
type Listen struct {
	Transport netshuffle.Transport
	IP        netip.Addr
	Budget    mem.Budget
	Workers   int
}

// Greet tries the link's peers.
type Greet struct {
	Peers    []netip.AddrPort
	Patience time.Duration
}

// InputID names a generated input.
type InputID int

// Clear removes what probes and trials have left, and some inputs.
type Clear struct{ Inputs []InputID }

// Generate makes a worker's share of an input, and waits until it is on the disk. It answers with
// Checksum and Usage.
type Generate struct {
	Input   InputID
	Kind    gensort.Kind
	Records int64 // of the whole job
	Share   Share
	Threads int
}

// Share is one worker's place among several.
type Share struct{ Index, Of int }

// Prepare picks the next worker's input: a generated one, or else its share of the host's.
type Prepare struct {
	Input InputID
	Share Share
	Evict bool
}

// Work runs a worker until its job ends, and starts it again if it dies.
type Work struct {
	Master      netip.AddrPort
	Budget      mem.Budget
	JoinTimeout time.Duration
}

// Keep moves the last output, and inputs by their new names, to a directory Name in each of Dirs.
type Keep struct {
	Name   string
	Inputs map[InputID]string
}

// Answer holds the fields that its request names.
type Answer struct {
	Host mem.Budget `json:",omitzero"` // what the host's workers get together, by default
	// Claim answers with Open's Dirs, made absolute, and the worker's first output directory.
	Dirs   []Path `json:",omitempty"`
	Output Path   `json:",omitempty"`
	// It also says whether some of the input is, or will be, on a file system in memory.
	InMemory bool `json:",omitempty"`

	Routes   []Route          `json:",omitempty"`
	Rate     float64          `json:",omitempty"`
	Machine  resultfile.Host  `json:",omitzero"`
	Address  netip.AddrPort   `json:",omitzero"`
	Checksum gensort.Checksum `json:",omitzero"`
	Usage    resultfile.Work  `json:",omitzero"`
}

type call struct {
	ID int
	Request
}

// message is an answer to the call with its ID, a note for the user, or else a heartbeat.
type message struct {
	ID     int    `json:",omitempty"`
	Answer Answer `json:",omitzero"`
	Error  string `json:",omitempty"`
	Note   string `json:",omitempty"`
	// Generated counts the bytes since the last heartbeat.
	Generated int64 `json:",omitempty"`
}
