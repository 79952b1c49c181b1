// Package grants decides which files in a job's output belong to the job. It does no I/O.
//
// Others may write in a job's directories, so a process removes and replaces only the files that the master names to
// it. Those are the files of an earlier job, as listed before this job began, and the files that have had a grant.
//
// While a job is down, its files may be moved, swapped or overwritten, so a size and a time prove nothing. An output
// that an earlier process has committed is therefore only a candidate. Its task runs again, and begins by reading the
// output back. If the output has the digest on record, the task is done; otherwise the task writes it anew. Such tasks
// need the runs as any others do, so the input is read again too, and must have its old digests.
package grants

import (
	"slices"

	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/engine/ledger"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/engine/task"
)

// Grant is an attempt that has been allowed to commit its output.
type Grant struct {
	*ledger.Attempt
	// Files has the stamps with which its file has been seen, the latest last. It is empty if the attempt wrote its
	// part of one output for all.
	Files []output.Stamp
	// By is the incarnation that has written or proved the output.
	By task.IncarnationID
	// Replayed says that this master knows of the output only from the journal.
	Replayed bool

	// Nearly every grant has one stamp, and is the only grant of its output. These hold both lists in that case, which
	// spares the collector two objects for each of a million outputs.
	firstFile [1]output.Stamp
	alone     [1]*Grant
}

// NoteFile records a stamp with which the grant's file has been seen. A nil stamp is no file.
func (g *Grant) NoteFile(stamp *output.Stamp) {
	if stamp == nil {
		return
	}
	if g.Files == nil {
		g.Files = g.firstFile[:0]
	}
	g.Files = append(slices.DeleteFunc(g.Files, func(s output.Stamp) bool { return s == *stamp }), *stamp)
}

// File returns the latest stamp of the grant's file, or nil if it has no file.
func (g *Grant) File() *output.Stamp {
	if len(g.Files) == 0 {
		return nil
	}
	return new(g.Files[len(g.Files)-1])
}

// Candidate is a grant whose output seems to be there.
type Candidate struct {
	*Grant
	// Found is its file as that was listed, or nil if it wrote its part of one output for all.
	Found *output.Stamp
}

// Book has all the grants of a job, by the index of their output.
type Book struct {
	// NeedsProof reports whether the process that has committed an output is gone, with no other there to watch it.
	NeedsProof func(*Grant) bool
	// InStore says that the outputs are objects.
	InStore bool

	byIndex [][]*Grant
	outputs int
	grants  ledger.Slab[Grant]
}

// Expect makes room for the grants of so many outputs.
func (b *Book) Expect(outputs int) { b.byIndex = make([][]*Grant, outputs) }

// Add records and returns a grant of one of the expected outputs. The file may be nil.
func (b *Book) Add(a *ledger.Attempt, file *output.Stamp, by task.IncarnationID) *Grant {
	g := b.grants.New()
	g.Attempt = a
	g.By = by
	g.NoteFile(file)
	index := a.Task.Index
	if len(b.byIndex[index]) == 0 {
		b.outputs++
		b.byIndex[index] = g.alone[:0]
	}
	b.byIndex[index] = append(b.byIndex[index], g)
	return g
}

// Outputs returns how many of the job's outputs have had a grant.
func (b *Book) Outputs() int { return b.outputs }

// At returns the grants of an output, the earliest first. It takes any index that a file's name may have.
func (b *Book) At(index int) []*Grant {
	if index < 0 || index >= len(b.byIndex) {
		return nil
	}
	return b.byIndex[index]
}

// Of returns the grant of an attempt, or nil.
func (b *Book) Of(a *ledger.Attempt) *Grant {
	for _, g := range b.At(a.Task.Index) {
		if g.Attempt == a {
			return g
		}
	}
	return nil
}

// FilesAt returns the files that may have been committed under an index.
func (b *Book) FilesAt(index int) (stamps []output.Stamp) {
	for _, g := range b.At(index) {
		stamps = append(stamps, g.Files...)
	}
	return stamps
}

// Files returns the files that each worker may have committed. Under sched.Anyone it has the files of all workers.
func (b *Book) Files() map[sched.WorkerID][]output.Stamp {
	stamps := map[sched.WorkerID][]output.Stamp{}
	for _, granted := range b.byIndex {
		for _, g := range granted {
			stamps[g.Worker] = append(stamps[g.Worker], g.Files...)
			stamps[sched.Anyone] = append(stamps[sched.Anyone], g.Files...)
		}
	}
	return stamps
}

// Listing is what some output directories hold, as a worker or the master has listed them.
type Listing struct {
	Existing []output.Stamp
	// Old is what they held before the job began. KeepOld says that this is a result, which stays until the job ends.
	Old     []output.Stamp
	KeepOld bool
	// By is the worker whose directories they are, or sched.Anyone on shared storage.
	By sched.WorkerID
}

// Review returns the grants whose files seem to be there, by index, and the files to remove. A file was whole before
// its grant, so it counts whether or not the master has heard of its commit.
func (b *Book) Review(l Listing) (candidates map[int]Candidate, remove []output.Stamp) {
	candidates = make(map[int]Candidate, len(l.Existing))
	old := output.ByIndex(l.Old)
	// Of two files with one index, the hidden one is more likely the job's own, so the hidden files come first.
	for _, hidden := range []bool{true, false} {
		for _, found := range l.Existing {
			switch {
			case found.Hidden != hidden:
			case !old.HasInPlace(found):
				g, isOwn := b.writerOf(found, l.By)
				if _, taken := candidates[found.Index]; g != nil && !taken {
					candidates[found.Index] = Candidate{g, &found}
				} else if isOwn {
					remove = append(remove, found)
				}
			case !l.KeepOld:
				remove = append(remove, found)
			}
		}
	}
	return candidates, remove
}

// writerOf returns the grant whose output a file may be, or nil. isOwn says that the job has surely made the file,
// though the file may have been damaged since.
func (b *Book) writerOf(found output.Stamp, by sched.WorkerID) (writer *Grant, isOwn bool) {
	var sameSize *Grant
	for _, g := range b.At(found.Index) {
		if len(g.Files) == 0 || by != sched.Anyone && by != g.Worker {
			continue
		}
		seen := output.Stamps{found.Index: g.Files}
		isOwn = isOwn || seen.Has(found) || seen.HasInode(found)
		switch {
		case !b.canKeep(g):
		case seen.Has(found):
			return g, true
		case b.NeedsProof(g) && g.File().Size == found.Size && g.File().Digits == found.Digits:
			sameSize = g
		}
	}
	// A copy of the file, as from a backup, has another time and inode, so only its content can tell whose it is.
	// The content of a copied object is not read.
	if isOwn || b.InStore {
		return nil, isOwn
	}
	return sameSize, false
}

// WrittenInPlace returns the latest grant that has written a task's part of one output for all, or nil.
func (b *Book) WrittenInPlace(index int) *Grant {
	for _, g := range slices.Backward(b.At(index)) {
		if len(g.Files) == 0 && b.canKeep(g) {
			return g
		}
	}
	return nil
}

// canKeep is false for an output that needs a proof, but has no digest to be proved by.
func (b *Book) canKeep(g *Grant) bool { return !b.NeedsProof(g) || g.Outcome.Digest != 0 }
