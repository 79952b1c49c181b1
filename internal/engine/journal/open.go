package journal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/data/scratch"
	"github.com/dsort/dsort/internal/data/stream"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/engine/task"
	"github.com/dsort/dsort/internal/measure/meter"
)

var naming = output.Naming{Prefix: "journal."}

const (
	lookInterval = 10 * time.Millisecond
	// maxHeader is far more than a header's line takes.
	maxHeader = 4096
)

// Options says where a journal is, and for what job.
type Options struct {
	Dir string
	// Arguments must be those of the master that began the job, but for those that are named in MayChange.
	Arguments []Argument
	MayChange []string
	// Timeout is how long a master must leave its file untouched before another may follow it. With Overtake, another
	// may follow even if that master still holds its lock, as a stopped process does.
	Timeout  time.Duration
	Overtake bool
	// StallTimeout bounds each wait for the disk.
	StallTimeout time.Duration

	Fault func(op, path string) error // see disk.FS
}

// past is what earlier masters have left.
type past struct {
	epochs  int
	records []Record
	lengths []int64 // that count, of each file
}

func (o Options) path(epoch int) string { return filepath.Join(o.Dir, naming.Name(epoch)) }

func (o Options) inUse() error {
	return fmt.Errorf("the state %s is in use by another dsort process; stop that one, or name another --state", o.Dir)
}

// Open starts a new epoch of the job in a directory, or a new job if that has none. It changes nothing there if the
// job is another's, its master is alive, its journal is damaged, or another file has a journal's name.
func Open(ctx context.Context, o Options) (*Journal, error) {
	j := newJournal(o)
	err := j.fs.Disks.Guard(o.StallTimeout, "open", o.Dir, func() error { return j.open(ctx) })
	if err != nil {
		return nil, err
	}
	j.start()
	return j, nil
}

func (j *Journal) open(ctx context.Context) (err error) {
	made, err := makeDir(j.Dir)
	if err != nil {
		return fmt.Errorf("cannot use %s for --state: %w", j.Dir, err)
	}
	j.fs.Disks.Name(j.Dir)
	epochs, err := j.lastEpoch()
	if err != nil {
		return err
	}
	if err := j.checkAllOwn(); err != nil {
		return err
	}
	mayLive, err := j.awaitPredecessor(ctx, epochs)
	if err != nil {
		return err
	}
	p, err := j.read(ctx, epochs)
	if err != nil {
		return err
	}
	if p.isOver() {
		if err := j.removeFiles(epochs); err != nil {
			return err
		}
		p = past{}
	}
	j.command = Command{Job: task.NewJobID(), Arguments: j.Arguments, MadeDir: made}
	if err := j.takeUp(p); err != nil {
		return err
	}
	if err := j.create(p.epochs + 1); err != nil {
		return err
	}
	// From here on a master that wakes finds itself fenced, so all that it has acted on is there to be read.
	if mayLive {
		if p, err = j.read(ctx, p.epochs); err == nil {
			err = j.takeUp(p)
		}
	}
	if err == nil {
		err = j.follow(p)
	}
	if err != nil {
		return errors.Join(err, j.file.Close())
	}
	return nil
}

// makeDir makes the directory private. Its parents may be meant for the output too, and are left to the umask.
func makeDir(dir string) (made bool, err error) {
	if dir, err = location.Resolve(dir); err != nil {
		return false, err
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o777); err != nil {
		return false, err
	}
	_, err = os.Stat(dir)
	return err != nil, os.MkdirAll(dir, 0o700)
}

// files returns whatever has a journal's name.
func (j *Journal) files() ([]output.Stamp, error) {
	return (&output.Dirs{Naming: naming, Paths: []string{j.Dir}}).Existing()
}

// checkAllOwn refuses a directory in which anything but a journal has a journal's name.
func (j *Journal) checkAllOwn() error {
	files, err := j.files()
	for _, file := range files {
		if err := checkOwn(j.path(file.Index)); err != nil {
			return err
		}
	}
	return err
}

// checkOwn fails if there is something at path that does not start with a header. A name alone proves nothing.
func checkOwn(path string) error {
	var head []byte
	info, err := os.Lstat(path)
	if err == nil && info.Mode().IsRegular() {
		err = stream.Read(path, func(r io.Reader) (err error) {
			head, err = io.ReadAll(io.LimitReader(r, maxHeader))
			return err
		})
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err == nil && versionOf(head) == 0:
		return fmt.Errorf("%s has a journal's name but does not start like one, so it is left alone; "+
			"move it away, or name another --state", path)
	}
	return err
}

func (j *Journal) lastEpoch() (last int, err error) {
	files, err := j.files()
	for _, file := range files {
		last = max(last, file.Index)
	}
	return last, err
}

