package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/shirou/gopsutil/v4/common"
	mounts "github.com/shirou/gopsutil/v4/disk"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/data/scratch"
	"github.com/dsort/dsort/internal/launch"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/parallel"
)

// What a benchmark's agents do on their hosts.
const (
	describeMethod   launch.Method[[]string, []resultfile.Dir] = "describe"
	checkSpaceMethod launch.Method[[]disk.Need, launch.None]   = "check space"
	checkInputMethod launch.Method[inputRequest, launch.None]  = "check input"
	inMemoryMethod   launch.Method[[]string, bool]             = "in memory"

	measureMethod launch.Method[measureRequest, measurement] = "measure"
	listenMethod  launch.Method[listenRequest, string]       = "listen"
	greetMethod   launch.Method[greetRequest, launch.None]   = "greet"
	floodMethod   launch.Method[time.Duration, float64]      = "flood"

	clearMethod    launch.Method[clearRequest, launch.None]  = "clear"
	generateMethod launch.Method[generateRequest, generated] = "generate"
	prepareMethod  launch.Method[prepareRequest, []string]   = "prepare"
	keepMethod     launch.Method[keepRequest, launch.None]   = "keep"

	claimStoreMethod    launch.Method[storeClaim, launch.None] = "claim store"
	removeObjectsMethod launch.Method[[]string, launch.None]   = "remove objects"
	putMethod           launch.Method[storeRequest, float64]   = "put"
	getMethod           launch.Method[storeRequest, storeRate] = "get"
)

// The directories in an agent's scratch, beside those of its generated inputs.
const (
	outputName = "output"
	probeName  = "probe"
	linksName  = "links"
)

// inputID names a generated input.
type inputID int

func (id inputID) name() string { return fmt.Sprint("input-", int(id)) }

// agent is what a benchmark keeps on a host between calls.
type agent struct {
	launch.Extension
	link  *link
	claim storeClaim

	mu      sync.Mutex
	written map[string]bool // see noteWriting
}

func newExtension() *launch.Extension {
	a := &agent{written: map[string]bool{}}
	a.Close = func(runIsOver bool) error {
		if !runIsOver {
			return a.closeLink()
		}
		return errors.Join(a.closeLink(), a.leaveStore())
	}
	a.Handlers = []launch.Handler{
		describeMethod.Handler(describeDirs), checkSpaceMethod.Handler(checkSpace),
		checkInputMethod.Handler(checkInput), measureMethod.Handler(a.measure), listenMethod.Handler(a.listen),
		greetMethod.Handler(a.greet), floodMethod.Handler(a.flood), clearMethod.Handler(a.clear),
		generateMethod.Handler(a.generate), prepareMethod.Handler(prepareInput), keepMethod.Handler(keepFiles),
		claimStoreMethod.Handler(a.claimStore), removeObjectsMethod.Handler(a.removeObjects),
		putMethod.Handler(a.put), getMethod.Handler(a.get), inMemoryMethod.Handler(anyInMemory),
	}
	return &a.Extension
}

// makeDir makes a directory where a disk that stalls is noticed.
func makeDir(files disk.FS, dir string) error {
	return files.Watch("create", dir, func() error { return os.MkdirAll(dir, 0o777) })
}

// describeDirs says what is behind directories whose paths are absolute and free of links.
func describeDirs(ctx context.Context, paths []string) (dirs []resultfile.Dir, _ error) {
	// By default gopsutil lists the mounts of process 1, which lack those that are private to a job.
	ctx = context.WithValue(ctx, common.EnvKey, common.EnvMap{common.HostProcMountinfo: "/proc/self/mountinfo"})
	mounts, _ := mounts.PartitionsWithContext(ctx, true) // without them a benchmark still runs
	for _, path := range paths {
		dir := resultfile.Dir{Path: path}
		for _, m := range mounts {
			// The deepest mount holds it, and of those at one place the last.
			if disk.IsWithin(path, m.Mountpoint) && len(m.Mountpoint) >= len(dir.Mount) {
				dir.Mount, dir.Device, dir.FileSystem = m.Mountpoint, m.Device, m.Fstype
			}
		}
		dirs = append(dirs, dir)
	}
	return dirs, nil
}

