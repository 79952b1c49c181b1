package harness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/measure/hostinfo"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/mem"
)

// Options say where and how long to measure.
type Options struct {
	Rounds int
	Scale  float64 // shrinks all data
	Dir    string  // on the disk to measure
}

// Lab is a scratch directory with the programs to measure, and the means to put the machine in
// the same state before each measurement.
type Lab struct {
	Ctx context.Context
	Options
	repository string
	scratch    string // holds bin and work
	Work       string // where commands run, so that the page shows them as they are
	env        []string
	setting    Setting
}

// Open checks that the disk has room for the chosen sections, and builds the programs.
func Open(ctx context.Context, opts Options, chosen []Section) (_ *Lab, err error) {
	if runtime.GOOS != "linux" {
		return nil, errors.New("the comparison controls the page cache in ways that only Linux has")
	}
	l := &Lab{Ctx: ctx, Options: opts}
	if l.repository, err = os.Getwd(); err != nil {
		return nil, err
	}
	if l.Dir, err = filepath.Abs(l.Dir); err != nil {
		return nil, err
	}
	if err := l.checkDisk(chosen); err != nil {
		return nil, err
	}
	if l.scratch, err = os.MkdirTemp(l.Dir, "dsort-bench-"); err != nil {
		return nil, err
	}
	l.Work = filepath.Join(l.scratch, "work")
	bin := filepath.Join(l.scratch, "bin")
	l.env = append(os.Environ(), "LC_ALL=C", "BIN="+bin, "PATH="+bin+":"+os.Getenv("PATH"),
		"SORTERS="+filepath.Join(l.repository, "examples", "sorters"), "DSORT_TOKEN="+string(auth.NewToken()))
	if err := errors.Join(os.Mkdir(l.Work, 0o777), l.build()); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

func (l *Lab) Close() error { return os.RemoveAll(l.scratch) }

func (l *Lab) checkDisk(chosen []Section) error {
	volume, err := disk.VolumeOf(l.Dir)
	if err != nil {
		return err
	}
	if volume.InMemory() {
		return fmt.Errorf("%s is in memory; set DIR to a directory on a disk", l.Dir)
	}
	for _, s := range chosen {
		if need := l.Size(s.Disk); need > volume.Free {
			return fmt.Errorf("section %s needs %s in %s and %s is free; make room, set DIR, or leave it out with ONLY",
				s.Name, doc.Bytes(need), l.Dir, doc.Bytes(volume.Free))
		}
	}
	return nil
}

func (l *Lab) build() error {
	// The binary is static, as a release is.
	commit, err := l.InRepository(`export CGO_ENABLED=0 &&
		go build -trimpath -o "$BIN/" ./cmd/dsort ./tools/results/wordcount &&
		git rev-parse --short HEAD && git status --porcelain --untracked-files=no -- . ':!*.md' ':!docs'`)
	if err != nil {
		return fmt.Errorf("cannot build; run this from the root of a clone: %w", err)
	}
	commit, _, changed := strings.Cut(commit, "\n")
	if changed {
		commit += " with uncommitted changes"
	}
	h := hostinfo.Describe()
	if volume, err := disk.VolumeOf(l.Dir); err == nil {
		h.FileSystem = volume.Kind
	}
	l.setting = Setting{
		Date: time.Now().UTC().Format(time.DateOnly), Commit: commit,
		Machine: fmt.Sprintf("%s, %d cores, %s, Linux %s, %s, %s",
			h.CPU, h.Cores, doc.Bytes(h.Memory), h.Kernel, h.FileSystem, runtime.Version()),
	}
	return nil
}

func (l *Lab) NewSheet() *Sheet {
	return &Sheet{Record: Record{Setting: l.setting}, peers: map[*Peer]bool{}}
}

func (l *Lab) Path(name string) string { return filepath.Join(l.Work, name) }

// Size scales an amount of data, to whole records.
func (l *Lab) Size(full int64) int64 {
	return int64(float64(full/gensort.RecordSize)*l.Scale) * gensort.RecordSize
}

// Memory scales a memory limit, down to the least that dsort takes.
func (l *Lab) Memory(full int64) int64 { return max(l.Size(full), mem.MinBudget) }

// Clear removes what matches the patterns in the working directory.
func (l *Lab) Clear(patterns string) error { return l.Do("rm -rf -- " + patterns) }

// quiesce writes back dirty pages and waits for the disk to fall idle, because a file system may
// discard the blocks of deleted files well after a sync.
func (l *Lab) quiesce() error {
	const interval, timeout = 100 * time.Millisecond, 10 * time.Second
	var dir unix.Stat_t
	if err := errors.Join(l.Do("sync -f ."), unix.Stat(l.Work, &dir)); err != nil {
		return err
	}
	counters := func() string {
		device := uint64(dir.Dev) //nolint:unconvert // It is narrower on macOS.
		// A file system without a device of its own has no counters, and gets one interval.
		text, _ := os.ReadFile(fmt.Sprintf("/sys/dev/block/%d:%d/stat", unix.Major(device), unix.Minor(device)))
		return string(text)
	}
	for start := time.Now(); time.Since(start) < timeout; {
		before := counters()
		time.Sleep(interval)
		if counters() == before {
			return nil
		}
	}
	fmt.Fprintln(os.Stderr, "warning: something else keeps the disk busy")
	return nil
}

// forgetPeak resets this process's peak RSS, which the kernel takes as the minimum of a child's.
func forgetPeak() error {
	debug.FreeOSMemory()
	return os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)
}
