package launch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/data/scratch"
	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/mem"
)

const (
	// inspectMethod comes first. It writes nothing, so that all the agents of a host see alike which
	// directories were missing.
	inspectMethod Method[inspectRequest, hostFacts] = "inspect"
	// claimMethod makes the directories, and the agent's scratch in each.
	claimMethod Method[None, Claims] = "claim"
	// StatMethod fails unless the agent's host has a file at the path.
	StatMethod Method[string, None] = "stat"
)

// Paths is what a job uses on every host.
type Paths struct {
	// Dirs are for data. Runs go to Tmp; without any, to Dirs, or with SystemTmp to the temporary directory.
	Dirs, Tmp []string
	SystemTmp bool
	// DirsAreDisks says that Dirs must exist, as Tmp always must, and that each host expands the patterns among them.
	// Otherwise they are created.
	DirsAreDisks bool
	// DirFlag is the flag that Dirs come from.
	DirFlag string
	// Inputs must exist, and hold none of the directories. InputAdvice is for a host that lacks one.
	Inputs      []string
	InputAdvice string
	Networks    []string
	// Here, if set, is where relative paths start.
	Here string
}

type inspectRequest struct {
	Paths
	StallTimeout time.Duration
	// Patience is how long the agent keeps its files for a successor, if its connection ends without a goodbye.
	Patience    time.Duration
	Environment map[string]string
	// AccessAdvice, if set, follows every error that says that a permission is lacking.
	AccessAdvice string
}

type hostFacts struct {
	Process processID
	Version string
	// Addresses has the likeliest first.
	Addresses []netip.Addr
	// Machine is equal for two names of one machine.
	Machine string
	// Offer is what the host's workers get together, by default.
	Offer mem.Budget
	// OnNetworks is its addresses on Paths.Networks.
	OnNetworks []netip.Addr
	// Nodes is its NUMA nodes, as far as the agent may use them.
	Nodes []Node
	// GivenDirs is Paths.Dirs, with each pattern replaced by what it matches on this host.
	GivenDirs []string
	// Missing has those of Paths.Dirs that did not exist, as absolute paths, with the parents that did not either.
	Missing []string
}

// addressFor returns where the host serves peers, given where the one in whose place it is did.
func (f *hostFacts) addressFor(earlier netip.Addr) netip.Addr {
	if earlier.IsLoopback() || slices.Contains(f.Addresses, earlier) {
		return earlier
	}
	return slices.Concat(f.OnNetworks, f.Addresses, []netip.Addr{loopback})[0]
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

// workspace is an agent's hold on its directories. All that it or its worker writes there is in scratch
// that is locked, so that a later job removes it if the agent is killed.
type workspace struct {
	inspectRequest
	facts hostFacts
	disks *disk.Disks
	// missing are the directories that did not exist. Whichever agent leaves last removes them.
	missing []string
	claims  []*scratch.Claim
}

func (w *workspace) inspect(_ context.Context, request inspectRequest) (facts hostFacts, err error) {
	w.inspectRequest = request
	for name, value := range w.Environment {
		if err := os.Setenv(name, value); err != nil {
			return facts, fmt.Errorf("cannot set %s: %w", name, err)
		}
	}
	if w.Here != "" {
		if err := os.Chdir(w.Here); err != nil {
			return facts, fmt.Errorf("%w; a relative path starts at the launcher's directory, so give absolute ones",
				err)
		}
	}
	if len(w.Tmp) == 0 && w.SystemTmp {
		w.Tmp = []string{os.TempDir()}
	}
	facts.Machine, facts.Process = machineID(), identify(os.Getpid())
	facts.Offer = mem.Budget{Memory: mem.DefaultBudget(1), Threads: runtime.GOMAXPROCS(0)}
	facts.Nodes, facts.Addresses, facts.Version = usableNodes(), protocol.Addresses(), resultfile.Version()
	if facts.OnNetworks, err = protocol.AddressesOn(w.Networks); err != nil {
		return facts, err
	}
	for _, input := range w.Inputs {
		if _, err := os.Stat(input); err != nil && !location.IsObject(input) {
			return facts, fmt.Errorf("%w; %s", err, w.InputAdvice)
		}
	}
	if err := w.findDisks(); err != nil {
		return facts, err
	}
	for _, dir := range slices.Concat(w.Dirs, w.Tmp) {
		path, err := location.Resolve(dir)
		if err != nil {
			return facts, err
		}
		if output.CheckApart(dir, w.Inputs, nil) != nil {
			return facts, fmt.Errorf("directory %s is, or lies inside, an input; name another %s or --tmp",
				dir, w.DirFlag)
		}
		for ; isMissing(path); path = filepath.Dir(path) {
			w.missing = append(w.missing, path)
		}
	}
	facts.GivenDirs = w.Dirs
	facts.Missing = w.missing
	w.facts = facts
	return facts, nil
}

// findDisks refuses the directories that must exist and do not, and expands the patterns in Dirs.
func (w *workspace) findDisks() error {
	for _, dir := range w.Tmp {
		if err := scratch.CheckExists(dir); err != nil {
			return fmt.Errorf("--tmp: %w", err)
		}
	}
	if !w.DirsAreDisks {
		return nil
	}
	var dirs []string
	for _, given := range w.Dirs {
		matches, err := expandDir(given)
		if err != nil {
			return fmt.Errorf("%s: %w", w.DirFlag, err)
		}
		dirs = append(dirs, matches...)
	}
	w.Dirs = dirs
	return nil
}

// IsPattern reports whether a directory's name has the characters of a pattern.
func IsPattern(dir string) bool { return strings.ContainsAny(dir, "*?[") }

// expandDir returns the directories that a pattern matches, in order of name. A name that exists is not a pattern.
func expandDir(given string) ([]string, error) {
	if !IsPattern(given) || !isMissing(given) {
		return []string{given}, scratch.CheckExists(given)
	}
	matches, err := filepath.Glob(filepath.Clean(given))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", given, err)
	}
	matches = slices.DeleteFunc(matches, func(match string) bool {
		// As in a shell, a hidden name must be asked for. Other agents' scratch has such names.
		if strings.HasPrefix(filepath.Base(match), ".") && !strings.HasPrefix(filepath.Base(given), ".") {
			return true
		}
		// A directory that gives an error stays, so that a broken disk is reported and not left out.
		info, err := os.Stat(match)
		return err == nil && !info.IsDir()
	})
	if len(matches) == 0 {
		return nil, fmt.Errorf("no directory matches %s; check the pattern, or mount the disks", given)
	}
	return matches, nil
}

