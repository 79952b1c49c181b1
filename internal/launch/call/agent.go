package call

import (
	"net/netip"
	"path/filepath"
	"slices"
	"time"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/data/shared"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/mem"
)

// Every agent answers these methods.
const (
	// Inspect comes first. It writes nothing, so that all the agents of a host agree on which directories were missing.
	Inspect Method[InspectRequest, Facts] = "inspect"
	// ClaimDirs makes the directories, and the agent's scratch in each.
	ClaimDirs Method[None, Claims] = "claim"
	// Adopt takes the place of ClaimDirs for an agent that follows a lost one. It answers whether some of the scratch
	// was gone, and is empty now.
	Adopt Method[AdoptRequest, bool] = "adopt"
	// Stat fails unless the agent's host has a file at the path.
	Stat Method[string, None] = "stat"
	// Beacon opens a port for Reach in place of any earlier one, and returns its addresses. Without a token it only
	// closes the earlier port.
	Beacon Method[auth.Token, []netip.AddrPort] = "beacon"
	// Reach tries a beacon's addresses, and returns the routes that work, the best first.
	Reach Method[ReachRequest, []Route] = "reach"
	// Pin keeps an agent, and the workers that it starts from then on, to some CPUs.
	Pin Method[[]int, None] = "pin"
	// Work runs a worker until its job ends.
	Work Method[WorkRequest, WorkAnswer] = "work"
)

// These are the methods of shared.Storage. The master need not see the storage that its hosts share, because one more
// agent, on the first host, acts for it there.
const (
	OpenShared    Method[shared.Job, input.Listing]       = "open shared"
	ClaimShared   Method[shared.Need, shared.Claim]       = "claim shared"
	ListShared    Method[None, []output.Stamp]            = "list shared"
	BeginShared   Method[shared.Start, None]              = "begin shared"
	VerifyShared  Method[None, None]                      = "verify shared"
	FinishShared  Method[output.Finishing, None]          = "finish shared"
	ReleaseShared Method[shared.End, meter.StoreCounters] = "release shared"
	// TakeOverShared gives the successor of that agent the state of the job.
	TakeOverShared Method[TakeOverRequest, None] = "take over shared"
)

// Paths is what a job uses on every host.
type Paths struct {
	// Dirs are for data. Runs go to Tmp; without any, to Dirs, or with SystemTmp to the temporary directory.
	Dirs, Tmp []string
	SystemTmp bool
	// DirsAreDisks says that Dirs must exist, as Tmp always must, and that each host expands the patterns among them.
	// Otherwise they are created.
	DirsAreDisks bool
	// Expands has each host expand the patterns among Dirs and Inputs, as location.Expand does.
	Expands bool
	// DirFlag is the flag that Dirs come from.
	DirFlag string
	// Inputs must exist, and hold none of the directories. InputAdvice is for a host that lacks an input.
	Inputs      []string
	InputAdvice string
	Networks    []string
	// Here, if set, is where relative paths start.
	Here string
}

type InspectRequest struct {
	Paths
	StallTimeout time.Duration
	// SuccessorTimeout is how long the agent keeps its files for a successor, if its connection ends without a goodbye.
	SuccessorTimeout time.Duration
	Environment      map[string]string
	// Quotas are the launcher's, or those in the Facts of the agent before.
	Quotas []disk.Quota
	// AccessAdvice, if set, follows every error which says that a permission is lacking.
	AccessAdvice string
	// SkipsDirs lists those of Dirs that cannot be used in Facts.Skipped, where they would otherwise be an error.
	SkipsDirs bool
}

// Facts is what an agent finds on its host.
type Facts struct {
	Process ProcessID
	Version string
	// Addresses has the likeliest address first.
	Addresses []netip.Addr
	// MachineID is equal for two names of one machine.
	MachineID string
	// Offer is what the host's workers get together, by default.
	Offer mem.Budget
	// OnNetworks is the host's addresses on Paths.Networks.
	OnNetworks []netip.Addr
	// Nodes is the host's NUMA nodes, as far as the agent may use them.
	Nodes []Node
	// GivenDirs is Paths.Dirs, with each pattern replaced by what it matches on this host.
	GivenDirs []string
	// GivenInputs is the same for Paths.Inputs.
	GivenInputs []string
	// Missing has those of Paths.Dirs that did not exist, as absolute paths, with the parents that did not either.
	Missing []string
	Skipped []SkippedDir
	// Quotas are those that the agent and its workers keep to. See disk.Divide.
	Quotas []disk.Quota
}

// SkippedDir is one of Paths.Dirs that a host cannot use.
type SkippedDir struct{ Dir, Reason string }

// HasNoDirs reports whether all of Paths.Dirs were skipped.
func (f *Facts) HasNoDirs() bool { return len(f.Skipped) > 0 && len(f.GivenDirs) == 0 }

// Loopback is where the workers of a job on one host serve each other.
var Loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// AddressFor returns the address on which the host serves peers, given that of the host which it replaces.
func (f *Facts) AddressFor(earlier netip.Addr) netip.Addr {
	switch {
	case earlier.IsLoopback() || slices.Contains(f.Addresses, earlier):
		return earlier
	case len(f.OnNetworks) > 0:
		return f.OnNetworks[0]
	case len(f.Addresses) > 0:
		return f.Addresses[0]
	}
	return Loopback
}

// ProcessID names a process for good. Birth tells it from a later process with the same PID, where the system says
// when a process started.
type ProcessID struct {
	PID   int
	Birth string
}

// Node is a NUMA node: some CPUs, and the memory that is near them. The kernel takes a process's memory, and the page
// cache that it fills, from the node that it runs on, for as long as that has any free.
type Node struct {
	ID   int
	CPUs []int
}

// Claim is some directories of a host, made absolute, and an agent's private scratch in each.
type Claim struct{ Paths, Scratch []string }

// Join returns the paths of a name in each scratch.
func (c Claim) Join(name string) []string {
	paths := make([]string, len(c.Scratch))
	for i, scratch := range c.Scratch {
		paths[i] = filepath.Join(scratch, name)
	}
	return paths
}

// Claims is where an agent's data and its worker's runs go. The two may be the same.
type Claims struct{ Data, Runs Claim }

// Share is one worker's place among several.
type Share struct{ Index, Of int }

type AdoptRequest struct {
	Claims
	// Earlier are the agents before this one. One that is stopped, or has only lost its connection, still holds
	// the files.
	Earlier []ProcessID
	Missing []string // see Facts
	// Remove says that the files are only to be removed, as far as they are still there.
	Remove bool
}

type ReachRequest struct {
	Token      auth.Token
	Candidates []netip.AddrPort
	Timeout    time.Duration
}

// Route is one way from a host to the first host.
type Route struct{ To, From netip.Addr }

type WorkRequest struct {
	// Address, if it is valid, is where the worker finds the tunnel to its master. Args then follow the command.
	Address netip.Addr
	Args    []string
	Token   auth.Token
	// Restarts bounds how often the worker is started again.
	Restarts int
	// Timeout is how long a worker may send no heartbeat before it is killed. Zero means no limit.
	Timeout time.Duration
}

type WorkAnswer struct {
	// Stalled is the worker's error, if a disk of its own has stalled.
	Stalled string
}

type TakeOverRequest struct {
	Job   shared.Job
	Files input.Files
	// Claimed says that the agent has adopted the claim's scratch.
	Claimed bool
}
