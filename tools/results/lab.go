package main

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

// lab is a scratch directory with the programs to measure, and the means to put the machine in
// the same state before each run.
type lab struct {
	ctx context.Context
	options
	repository string
	scratch    string // holds bin and work
	work       string // where commands run, so that the page shows them as they are
	env        []string
	setting    string // commit, compiler and hardware
}

func openLab(ctx context.Context, opts options, chosen []section) (_ *lab, err error) {
	if runtime.GOOS != "linux" {
		return nil, errors.New("the comparison controls the page cache in ways that only Linux has")
	}
	l := &lab{ctx: ctx, options: opts}
	if l.repository, err = os.Getwd(); err != nil {
		return nil, err
	}
	if l.dir, err = filepath.Abs(l.dir); err != nil {
		return nil, err
	}
	if err := l.checkDisk(chosen); err != nil {
		return nil, err
	}
	if l.scratch, err = os.MkdirTemp(l.dir, "dsort-bench-"); err != nil {
		return nil, err
	}
	l.work = filepath.Join(l.scratch, "work")
	bin := filepath.Join(l.scratch, "bin")
	l.env = append(os.Environ(), "LC_ALL=C", "BIN="+bin, "PATH="+bin+":"+os.Getenv("PATH"),
		"DSORT_TOKEN="+string(auth.NewToken()))
	if err := errors.Join(os.Mkdir(l.work, 0o777), l.build()); err != nil {
		return nil, errors.Join(err, l.close())
	}
	return l, nil
}

func (l *lab) close() error { return os.RemoveAll(l.scratch) }

func (l *lab) checkDisk(chosen []section) error {
	volume, err := disk.VolumeOf(l.dir)
	if err != nil {
		return err
	}
	if volume.InMemory() {
		return fmt.Errorf("%s is in memory; set DIR to a directory on a disk", l.dir)
	}
	for _, s := range chosen {
		if need := l.size(s.disk); need > volume.Free {
			return fmt.Errorf("section %s needs %s in %s and %s is free; make room, set DIR, or leave it out with ONLY",
				s.name, doc.Bytes(need), l.dir, doc.Bytes(volume.Free))
		}
	}
	return nil
}

func (l *lab) build() error {
	commit, err := l.inRepository(`go build -o "$BIN/" ./cmd/dsort ./tools/results/wordcount &&
		git rev-parse --short HEAD && git status --porcelain --untracked-files=no -- . ':!*.md'`)
	if err != nil {
		return fmt.Errorf("cannot build; run this from the root of a clone: %w", err)
	}
	commit, _, changed := strings.Cut(commit, "\n")
	if changed {
		commit += " with uncommitted changes"
	}
	h := hostinfo.Describe()
	if volume, err := disk.VolumeOf(l.dir); err == nil {
		h.FileSystem = volume.Kind
	}
	l.setting = fmt.Sprintf("commit %s, %s. %s, %d cores, %s, Linux %s, %s",
		commit, runtime.Version(), h.CPU, h.Cores, doc.Bytes(h.Memory), h.Kernel, h.FileSystem)
	return nil
}

func (l *lab) newSheet() *sheet {
	return &sheet{setting: time.Now().UTC().Format(time.DateOnly) + ", " + l.setting, peers: map[*peer]bool{}}
}

func (l *lab) path(name string) string { return filepath.Join(l.work, name) }

// size scales an amount of data, to whole records.
func (l *lab) size(full int64) int64 {
	return int64(float64(full/gensort.RecordSize)*l.scale) * gensort.RecordSize
}

// memory scales a memory limit, down to the least that dsort takes.
func (l *lab) memory(full int64) int64 { return max(l.size(full), mem.MinBudget) }

// clear removes what matches the patterns in the working directory.
func (l *lab) clear(patterns string) error { return l.do("rm -rf -- " + patterns) }

// quiesce writes back dirty pages and waits for the disk to fall idle, because a file system may
// discard the blocks of deleted files well after a sync.
func (l *lab) quiesce() error {
	const interval, patience = 100 * time.Millisecond, 10 * time.Second
	var dir unix.Stat_t
	if err := errors.Join(l.do("sync -f ."), unix.Stat(l.work, &dir)); err != nil {
		return err
	}
	counters := func() string {
		device := uint64(dir.Dev) //nolint:unconvert // It is narrower on macOS.
		// A file system without a device of its own has no counters, and gets one interval.
		text, _ := os.ReadFile(fmt.Sprintf("/sys/dev/block/%d:%d/stat", unix.Major(device), unix.Minor(device)))
		return string(text)
	}
	for start := time.Now(); time.Since(start) < patience; {
		before := counters()
		time.Sleep(interval)
		if counters() == before {
			return nil
		}
	}
	fmt.Fprintln(os.Stderr, "warning: something else keeps the disk busy")
	return nil
}

// forgetPeak resets this process's peak RSS, which the kernel takes as the floor of a child's.
func forgetPeak() error {
	debug.FreeOSMemory()
	return os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)
}