// machineID tells hosts apart by their kernel's boot, their network namespace and their addresses. No one of them is
// enough: containers share a boot, clones of a virtual machine all but the addresses, and only Linux has the first two.
func machineID() string {
	namespace, _ := os.Readlink("/proc/self/ns/net")
	return fmt.Sprint(meter.BootID(), namespace, protocol.Addresses())
}

func isMissing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

func (w *workspace) claim(context.Context, None) (c Claims, err error) {
	if c.Runs, err = w.claimDirs(w.Tmp); err != nil {
		return c, fmt.Errorf("%w; name another --tmp", err)
	}
	if c.Data, err = w.claimDirs(w.Dirs); err != nil {
		return c, fmt.Errorf("%w; name another %s", err, w.DirFlag)
	}
	if len(w.Tmp) == 0 {
		c.Runs = c.Data
	}
	return c, nil
}

func (w *workspace) claimDirs(dirs []string) (Claim, error) {
	var claim *scratch.Claim
	err := w.disks.Guard(w.StallTimeout, "claim", strings.Join(dirs, " or "), func() (err error) {
		claim, err = scratch.ClaimShared(dirs)
		w.disks.Name(dirs...)
		return err
	})
	if err != nil {
		return Claim{}, err
	}
	w.claims = append(w.claims, claim)
	return Claim{claim.Paths, claim.Scratch}, nil
}

func (w *workspace) remove() (err error) {
	for _, claim := range w.claims {
		err = errors.Join(err, claim.ReleaseUnlessStalled(w.disks, w.StallTimeout))
	}
	if err != nil {
		return err
	}
	slices.SortFunc(w.missing, func(a, b string) int { return len(b) - len(a) })
	for _, dir := range w.missing {
		_ = os.Remove(dir) // refused while it holds anything
	}
	return nil
}

func (w *workspace) dirs() (paths []string) {
	for _, claim := range w.claims {
		paths = append(paths, claim.Paths...)
	}
	return paths
}

func (w *workspace) locks() (locks []*os.File) {
	for _, claim := range w.claims {
		locks = append(locks, claim.Locks()...)
	}
	return locks
}

func stat(_ context.Context, path string) (None, error) {
	_, err := os.Stat(path)
	return None{}, err
}
