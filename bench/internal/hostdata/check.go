package hostdata

import (
	"context"
	"fmt"
	"slices"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/measure/hostinfo/mounted"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// describeDirs counts as free only what the quotas allow, since an acceptance chooses its size by that.
func describeDirs(ctx context.Context, paths []string) ([]resultfile.Dir, error) {
	dirs := mounted.DescribeDirs(ctx, paths)
	for i, dir := range dirs {
		if room, err := disk.Room(dir.Path); err == nil { // the space check reports a failure
			dirs[i].Free = room
		}
	}
	return dirs, nil
}

func checkSpace(_ context.Context, needs []disk.Need) (call.None, error) {
	if err := disk.CheckSpace(needs...); err != nil {
		return call.None{}, fmt.Errorf("%w, or lower --size", err)
	}
	return call.None{}, nil
}

// InputRequest names existing data, and every layout with which it will be sorted.
type InputRequest struct {
	Inputs  []string
	Layouts []record.Layout
	Raw     bool
}

// CheckInputHere refuses existing data that is not whole records, as the method CheckInput does on an agent's host.
func CheckInputHere(ctx context.Context, in InputRequest) (call.None, error) {
	files := disk.FS{}.Until(ctx)
	listing, err := input.List(files, in.Inputs)
	for i := 0; i < len(in.Layouts) && err == nil; i++ {
		err = input.CheckRecordFiles(files, listing.Files, input.Records{Layout: in.Layouts[i], Raw: in.Raw})
	}
	return call.None{}, err
}

// anyInMemory reports whether one of the paths is on a file system such as tmpfs.
func anyInMemory(_ context.Context, paths []string) (bool, error) {
	for _, path := range slices.DeleteFunc(paths, location.IsObject) {
		volume, err := disk.VolumeOf(path)
		if err != nil || volume.InMemory() {
			return volume.InMemory(), err
		}
	}
	return false, nil
}
