package worker

import (
	"github.com/dsort/dsort/internal/engine/protocol"
)

// takeStep does what may have to wait for a disk, and returns the answer for the master, if there is one.
func (in *incarnation) takeStep(o order) (answer protocol.Report, err error) {
	switch o.kind {
	case attach:
		answer.Ready, err = in.getReady(o.holding)
	case prepare:
		err = in.prepare(o.from.Plan)
	case checkPeers:
		in.startCheck(o.from.Check)
	case begin:
		err = in.begin(o.from.Begin, o.isFirst)
	case locateRuns:
		in.locateRuns(o.from.Runs)
	case inspect:
		foreign, err := in.site.Outputs.Finish(o.from.Inspect.Finishing)
		answer.Inspected = &protocol.Inspected{Version: o.from.Inspect.Version, Foreign: foreign}
		if err != nil {
			answer.Inspected.Error = err.Error()
		}
	}
	return answer, err
}

// getReady describes the incarnation to a master. It lists the output after the machine has listed the attempts, so an
// attempt that commits meanwhile is in at least one of the lists.
func (in *incarnation) getReady(holding *protocol.Holding) (*protocol.Ready, error) {
	if holding == nil {
		if err := in.open(); err != nil {
			return nil, err
		}
	}
	r := in.ready
	r.Holding = holding
	r.Budget = in.site.Budget
	if in.site.Shared {
		return &r, nil
	}
	return &r, in.listOutput(&r)
}

func (in *incarnation) listOutput(r *protocol.Ready) (err error) {
	outputs := in.site.Outputs
	if r.Existing, err = outputs.Replaceable(in.site.Files); err != nil {
		return err
	}
	r.IDs = in.dirs.IDs(in.welcome.Job)
	for _, stamp := range r.Existing {
		in.dirs.Need(outputs.Paths[stamp.Dir])
	}
	in.dirs.NoteListed()
	if len(r.Existing) == 0 {
		return nil
	}
	if r.HasResult, err = outputs.HasResult(r.Existing); err != nil {
		return err
	}
	r.Refusal = outputs.Refusal(r.Existing[0]).Error()
	// A listed file counts from here on, but the process that named it may have died before it synced the name.
	return outputs.SyncNames()
}

// begin readies the output. In a job that can be resumed, the locks and the worker's id must outlast a power cut.
func (in *incarnation) begin(b *protocol.Begin, isFirst bool) error {
	if isFirst {
		in.site.Outputs.Hidden = b.Hidden
	}
	if isFirst && in.welcome.Resumable {
		in.dirs.Sync(in.site.FS)
	}
	if in.site.Shared {
		return nil
	}
	if err := in.dirs.RemoveIDsOfOthers(in.welcome.Job); err != nil {
		return err
	}
	return in.site.Outputs.Begin(b.Remove)
}
