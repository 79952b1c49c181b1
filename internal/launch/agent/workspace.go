package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/data/scratch"
	"github.com/dsort/dsort/internal/hostaddr"
	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/mem"
)

// workspace is an agent's hold on its directories. The agent and its worker write only inside locked scratch
// directories, so that a later job can tell that the agent was killed, and remove them.
type workspace struct {
	call.InspectRequest
	facts call.Facts
	disks *disk.Disks
	// missing are the directories that did not exist. Whichever agent leaves last removes them.
	missing scratch.NewDirs
	// keepsEmptyDirs is set for a pattern, since the next command takes a disk without its directory for a fault.
	keepsEmptyDirs bool
	claims         []*scratch.Claim
}

func (w *workspace) inspect(_ context.Context, request call.InspectRequest) (facts call.Facts, err error) {
	w.InspectRequest = request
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
	facts = call.Facts{
		Process: identify(os.Getpid()), Version: resultfile.Version(), MachineID: machineID(),
		Addresses: hostaddr.All(), Nodes: usableNodes(),
		Offer: mem.Budget{Memory: mem.DefaultBudget(1), Threads: runtime.GOMAXPROCS(0)},
	}
	if facts.OnNetworks, err = hostaddr.On(w.Networks); err != nil {
		return facts, err
	}
	if len(w.Quotas) > 0 {
		facts.Quotas, err = disk.Divide(w.Quotas)
		if err := errors.Join(err, os.Setenv(disk.QuotasVariable, disk.FormatQuotas(facts.Quotas))); err != nil {
			return facts, err
		}
	}
	if err := w.expand(); err != nil {
		return facts, err
	}
	for _, input := range w.Inputs {
		if _, err := os.Stat(input); err != nil && !location.IsObject(input) {
			return facts, fmt.Errorf("%w; %s", err, w.InputAdvice)
		}
	}
	if facts.Skipped, err = w.findDisks(); err != nil {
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
		w.missing = append(w.missing, scratch.Missing(path)...)
	}
	facts.GivenDirs = w.Dirs
	facts.GivenInputs = w.Inputs
	facts.Missing = w.missing
	w.facts = facts
	return facts, nil
}

func (w *workspace) expand() (err error) {
	if !w.Expands {
		return nil
	}
	w.keepsEmptyDirs = slices.ContainsFunc(w.Dirs, location.IsPattern)
	if w.Dirs, err = location.ExpandAll(w.Dirs); err != nil {
		return err
	}
	w.Inputs, err = location.ExpandAll(w.Inputs)
	return err
}

// findDisks refuses or skips the directories that must exist and do not, and expands the patterns in Dirs.
func (w *workspace) findDisks() (skipped []call.SkippedDir, _ error) {
	for _, dir := range w.Tmp {
		if err := scratch.CheckExists(dir); err != nil {
			return nil, fmt.Errorf("--tmp: %w", err)
		}
	}
	if !w.DirsAreDisks {
		return nil, nil
	}
	var dirs []string
	for _, given := range w.Dirs {
		matches, err := expandDir(given)
		switch {
		case err == nil:
			dirs = append(dirs, matches...)
		case w.SkipsDirs:
			skipped = append(skipped, call.SkippedDir{Dir: given, Reason: err.Error()})
		default:
			return nil, fmt.Errorf("%s: %w", w.DirFlag, err)
		}
	}
	w.Dirs = slices.DeleteFunc(dirs, func(dir string) bool {
		// A disk that has failed is often mounted read-only. The slash makes a file an error too.
		err := unix.Access(dir+"/", unix.W_OK)
		if err != nil && w.SkipsDirs {
			reason := w.advise(fmt.Errorf("cannot write in %s: %w", dir, err)).Error()
			skipped = append(skipped, call.SkippedDir{Dir: dir, Reason: reason})
		}
		return err != nil && w.SkipsDirs
	})
	return skipped, nil
}

// advise adds the launcher's advice to an error which says that a permission is lacking.
func (w *workspace) advise(err error) error {
	if errors.Is(err, fs.ErrPermission) && w.AccessAdvice != "" {
		return fmt.Errorf("%w; %s", err, w.AccessAdvice)
	}
	return err
}

// expandDir returns the directories that a pattern matches, in order of name. A name that exists is not a pattern.
func expandDir(given string) ([]string, error) {
	if !location.IsPattern(given) || !scratch.IsMissing(given) {
		return []string{given}, scratch.CheckExists(given)
	}
	matches, err := location.Glob(given)
	if err != nil {
		return nil, err
	}
	matches = slices.DeleteFunc(matches, func(match string) bool {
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
// enough: containers share a boot, clones of a virtual machine differ only in their addresses, and only Linux has the
// first two.
func machineID() string {
	namespace, _ := os.Readlink("/proc/self/ns/net")
	return fmt.Sprint(meter.BootID(), namespace, hostaddr.All())
}

func (w *workspace) claim(context.Context, call.None) (c call.Claims, err error) {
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

func (w *workspace) claimDirs(dirs []string) (call.Claim, error) {
	var claim *scratch.Claim
	err := w.disks.Guard(w.StallTimeout, "claim", strings.Join(dirs, " or "), func() (err error) {
		claim, err = scratch.ClaimShared(dirs)
		w.disks.Name(dirs...)
		return err
	})
	if err != nil {
		return call.Claim{}, err
	}
	w.claims = append(w.claims, claim)
	return call.Claim{Paths: claim.Paths, Scratch: claim.Scratch}, nil
}

func (w *workspace) remove() (err error) {
	for _, claim := range w.claims {
		err = errors.Join(err, claim.ReleaseUnlessStalled(w.disks, w.StallTimeout, w.keepsEmptyDirs))
	}
	if err == nil && !w.keepsEmptyDirs {
		w.missing.RemoveEmpty()
	}
	return err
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

func stat(_ context.Context, path string) (call.None, error) {
	_, err := os.Stat(path)
	return call.None{}, err
}
