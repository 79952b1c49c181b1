package worker

import (
	"context"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/engine/protocol"
)

// prove reports whether the output that an earlier process wrote for an attempt's task has the content on record.
// An output that cannot be read is not proved, and so is written again.
func (l *life) prove(ctx context.Context, a *attempt, proof *protocol.Proof) bool {
	if proof.File != nil {
		return l.site.Outputs.Prove(ctx, *proof.File, proof.Digest, a.Meter)
	}
	inPlace, ok := l.runner.(job.InPlace)
	if !ok {
		return false
	}
	section, err := inPlace.Locate(&a.Task)
	if err != nil {
		return false
	}
	found, err := l.site.FS.DigestOf(ctx, section, a.Meter)
	return err == nil && found == proof.Digest
}

// mayHaveToProve reports whether a later process may find this one's output, and so needs its digest. On shared storage
// that takes a later master.
func (l *life) mayHaveToProve() bool { return l.welcome.Resumable || !l.alone && !l.site.Shared }

// digested is an output whose digest is taken as it is written.
type digested struct {
	disk.Output
	digester *disk.Digester
}

func (d digested) NewWriter(ctx context.Context, options disk.WriterOptions) (*disk.Writer, error) {
	options.Digester = d.digester
	return d.Output.NewWriter(ctx, options)
}
