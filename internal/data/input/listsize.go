package input

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/dsort/dsort/internal/mem"
)

// fileBytes covers what a job holds on the Go heap for one input file, less its path and ETag: the File, its place in
// a chunk or a task, and some room for the collector.
const fileBytes = 180

func (f File) listBytes() int64 { return int64(fileBytes + (len(f.Path)+len(f.etag))*5/4) }

// ListBytes returns the memory that a job takes for its list of input files. See mem.Budget.Lists.
func ListBytes(files []File) (total int64) {
	for _, f := range files {
		total += f.listBytes()
	}
	return total
}

// CheckListFits refuses a budget in which the list of the input files leaves too little for the job's tasks.
func CheckListFits(files int, budget mem.Budget) error {
	if budget.Work() >= mem.MinWork {
		return nil
	}
	return fmt.Errorf("the list of %s input files takes %s, which leaves too little of %s for the job; "+
		"raise --memory to %dMB, or join small files",
		humanize.Comma(int64(files)), humanize.Bytes(uint64(budget.Lists)),
		humanize.Bytes(uint64(budget.Memory)), budget.Enough()/humanize.MByte)
}
