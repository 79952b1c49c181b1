package worker

import (
	"context"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/engine/job"
)

// prove reports whether the output that an earlier process wrote for an attempt's task has the content on record.
// An output that cannot be read is not proved, and so is written again.
func (in *incarnation) prove(ctx context.Context, a *attempt) bool {
	if a.proof.File != nil {
		return in.site.Outputs.Prove(ctx, *a.proof.File, a.proof.Digest, a.Meter)
	}
	inPlace, ok := in.runner.(job.InPlace)
	if !ok {
		return false
	}
	section, err := inPlace.Locate(&a.Task)
	if err != nil {
		return false
	}
	found, err := in.site.FS.DigestOf(ctx, section, a.Meter)
	return err == nil && found == a.proof.Digest
}

// mayHaveToProve reports whether a later process may find this one's output, and so needs its digest. On shared
// storage, only a resumed job does so.
func (in *incarnation) mayHaveToProve() bool {
	return in.welcome.Resumable || !in.alone && !in.site.Shared
}

// digested is an output whose digest is taken as it is written.
type digested struct {
	disk.Output
	digester *disk.Digester
}

func (d digested) NewWriter(ctx context.Context, options disk.WriterOptions) (*disk.Writer, error) {
	options.Digester = d.digester
	return d.Output.NewWriter(ctx, options)
}
