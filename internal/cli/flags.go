package cli

import (
	"cmp"
	"net"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"github.com/dsort/dsort/internal/cli/flagvalue"
	"github.com/dsort/dsort/internal/engine/master"
	"github.com/dsort/dsort/internal/engine/peers/shufflenet"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/worker"
	"github.com/dsort/dsort/internal/launch/hostlist"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/netshuffle"
)

// maxThreads is far above any host's cores.
const maxThreads = 4096

// Resources is what one worker process may use. Zero means the default.
type Resources struct {
	Memory  int64
	Threads int
	Tmp     []string
}

// AddFlags adds --memory, --threads and --tmp.
func (r *Resources) AddFlags(flags *pflag.FlagSet) {
	flags.Var(flagvalue.Memory(&r.Memory), "memory",
		"limit each worker's memory, to 64MB or more (default: half of the host's, divided among its workers)")
	flags.IntVar(&r.Threads, "threads", 0,
		"use `N` threads in each worker (default: the host's cores, divided among its workers)")
	flags.Var(flagvalue.Paths(&r.Tmp).Local(), "tmp",
		"keep runs in `DIR`; repeat it for several disks (default: beside an output on the host's own disks, or else "+
			"in $TMPDIR)")
}

// Check refuses values that no host could use.
func (r *Resources) Check() error {
	if r.Threads < 0 || r.Threads > maxThreads {
		return Usagef("--threads %d is not between 1 and %d", r.Threads, maxThreads)
	}
	return CheckPaths(r.Tmp...)
}

// Worker describes a worker that has its process and its host to itself.
func (r *Resources) Worker() worker.Config {
	return worker.Config{
		Memory: cmp.Or(r.Memory, mem.DefaultBudget(1)), Threads: cmp.Or(r.Threads, runtime.GOMAXPROCS(0)),
		Tmp: r.Tmp, OwnsProcess: true,
	}
}

// Shuffle is how records travel between workers.
type Shuffle struct {
	Transport netshuffle.Transport
	Compress  netshuffle.Compression
	Networks  []string
}

// AddFlags adds --transport, --compress and --network.
func (s *Shuffle) AddFlags(flags *pflag.FlagSet) {
	s.Transport = shufflenet.Transports()[0]
	s.Compress = netshuffle.Auto
	flags.Var(flagvalue.Choice(&s.Transport, shufflenet.Transports()...), "transport",
		"shuffle over this; tcp is not encrypted, and auto is quic unless the links need tls")
	flags.Var(flagvalue.Choice(&s.Compress, netshuffle.AllCompressions()...), "compress",
		"compress the shuffle; auto does so while that is faster")
	NetworkFlag(flags, &s.Networks)
}

// NetworkFlag adds --network.
func NetworkFlag(flags *pflag.FlagSet, networks *[]string) {
	flags.StringArrayVar(networks, "network", nil,
		"shuffle over the network `CIDR|INTERFACE`; repeat it to use several at once")
}

// DiskFlags adds --no-sync, --cold and --stall-timeout.
func DiskFlags(flags *pflag.FlagSet, job *master.Config) {
	flags.BoolVar(&job.NoSync, "no-sync", false, "do not fsync the output")
	flags.BoolVar(&job.Cold, "cold", false,
		"bypass the page cache, and exit 1 unless the data passes the disks")
	flags.Var(flagvalue.Timeout(&job.StallTimeout, protocol.DefaultStallTimeout), "stall-timeout",
		"give up on a disk or a store that makes no progress for this long")
}

// TimeoutFlags adds a master's --join-timeout and --worker-timeout.
func TimeoutFlags(flags *pflag.FlagSet, join, worker *time.Duration) {
	flags.Var(flagvalue.Timeout(join, protocol.DefaultJoinTimeout), "join-timeout",
		"wait this long for workers to join, or for a lost one to come back")
	flags.Var(flagvalue.Timeout(worker, protocol.DefaultWorkerTimeout), "worker-timeout",
		"take a worker or the master for lost if it is silent for this long")
}

// ForceFlag adds --force.
func ForceFlag(flags *pflag.FlagSet, force *bool) {
	flags.BoolVar(force, "force", false,
		"replace an earlier result, and let --json or a profile replace a file of another kind")
}

// CheckPaths refuses an empty path, which is what an unset shell variable leaves.
func CheckPaths(paths ...string) error {
	if slices.Contains(paths, "") {
		return Usagef("a path is empty; write . for the current directory")
	}
	return nil
}

// CheckAddress refuses an address that is neither empty nor HOST:PORT. Its error calls the address what.
func CheckAddress(what, address string) error {
	host, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil && address != "" {
		return Usagef("%s %q is not HOST:PORT; write it like 10.0.0.1:7000 or [fd00::1]:7000", what, address)
	}
	return checkHost(what, host)
}

// checkHost refuses a numeric address that resolvers read in different ways.
func checkHost(what, host string) error {
	plain, err := hostlist.PlainHost(host)
	if err != nil {
		return Usagef("%s: %w", what, err)
	}
	if plain != host {
		return Usagef("%s: a leading zero in %s may be read as octal; write %s", what, host, plain)
	}
	return nil
}