func checkSpace(_ context.Context, needs []disk.Need) (launch.None, error) {
	if err := disk.CheckSpace(needs...); err != nil {
		return launch.None{}, fmt.Errorf("%w, or lower --size", err)
	}
	return launch.None{}, nil
}

type inputRequest struct {
	Inputs  []string
	Layouts []record.Layout
	Raw     bool
}

// checkInput refuses existing data that is not whole records.
func checkInput(ctx context.Context, in inputRequest) (launch.None, error) {
	files := disk.FS{}.Until(ctx)
	listing, err := input.List(files, in.Inputs)
	for i := 0; i < len(in.Layouts) && err == nil; i++ {
		err = input.CheckRecordFiles(files, listing.Files, input.Records{Layout: in.Layouts[i], Raw: in.Raw})
	}
	return launch.None{}, err
}

type clearRequest struct {
	launch.Claims
	Inputs []inputID
}

// clear waits until the removals are on the disk, so that they take nothing from the next trial.
func (a *agent) clear(ctx context.Context, c clearRequest) (launch.None, error) {
	names := []string{outputName, probeName, linksName}
	for _, id := range c.Inputs {
		names = append(names, id.name())
	}
	if err := a.closeLink(); err != nil {
		return launch.None{}, err
	}
	dirs := listOr(slices.Concat(c.Data.Scratch, c.Runs.Scratch))
	return launch.None{}, parallel.Each(ctx, len(dirs), len(dirs), func(_, i int) (err error) {
		files := disk.FS{Disks: &a.Disks}
		err = files.Watch("clean up", dirs[i], func() error {
			scratch.Sweep(dirs[i]) // a worker that was killed has left its runs
			return nil
		})
		for _, name := range names {
			path := filepath.Join(dirs[i], name)
			err = errors.Join(err, files.Watch("remove", path, func() error { return os.RemoveAll(path) }))
		}
		return errors.Join(err, files.SyncDir(dirs[i]))
	})
}

type prepareRequest struct {
	Inputs []string
	// Share is the part of the files that the worker gets. If that is not all, LinkDir gets links to them.
	Share   launch.Share
	LinkDir string
	Evict   bool
}

// prepareInput returns the next worker's inputs. It evicts them, although the worker does too, since the worker's
// start-up may be timed.
func prepareInput(_ context.Context, p prepareRequest) ([]string, error) {
	// What generating and probing took is the worker's now.
	debug.FreeOSMemory()
	if p.Share.Of <= 1 && !p.Evict {
		return p.Inputs, nil
	}
	listing, err := input.ListInputs(slices.DeleteFunc(slices.Clone(p.Inputs), location.IsObject))
	if err != nil {
		return nil, err
	}
	files := listing.Files
	if p.Share.Of > 1 {
		files, p.Inputs = shareOfFiles(files, p.Share), []string{p.LinkDir}
		err = linkFiles(p.LinkDir, files)
	}
	if err == nil && p.Evict {
		err = input.Evict(disk.FS{}, files)
	}
	return p.Inputs, err
}

// shareOfFiles divides files, in order and as evenly as whole ones allow. A file goes to the share
// that holds its middle.
func shareOfFiles(files []input.File, share launch.Share) (own []input.File) {
	total, before := float64(input.TotalSize(files)+1), 0.0
	for _, file := range files {
		if min(int((before+float64(file.Size)/2)/total*float64(share.Of)), share.Of-1) == share.Index {
			own = append(own, file)
		}
		before += float64(file.Size)
	}
	return own
}

// linkFiles gathers files in a directory, since a command line cannot hold very many.
func linkFiles(dir string, files []input.File) error {
	err := errors.Join(input.MakeAbsolute(files), os.RemoveAll(dir), os.Mkdir(dir, 0o777))
	for i := 0; i < len(files) && err == nil; i++ {
		err = os.Symlink(files[i].Path, filepath.Join(dir, partName(i)))
	}
	return err
}
