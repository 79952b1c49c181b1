package journal

import (
	"encoding/binary"
	"io/fs"
	"reflect"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/engine/task"
	"github.com/dsort/dsort/internal/measure/meter"
)

// Result is an attempt that has won. If it is Granted, the record is synced before the grant is given.
type Result struct {
	Attempt        sched.AttemptID
	Task           sched.TaskID
	Worker         sched.WorkerID
	Granted, Retry bool
	// Outcome has no Data where that goes into the next stage's Share.
	Outcome task.Outcome
	File    *output.Stamp
	// Accounts are for the report alone. Package ledger gives the numbers their meaning.
	Accounts meter.Numbers
}

// line is a record as it is stored. A job may have a million results, which JSON would take too long to read, so
// their numbers are a row of varints, in the order of pack.
type line struct {
	Record
	Packed []byte `json:"result,omitempty"`
	// Outcome has the fields of the result's outcome that are not in Packed.
	Outcome *task.Outcome `json:"outcome,omitempty"`
}

// The bits of a result's first number.
const (
	grantedBit = 1 << iota
	retryBit
	fileBit
	digitsBit
)

func pack(record Record) line {
	l := line{Record: record}
	r := record.Result
	if r == nil {
		return l
	}
	var bits int64
	if r.Granted {
		bits |= grantedBit
	}
	if r.Retry {
		bits |= retryBit
	}
	o := r.Outcome
	numbers := []int64{
		bits,
		int64(r.Attempt), int64(r.Task.Stage), int64(r.Task.Index), int64(r.Worker),
		o.Records, o.Bytes, int64(o.Digest),
	}
	if f := r.File; f != nil {
		numbers[0] |= fileBit
		numbers = append(numbers, int64(f.Index), int64(f.Dir), f.Size, f.ModTime, int64(f.Inode), int64(f.Mode))
		if f.Digits > 0 {
			numbers[0] |= digitsBit
			numbers = append(numbers, int64(f.Digits))
		}
	}
	for _, n := range append(numbers, r.Accounts...) {
		l.Packed = binary.AppendVarint(l.Packed, n)
	}
	o.Records = 0
	o.Bytes = 0
	o.Digest = 0
	if !reflect.ValueOf(o).IsZero() {
		l.Outcome = &o
	}
	return l
}

// unpack reports false if the numbers are too few, or cut.
func (l *line) unpack() (_ Record, ok bool) {
	if l.Packed == nil {
		return l.Record, true
	}
	ok = true
	next := func() int64 {
		n, size := binary.Varint(l.Packed)
		if size <= 0 {
			ok = false
			size = len(l.Packed)
		}
		l.Packed = l.Packed[size:]
		return n
	}
	bits := next()
	r := &Result{
		Attempt: sched.AttemptID(next()), Task: sched.TaskID{Stage: int(next()), Index: int(next())},
		Worker: sched.WorkerID(next()), Granted: bits&grantedBit != 0, Retry: bits&retryBit != 0,
	}
	if l.Outcome != nil {
		r.Outcome = *l.Outcome
	}
	r.Outcome.Records = next()
	r.Outcome.Bytes = next()
	r.Outcome.Digest = disk.Digest(next())
	if bits&fileBit != 0 {
		r.File = &output.Stamp{
			Index: int(next()), Dir: int(next()), Size: next(), ModTime: next(), Inode: uint64(next()),
			Mode: fs.FileMode(next()),
		}
		if bits&digitsBit != 0 {
			r.File.Digits = int(next())
		}
	}
	const usualAccounts = 16
	r.Accounts = make(meter.Numbers, 0, usualAccounts)
	for len(l.Packed) > 0 {
		r.Accounts = append(r.Accounts, next())
	}
	return Record{Result: r}, ok
}
