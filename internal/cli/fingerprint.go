package cli

import (
	"context"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// addFingerprint records the fingerprint of a finished MapReduce job's input, if there is a result file to keep it.
// A sort takes its own fingerprint while it validates.
//
// The input may be on other hosts only. The job has succeeded, so its result then simply has no fingerprint.
func (r *Results) addFingerprint(ctx context.Context, trial *resultfile.Trial, inputs []string) {
	if r.Path == "" || trial.Error != nil || trial.Settings.IsSort() {
		return
	}
	fs := disk.FS{}.Until(ctx)
	listing, err := input.List(fs, inputs)
	if err != nil || input.TotalSize(listing.Files) != trial.Bytes {
		return
	}
	whole := input.Part{Length: trial.Bytes, Total: trial.Bytes}
	if fingerprint, err := input.NewSequence(fs, listing.Files).Fingerprint(ctx, whole); err == nil {
		trial.InputFingerprint = fingerprint.String()
	}
}