// awaitPredecessor returns once the master of an epoch is known to be dead, or has been silent for too long.
func (j *Journal) awaitPredecessor(ctx context.Context, epoch int) (mayLive bool, err error) {
	if epoch == 0 {
		return false, nil
	}
	for start := time.Now(); ; time.Sleep(lookInterval) {
		signs, err := signsIn(j.path(epoch))
		if j.LastSign.IsZero() {
			j.LastSign = signs.touched
		}
		switch silent := time.Since(start); {
		case ctx.Err() != nil:
			return false, context.Cause(ctx)
		case errors.Is(err, fs.ErrNotExist):
			return false, j.inUse()
		case err != nil:
			return false, err
		case signs.free && signs.header != nil && signs.header.LockReach == scratch.LockReach(j.Dir):
			return false, nil
		case !signs.touched.Equal(j.LastSign), signs.held && silent > j.Timeout && !j.Overtake:
			return false, j.inUse()
		case silent > j.Timeout:
			if signs.held && signs.header != nil {
				j.Stopped = signs.header.Stopped + 1
			}
			return true, nil
		}
	}
}

// signs is what a file shows of its master.
type signs struct {
	header     *Header
	touched    time.Time
	free, held bool // its lock; on a file system that has none, neither
}

// signsIn opens the file anew, so that a file server is asked rather than a cache.
func signsIn(path string) (s signs, err error) {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return s, err
	}
	head := make([]byte, maxHeader)
	n, _ := f.ReadAt(head, 0) // a file that cannot be read has no header
	if r, ok := parseLine(head[:bytes.IndexByte(head[:n], '\n')+1]); ok {
		s.header = r.Header
	}
	s.free, s.held = disk.TryLock(f)
	info, err := f.Stat()
	if err == nil {
		s.touched = info.ModTime()
	}
	return s, errors.Join(err, f.Close())
}

// read goes from the newest file back, since the newest file says how much of each other file counts.
func (j *Journal) read(ctx context.Context, epochs int) (past, error) {
	p := past{epochs: epochs}
	known := 0 // how many of the files have a length on record
	for epoch := epochs; epoch > 0 && !p.isOver(); epoch-- {
		path := j.path(epoch)
		data, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			return p, &DamageError{path, "it is missing"}
		} else if err != nil {
			return p, err
		}
		p.lengths = slices.Grow(p.lengths, epochs)[:epochs] // one of the files, at least, is there
		if epoch <= known {
			data = data[:min(max(p.lengths[epoch-1], 0), int64(len(data)))]
		}
		records, length, err := parse(ctx, path, data)
		switch {
		case err != nil:
			return p, err
		case epoch <= known && length != p.lengths[epoch-1]:
			return p, &DamageError{path, fmt.Sprintf("only %d of its %d bytes are whole", length, p.lengths[epoch-1])}
		case known == 0 && len(records) > 1 && records[1].Follows != nil:
			known = copy(p.lengths[:epoch-1], records[1].Follows.Lengths)
		}
		p.lengths[epoch-1] = length
		p.records = append(records, p.records...)
	}
	return p, nil
}

func (p past) isOver() bool {
	return slices.ContainsFunc(p.records, func(r Record) bool { return r.Over })
}

// takeUp continues the past job, unless that has other arguments. A past job that has not begun is simply replaced.
func (j *Journal) takeUp(p past) error {
	var earlier *Command
	j.Past = p.records
	j.begun = false
	for _, r := range p.records {
		switch {
		case r.Command != nil:
			earlier = r.Command
		case r.Plan != nil:
			j.begun = true
		}
	}
	if earlier == nil {
		return nil
	}
	differences := differences(earlier.Arguments, j.Arguments, j.MayChange)
	if differences != "" && j.begun {
		return fmt.Errorf("the state %s is that of a job with other arguments: %s; "+
			"give the same to resume it, or name another --state", j.Dir, differences)
	}
	j.command.MadeDir = earlier.MadeDir
	if differences == "" {
		j.command.Job = earlier.Job
	}
	return nil
}

// create makes the file of an epoch. Only one master can succeed in that.
func (j *Journal) create(epoch int) error {
	j.Epoch = sched.Epoch(epoch)
	header, err := appendLine(nil, Record{Header: &Header{
		Version: Version, LockReach: scratch.LockReach(j.Dir), Boot: meter.BootID(), Stopped: j.Stopped,
	}})
	if err != nil {
		return err
	}
	j.length = int64(len(header))
	if j.file, err = j.fs.CreateLocked(j.path(epoch), header); errors.Is(err, fs.ErrExist) {
		return j.inUse()
	}
	return err
}

// follow records how much of the earlier files counts. It syncs them first, since their ends may be only in memory.
func (j *Journal) follow(p past) error {
	for epoch := 1; epoch <= p.epochs; epoch++ {
		f, err := j.fs.Reopen(j.path(epoch))
		if err != nil {
			return err
		}
		if err := errors.Join(f.Sync(), f.Close()); err != nil {
			return err
		}
	}
	j.Append(Record{Follows: &Follows{Lengths: p.lengths}})
	j.Append(Record{Command: &j.command})
	if err := j.flush(true); err != nil {
		return err
	}
	dirs := output.Dirs{FS: j.fs, Sync: true, Paths: []string{filepath.Clean(j.Dir)}}
	return dirs.SyncNames()
}
