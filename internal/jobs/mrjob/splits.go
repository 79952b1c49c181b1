package mrjob

import (
	"fmt"
	"slices"

	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/jobs/mrjob/text"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	minSplit = 16_000_000
	maxSplit = 64_000_000
)

// Splits of under smallSplit bytes take longer to start than to read. So a job with such splits may cut its files in at
// most maxSmallCuts places.
const (
	smallSplit   = 64_000
	maxSmallCuts = 100_000
)

// split is what one call of Map reads: the lines of a file that start from start up to end.
type split struct {
	file       int
	start, end int64
}

// splitID numbers the splits of a job in input order.
type splitID int64

// splitRange is a map task: the splits from First up to End.
type splitRange struct{ First, End splitID }

// cutting says how files are cut into splits. The master and its workers all derive the same splits from it.
type cutting struct {
	WholeFiles bool
	Chosen     int64 // the most that a split has, if the user has said
	Target     int64 // otherwise, about what a split has
}

// targetSplit returns the largest size that gives every slot equally many splits.
func targetSplit(total int64, slots int) int64 {
	rounds := parallel.DivideUp(max(total, 1), int64(slots)*maxSplit)
	return max(total/(int64(slots)*rounds), minSplit)
}

func (c cutting) canCut(f input.File) bool {
	return !c.WholeFiles && text.CompressionOf(f.Path) == text.Uncompressed
}

// count returns how many even splits a file makes.
func (c cutting) count(f input.File) int64 {
	switch {
	case f.Size == 0 || !c.canCut(f):
		return 1
	case c.Chosen > 0:
		return parallel.DivideUp(f.Size, c.Chosen)
	}
	return max(min((f.Size+c.Target/2)/c.Target, f.Size/minSplit), parallel.DivideUp(f.Size, maxSplit))
}

// check refuses a size that makes a job spend its time on starting splits.
func (c cutting) check(files []input.File) error {
	count := int64(c.list(files).len())
	if c.Chosen == 0 || c.Chosen >= smallSplit || count-int64(len(files)) <= maxSmallCuts {
		return nil
	}
	enough := min(parallel.DivideUp(input.TotalSize(files), maxSmallCuts), smallSplit)
	return fmt.Errorf("--split-size %dB makes %d splits, and the limit for splits of under %dkB is %d and one for "+
		"each file; raise it to %dB or more", c.Chosen, count, smallSplit/1000, maxSmallCuts, enough)
}

// splitList finds any split of a job by its id, and stores only one number for each file.
type splitList struct {
	files []input.File
	first []splitID // of each file, and then the number of splits
}

func (c cutting) list(files []input.File) splitList {
	first := make([]splitID, len(files)+1)
	for i, f := range files {
		first[i+1] = first[i] + splitID(c.count(f))
	}
	return splitList{files, first}
}

func (l splitList) len() splitID { return l.first[len(l.files)] }

func (l splitList) at(id splitID) split {
	after, _ := slices.BinarySearch(l.first, id+1)
	file := after - 1
	start, end := parallel.Share(l.files[file].Size, int(l.first[after]-l.first[file]), int(id-l.first[file]))
	return split{file, start, end}
}

func (l splitList) bytes(r splitRange) int64 {
	first, last := l.at(r.First), l.at(r.End-1)
	return input.TotalSize(l.files[first.file:last.file]) - first.start + last.end
}
