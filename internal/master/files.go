package master

import (
	"io/fs"
	"maps"
	"slices"

	"github.com/dsort/dsort/internal/protocol"
	"github.com/dsort/dsort/internal/sched"
	"github.com/dsort/dsort/internal/storage"
)

// memberFiles is what the master knows of the output files of one worker. The worker removes and
// replaces only files that it is given from here, since others may write in its directories.
type memberFiles struct {
	old       []storage.Stamp // of an earlier job, as listed before this one began
	granted   []storage.Stamp // all that it may have committed
	committed map[int]storage.Stamp
	boot      string // of its latest life
}

// review compares what a new life has found with what its worker has committed. It forgets the commits
// that no longer count, and returns the files to remove.
func (f *memberFiles) review(ready *protocol.Ready, synced, begun bool) (remove []storage.Stamp) {
	// A file that was never synced can lose its data in a power cut, and still look the same.
	trusted := synced || ready.Boot != "" && ready.Boot == f.boot
	f.boot = ready.Boot
	if !begun {
		f.old = ready.Existing
	}
	kept := map[int]storage.Stamp{}
	for _, found := range ready.Existing {
		commit, committed := f.committed[found.Index]
		isOwn := func(own storage.Stamp) bool {
			return own.Matches(found) || own.Index == found.Index && own.Inode == found.Inode // damaged in place
		}
		switch {
		case committed && trusted && commit.Matches(found):
			kept[found.Index], f.granted = found, append(f.granted, found)
		case slices.ContainsFunc(f.granted, isOwn), slices.ContainsFunc(f.old, found.Matches):
			remove = append(remove, found)
		}
	}
	f.committed = kept
	return remove
}

// noteFile records a file that a worker may commit, or has.
func (m *master) noteFile(w *member, index int, stamp storage.Stamp) {
	if !slices.Contains(m.granted[index], stamp) {
		m.granted[index], w.files.granted = append(m.granted[index], stamp), append(w.files.granted, stamp)
	}
}

// modeFor returns the permissions of the file that a partition replaces. One that replaces none is
// made like the first of those, so that a private result stays private when it has more files.
func (m *master) modeFor(w *member, index int) fs.FileMode {
	old := w.files.old
	if m.shared != nil {
		old = m.shared.old
	}
	if len(old) == 0 {
		return 0
	}
	return old[max(slices.IndexFunc(old, func(s storage.Stamp) bool { return s.Index == index }), 0)].Mode
}

// fileCount returns how many files the job's output has at most.
func (m *master) fileCount() (count int) {
	for _, stage := range m.plan.Stages {
		if stage.Keep == sched.OnDisk {
			count += len(stage.Tasks)
		}
	}
	return count
}

// allGranted returns the files that any worker may have committed.
func (m *master) allGranted() (all []storage.Stamp) {
	for _, index := range slices.Sorted(maps.Keys(m.granted)) {
		all = append(all, m.granted[index]...)
	}
	return all
}
