package protocol

import (
	"errors"

	"github.com/dsort/dsort/internal/data/output"
)

// A master handles four messages for each partition, and a job may have a million partitions. Samples, splitters and
// the lists of committed files grow with the partitions too. JSON would take most of the master's time for those
// messages, so they are packed: a byte for the form, and then their fields in the order that this file gives.

// form is the first byte of a message. No form is a byte with which JSON can start.
type form byte

const (
	notPacked form = iota
	doneForm
	committedForm
	stageForm
	startForm
	grantForm
	inspectForm
	lastForm = inspectForm
)

var errWrongForm = errors.New("it is of no kind that this end takes")

func (r *Report) form() form {
	switch {
	case r.Done != nil:
		return doneForm
	case r.Committed != nil:
		return committedForm
	}
	return notPacked
}

func (o *Order) form() form {
	switch {
	case o.Stage != nil:
		return stageForm
	case o.Start != nil:
		return startForm
	case o.Grant != nil:
		return grantForm
	case o.Inspect != nil:
		return inspectForm
	}
	return notPacked
}

// filled returns what a pointer points to, after making that if need be.
func filled[T any](pointer **T) *T {
	if *pointer == nil {
		*pointer = new(T)
	}
	return *pointer
}

func (r *Report) code(c *coder, f form) {
	switch f {
	case doneForm:
		filled(&r.Done).code(c)
	case committedForm:
		filled(&r.Committed).code(c)
	default:
		c.fail(errWrongForm)
	}
}

func (o *Order) code(c *coder, f form) {
	switch f {
	case stageForm:
		filled(&o.Stage).code(c)
	case startForm:
		filled(&o.Start).code(c)
	case grantForm:
		filled(&o.Grant).code(c)
	case inspectForm:
		filled(&o.Inspect).code(c)
	default:
		c.fail(errWrongForm)
	}
}

func (d *Done) code(c *coder) {
	codeInteger(c, &d.Attempt)
	codeInteger(c, &d.Runs)
	codeInteger(c, &d.NetworkBytes)
	w := &d.Work
	for _, count := range [...]*int64{&w.Bytes, &w.ReadBytes, &w.WriteBytes} {
		codeInteger(c, count)
	}
	for _, seconds := range [...]*float64{
		&w.CPUSeconds, &w.TaskSeconds, &w.ReadWait, &w.WriteWait, &w.NetworkWait,
		&d.SinceFirstFetch, &d.SinceFetch, &d.SinceSync, &d.SyncWait,
	} {
		codeSeconds(c, seconds)
	}
	if isPresent(c, &d.File) {
		codeStamp(c, d.File)
	}
	o := &d.Outcome
	codeInteger(c, &o.Records)
	codeInteger(c, &o.Bytes)
	codeInteger(c, &o.Digest)
	codeString(c, &o.Input)
	codeBool(c, &o.Foreign)
	codeCounters(c, &o.Counters)
	codeBytes(c, &o.Data) // which is last, so that the row does not grow again after megabytes of samples
}

func (m *Committed) code(c *coder) {
	codeInteger(c, &m.Attempt)
	codeStamp(c, &m.Stamp)
	codeSeconds(c, &m.SinceCommit)
}

func (s *StageEntry) code(c *coder) {
	codeString(c, &s.Phase)
	codeInteger(c, &s.Index)
	codeInteger(c, &s.Keep)
	codeBool(c, &s.Untimed)
	codeBytes(c, &s.Shared)
}

func (s *Start) code(c *coder) {
	codeInteger(c, &s.Attempt)
	codeInteger(c, &s.Index)
	codeInteger(c, &s.Slots)
	codeBytes(c, &s.Payload)
	codeInteger(c, &s.Permissions.Mode)
	audience := &s.Permissions.Audience
	codeInteger(c, &audience.Denied)
	codeInteger(c, &audience.GroupOnly)
	codeInteger(c, &audience.Group)
	if isPresent(c, &s.Proof) {
		codeInteger(c, &s.Proof.Digest)
		if isPresent(c, &s.Proof.File) {
			codeStamp(c, s.Proof.File)
		}
	}
}

func (g *Grant) code(c *coder) {
	codeInteger(c, &g.Attempt)
	codeStamps(c, &g.Earlier)
}

func (i *Inspect) code(c *coder) {
	codeInteger(c, &i.Version)
	codeInteger(c, &i.Step)
	codeInteger(c, &i.Count)
	codeStamps(c, &i.Files)
	codeStamps(c, &i.Old)
}

// stampFields is how many fields a stamp has, and so the fewest bytes that it takes.
const stampFields = 8

func codeStamp(c *coder, s *output.Stamp) {
	codeInteger(c, &s.Index)
	codeInteger(c, &s.Digits)
	codeInteger(c, &s.Dir)
	codeInteger(c, &s.Size)
	codeInteger(c, &s.ModTime)
	codeInteger(c, &s.Inode)
	codeInteger(c, &s.Mode)
	codeBool(c, &s.Hidden)
}

func codeStamps(c *coder, stamps *[]output.Stamp) {
	if length := codeLength(c, stampFields*len(*stamps)) / stampFields; c.decoding && length > 0 {
		*stamps = make([]output.Stamp, length)
	}
	for i := range *stamps {
		codeStamp(c, &(*stamps)[i])
	}
}
