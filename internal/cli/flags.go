package cli

import (
	"errors"
	"fmt"
	"net"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"github.com/dsort/dsort/internal/engine/master"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/engine/worker"
	"github.com/dsort/dsort/internal/launch"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/netshuffle"
)

// maxThreads is far above any host's cores.
const maxThreads = 4096

// Resources is what one worker process may use.
type Resources struct {
	Memory  Size
	Threads int
	Tmp     []string
}

// AddFlags adds --memory, --threads and --tmp.
func (r *Resources) AddFlags(flags *pflag.FlagSet) {
	flags.Var(memoryValue{&r.Memory}, "memory",
		"peak memory of one process, at least 64MB (default: half of the host's, shared among its workers)")
	flags.IntVar(&r.Threads, "threads", 0,
		"use `N` threads in each process (default: the usable cores, shared among the host's workers)")
	flags.StringArrayVar(&r.Tmp, "tmp", nil,
		"an existing `DIR` for sorted runs; repeat it for several disks (default: beside the output)")
}

type memoryValue struct{ *Size }

func (m memoryValue) Set(text string) error {
	size, err := ParseMemory(text)
	*m.Size = Size(size)
	return err
}

// ParseMemory reads the value of --memory.
func ParseMemory(text string) (int64, error) {
	size, err := ParseSize(text)
	if err == nil && size < mem.MinBudget {
		err = errors.New("that is too little; give at least 64MB")
	}
	return size, err
}

// Check refuses values that no host could use.
func (r *Resources) Check() error {
	if r.Threads < 0 || r.Threads > maxThreads {
		return Usagef("--threads %d is not between 1 and %d", r.Threads, maxThreads)
	}
	return CheckPaths(r.Tmp...)
}

// Settle checks the values, and fills in the defaults for a process that has its host to itself.
func (r *Resources) Settle() error {
	if err := r.Check(); err != nil {
		return err
	}
	if r.Memory == 0 {
		r.Memory = Size(mem.DefaultBudget(1))
	}
	if r.Threads == 0 {
		r.Threads = runtime.GOMAXPROCS(0)
	}
	return nil
}

// Worker returns the description of a worker that has its process, and these resources, to itself.
func (r *Resources) Worker() worker.Config {
	return worker.Config{Memory: int64(r.Memory), Threads: r.Threads, Tmp: r.Tmp, OwnsProcess: true}
}

// Shuffle is how records travel between workers.
type Shuffle struct {
	Transport netshuffle.Transport
	Compress  netshuffle.Compression
	Networks  []string
}

// AddFlags adds --transport, --compress and --network.
func (s *Shuffle) AddFlags(flags *pflag.FlagSet) {
	s.Transport, s.Compress = netshuffle.QUIC, netshuffle.Auto
	flags.Var(Choice(&s.Transport, netshuffle.AllTransports()...), "transport",
		"tls is encrypted like quic, for less CPU time; tcp is the fastest, and not encrypted")
	flags.Var(Choice(&s.Compress, netshuffle.AllCompressions()...), "compress", "auto compresses only while that makes the job faster")
	NetworkFlag(flags, &s.Networks)
}

// NetworkFlag adds --network.
func NetworkFlag(flags *pflag.FlagSet, networks *[]string) {
	flags.StringArrayVar(networks, "network", nil,
		"the `CIDR|INTERFACE` that carries the shuffle, where hosts have several; repeat it to use more at once")
}

// DiskFlags adds --no-sync, --cold and --stall-timeout.
func DiskFlags(flags *pflag.FlagSet, job *master.Config) {
	flags.BoolVar(&job.NoSync, "no-sync", false, "skip the fsync that otherwise comes before success")
	flags.BoolVar(&job.Cold, "cold", false,
		"evict the input first, keep data out of the page cache, and exit 1 unless it is seen to pass the disks")
	StallFlag(flags, &job.StallTimeout)
}

// StallFlag adds --stall-timeout.
func StallFlag(flags *pflag.FlagSet, timeout *time.Duration) {
	flags.Var(Timeout(timeout, protocol.DefaultStallTimeout), "stall-timeout",
		"how long a disk may make no progress while a task waits for it")
}

// PatienceFlags adds a master's --join-timeout and --worker-timeout.
func PatienceFlags(flags *pflag.FlagSet, join, worker *time.Duration) {
	flags.Var(Timeout(join, protocol.DefaultJoinTimeout), "join-timeout",
		"how long to wait for the workers, or for a lost one to come back")
	flags.Var(Timeout(worker, protocol.DefaultWorkerTimeout), "worker-timeout",
		"silence after which a worker, or the master, counts as lost")
}

// ForceFlag adds --force.
func ForceFlag(flags *pflag.FlagSet, force *bool) {
	flags.BoolVar(force, "force", false,
		"replace an earlier result, and let --json or a profile replace a file of another kind")
}

// timeout is a flag value that holds a positive duration.
type timeout struct{ *time.Duration }

func (t timeout) Set(text string) (err error) {
	if *t.Duration, err = time.ParseDuration(text); err != nil || *t.Duration <= 0 {
		return fmt.Errorf("%q is not a time; write it like 500ms, 30s or 10m", text)
	}
	return nil
}

// String is empty for zero, which has no default to show.
func (t timeout) String() string {
	if *t.Duration == 0 {
		return ""
	}
	return t.Duration.String()
}

func (timeout) Type() string { return "TIME" }

// Timeout returns a flag value that stores a positive duration in *value, which starts as given.
func Timeout(value *time.Duration, initial time.Duration) pflag.Value {
	*value = initial
	return timeout{value}
}

// CheckPaths refuses an empty path, which is what an unset shell variable leaves.
func CheckPaths(paths ...string) error {
	if slices.Contains(paths, "") {
		return Usagef("a path is empty; write . for the current directory")
	}
	return nil
}

// CheckAddress refuses text that is not empty and not HOST:PORT.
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
	plain, err := launch.PlainHost(host)
	if err != nil {
		return Usagef("%s: %w", what, err)
	}
	if plain != host {
		return Usagef("%s: a leading zero in %s may be read as octal; write %s", what, host, plain)
	}
	return nil
}
