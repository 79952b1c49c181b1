package master

import (
	"slices"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/engine/sched"
)

// A process removes and replaces only files that the master names to it, since others may write in its directories.
// Those are the files of an earlier job, as listed before this one began, and those that have had a grant.

// finding is what a directory holds, as a worker or the master has listed it.
type finding struct {
	existing, old []output.Stamp
	// by is the worker whose directories they are, or Anyone on shared storage.
	by sched.WorkerID
}

// review returns the attempts whose files seem to be there, by index, and the files to remove. A file was whole before
// its grant, so it counts whether or not the master has heard of its commit.
func (m *master) review(f finding) (candidates map[int]candidate, remove []output.Stamp) {
	candidates = make(map[int]candidate, len(f.existing))
	old := output.ByIndex(f.old)
	// Of two files with one index, the hidden one is more likely the job's own.
	isHidden := func(s output.Stamp) bool { return s.Hidden }
	isVisible := func(s output.Stamp) bool { return !s.Hidden }
	hiddenFirst := slices.Concat(
		slices.DeleteFunc(slices.Clone(f.existing), isVisible), slices.DeleteFunc(slices.Clone(f.existing), isHidden))
	for _, found := range hiddenFirst {
		if old.HasInPlace(found) {
			if !m.replaces {
				remove = append(remove, found)
			}
			continue
		}
		e, isOwn := m.writerOf(found, f.by)
		if _, taken := candidates[found.Index]; e != nil && !taken {
			candidates[found.Index] = candidate{e, &found}
		} else if isOwn {
			remove = append(remove, found)
		}
	}
	return candidates, remove
}

// writerOf returns the attempt whose output a file may be, or nil. isOwn says that the job has surely made the file,
// though it may have been damaged since.
func (m *master) writerOf(found output.Stamp, by sched.WorkerID) (writer *entry, isOwn bool) {
	var sameSize *entry
	for _, e := range m.ledger.grantsAt(found.Index) {
		if len(e.files) == 0 || by != sched.Anyone && by != e.worker {
			continue
		}
		seen := output.Stamps{found.Index: e.files}
		isOwn = isOwn || seen.Has(found) || seen.HasInode(found)
		switch {
		case !m.canKeep(e):
		case seen.Has(found):
			return e, true
		case m.needsProof(e) && e.file().Size == found.Size && e.file().Digits == found.Digits:
			sameSize = e
		}
	}
	// A copy, as from a backup, has another time and inode, so only its content can tell. An object's is not read.
	if isOwn || location.IsObject(m.Output) {
		return nil, isOwn
	}
	return sameSize, false
}

// writtenInPlace returns the latest attempt that has written a task's part of one output for all, or nil.
func (m *master) writtenInPlace(index int) *entry {
	for _, e := range slices.Backward(m.ledger.grants[index]) {
		if len(e.files) == 0 && m.canKeep(e) {
			return e
		}
	}
	return nil
}

// noteFile records how an attempt's file has been seen. The latest comes last.
func (e *entry) noteFile(stamp output.Stamp) {
	e.files = append(slices.DeleteFunc(e.files, func(s output.Stamp) bool { return s == stamp }), stamp)
}

func (e *entry) file() output.Stamp { return e.files[len(e.files)-1] }

// grantsAt takes any index that a file's name may have.
func (l *ledger) grantsAt(index int) []*entry {
	if index < 0 || index >= len(l.grants) {
		return nil
	}
	return l.grants[index]
}

// grantedAt returns the files that may have been committed under an index.
func (l *ledger) grantedAt(index int) (stamps []output.Stamp) {
	for _, e := range l.grants[index] {
		stamps = append(stamps, e.files...)
	}
	return stamps
}

// allGranted returns the files that any worker may have committed.
func (l *ledger) allGranted() (all []output.Stamp) {
	for index := range l.grants {
		all = append(all, l.grantedAt(index)...)
	}
	return all
}

// grantedBy returns the files that each worker may have committed.
func (l *ledger) grantedBy() map[sched.WorkerID][]output.Stamp {
	stamps := map[sched.WorkerID][]output.Stamp{}
	for _, grants := range l.grants {
		for _, e := range grants {
			stamps[e.worker] = append(stamps[e.worker], e.files...)
		}
	}
	return stamps
}

// permissionsFor returns those of the file that a partition replaces. One that replaces none is made like the first of
// those, so that a private result stays private when it has more files. None is more open than the job's inputs.
func (m *master) permissionsFor(w *member, index int) disk.Permissions {
	permissions, old := disk.Permissions{Audience: m.audience}, w.old
	if m.shared != nil {
		old = m.shared.old
	}
	if len(old) > 0 {
		replaced := slices.IndexFunc(old, func(s output.Stamp) bool { return s.Index == index })
		permissions.Mode = old[max(replaced, 0)].Mode
	}
	return permissions
}
