package master

import (
	"io/fs"
	"slices"

	"github.com/dsort/dsort/internal/sched"
	"github.com/dsort/dsort/internal/storage"
)

// A process removes and replaces only files that the master names to it, since others may write in its directories.
// Those are the files of an earlier job, as listed before this one began, and those that have had a grant.

// finding is what a directory holds, as a worker or the master has listed it.
type finding struct {
	existing, old []storage.Stamp
	// by is the worker whose directories they are, or Anyone on shared storage.
	by   sched.WorkerID
	boot string
}

// trusts reports whether an attempt's bytes are on the disk if its file looks the same. One that was never synced
// can lose them in a power cut.
func (m *master) trusts(e *entry, f finding) bool {
	return (f.by == sched.Anyone || f.by == e.worker) && (!m.NoSync || f.boot != "" && f.boot == e.boot)
}

// review returns the attempts whose files are there, by index, and the files to remove. A file was whole before its
// grant, so it counts whether or not the master has heard of its commit.
func (m *master) review(f finding) (kept map[int]*entry, remove []storage.Stamp) {
	kept = make(map[int]*entry, len(f.existing))
	old := map[int][]storage.Stamp{}
	for _, s := range f.old {
		old[s.Index] = append(old[s.Index], s)
	}
	for _, found := range f.existing {
		isOwn := false
		for _, e := range m.ledger.grantsAt(found.Index) {
			matches := slices.ContainsFunc(e.files, found.Matches)
			if matches && m.trusts(e, f) && kept[found.Index] == nil {
				kept[found.Index] = e
				e.noteFile(found)
			}
			damaged := slices.ContainsFunc(e.files, func(s storage.Stamp) bool { return s.Inode == found.Inode })
			isOwn = isOwn || (matches || damaged) && (f.by == sched.Anyone || f.by == e.worker)
		}
		isKept := kept[found.Index] != nil && kept[found.Index].file() == found
		if !isKept && (isOwn || slices.ContainsFunc(old[found.Index], found.Matches)) {
			remove = append(remove, found)
		}
	}
	return kept, remove
}

// keptInPlace returns the attempt that has written a task's part of one output for all, or nil. It has no file.
func (m *master) keptInPlace(index int, f finding) *entry {
	for _, e := range m.ledger.grants[index] {
		if len(e.files) == 0 && m.trusts(e, f) {
			return e
		}
	}
	return nil
}

// noteFile records how an attempt's file has been seen. The latest comes last.
func (e *entry) noteFile(stamp storage.Stamp) {
	e.files = append(slices.DeleteFunc(e.files, func(s storage.Stamp) bool { return s == stamp }), stamp)
}

func (e *entry) file() storage.Stamp { return e.files[len(e.files)-1] }

// grantsAt takes any index that a file's name may have.
func (l *ledger) grantsAt(index int) []*entry {
	if index < 0 || index >= len(l.grants) {
		return nil
	}
	return l.grants[index]
}

// grantedAt returns the files that may have been committed under an index.
func (l *ledger) grantedAt(index int) (stamps []storage.Stamp) {
	for _, e := range l.grants[index] {
		stamps = append(stamps, e.files...)
	}
	return stamps
}

// allGranted returns the files that any worker may have committed.
func (l *ledger) allGranted() (all []storage.Stamp) {
	for index := range l.grants {
		all = append(all, l.grantedAt(index)...)
	}
	return all
}

// grantedBy returns the files that each worker may have committed.
func (l *ledger) grantedBy() map[sched.WorkerID][]storage.Stamp {
	stamps := map[sched.WorkerID][]storage.Stamp{}
	for _, grants := range l.grants {
		for _, e := range grants {
			stamps[e.worker] = append(stamps[e.worker], e.files...)
		}
	}
	return stamps
}

// modeFor returns the permissions of the file that a partition replaces. One that replaces none is
// made like the first of those, so that a private result stays private when it has more files.
func (m *master) modeFor(w *member, index int) fs.FileMode {
	old := w.old
	if m.shared != nil {
		old = m.shared.old
	}
	if len(old) == 0 {
		return 0
	}
	return old[max(slices.IndexFunc(old, func(s storage.Stamp) bool { return s.Index == index }), 0)].Mode
}
