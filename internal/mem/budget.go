package mem

import (
	"os"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	// MinBudget is the smallest budget that a process accepts.
	MinBudget = 64_000_000
	// programBytes covers the executable's own pages, which are resident but not the Go runtime's. See
	// trimProgram.
	programBytes = 9 << 20
	// runtimeBytes covers stacks, the collector and small objects. With less, the collector of a small budget runs
	// all the time.
	runtimeBytes = 13 << 20
	minNetwork   = 8 << 20
	// The shuffle keeps a link to each peer if it has peerBytes for each, beside the networkBase of its codec and its
	// transfers. Otherwise some requests pay for a handshake, which costs as much as 400 KB of data.
	networkBase = 5 << 20
	peerBytes   = 192 << 10
	// Past ampleNetwork, the shuffle's share grows slowly, for the sake of hosts with very many threads.
	ampleNetwork = 1 << 30
	maxNetwork   = 8 << 30
	// MinWork is the least that the list of input files must leave for records and buffers.
	MinWork = 15 << 20
	// ThreadBytes covers one thread's sorting scratch and its write buffer.
	ThreadBytes = 3 << 19
)

// Budget is what one worker process may use.
type Budget struct {
	Memory    int64 `json:"memory"`
	Threads   int   `json:"threads"`
	Networked bool  `json:"networked"` // it has, or may get, peers
	// Peers is how many other workers the job starts with.
	Peers int `json:"peers,omitempty"`
	// Lists is what the list of the input files takes on the Go heap.
	Lists int64 `json:"lists,omitempty"`
	// RunsOnDisk keeps runs out of memory even if they fit, so that tests reach the disks with little data.
	RunsOnDisk bool `json:",omitempty"`
}

// DefaultBudget returns the budget of each of a host's workers: together, half of the host's memory
// or of its cgroup's limit.
func DefaultBudget(workers int) int64 { return max(OfHost()/2/int64(workers), MinBudget) }

// OfHost returns the host's memory, or its cgroup's limit if that is less. It returns zero if that is unknown.
func OfHost() int64 {
	total, _ := memlimit.FromSystem() // zero where it is unknown
	if limit, err := memlimit.FromCgroup(); err == nil {
		total = min(total, limit)
	}
	return int64(min(total, throttleLimit(os.DirFS("/"))))
}

// Network returns the bytes for the shuffle's links, windows, frames and codecs.
func (w Budget) Network() int64 {
	if !w.Networked {
		return 0
	}
	forPeers := min(networkBase+int64(w.Peers)*peerBytes, w.Memory*3/10)
	return min(max(w.Memory/8, minNetwork, forPeers), max(w.Memory/64, ampleNetwork), maxNetwork)
}

// heap returns the bytes that the Go runtime may hold. Up to a MiB of lists counts among its small objects.
func (w Budget) heap() int64 { return runtimeBytes + w.Memory/32 + w.Network() + w.Lists>>20<<20 }

// Work returns the bytes for records, entries and buffers. They live outside the Go heap.
func (w Budget) Work() int64 { return w.Memory - programBytes - w.heap() }

// Enough returns a round amount of memory that is enough for any job with these lists. After the lists and the shuffle,
// that amount leaves as much for work as MinBudget leaves to a job that has neither.
func (w Budget) Enough() int64 {
	const step = 10_000_000
	w.Networked = true
	w.Memory = step
	for w.Work() < (Budget{Memory: MinBudget}).Work() {
		w.Memory += step
	}
	return w.Memory
}

// UsableThreads returns Threads, less those whose buffers would crowd out the records.
func (w Budget) UsableThreads() int {
	return max(min(w.Threads, int(w.Work()/(8*ThreadBytes))), 1)
}

// LimitHeap keeps the Go heap and the executable's pages within their shares of the budget, and makes the collector
// run no more often than it must. Only a program that owns its process may call it.
func (w Budget) LimitHeap() {
	debug.SetMemoryLimit(w.heap())
	debug.SetGCPercent(800)
	w.TrimProgram()
}

// TrimProgram gives up the executable's resident pages, most of which belong to work that is over. A large budget has
// enough slack to spare them. Only a program that owns its process may call it.
func (w Budget) TrimProgram() {
	const tight = 1 << 30
	if w.Memory < tight {
		trimProgram()
	}
}
