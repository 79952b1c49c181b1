package hostdata

import (
	"context"
	"fmt"
	"slices"

	"github.com/shirou/gopsutil/v4/common"
	mounts "github.com/shirou/gopsutil/v4/disk"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// describeDirs returns the mount and the device of each directory. The paths must be absolute, without links.
func describeDirs(ctx context.Context, paths []string) (dirs []resultfile.Dir, _ error) {
	// By default gopsutil lists the mounts of process 1, which lack those that are private to a job.
	ctx = context.WithValue(ctx, common.EnvKey, common.EnvMap{common.HostProcMountinfo: "/proc/self/mountinfo"})
	mounts, _ := mounts.PartitionsWithContext(ctx, true) // a benchmark can run without the list
	for _, path := range paths {
		dir := resultfile.Dir{Path: path}
		for _, m := range mounts {
			// The deepest mount holds the directory. Of several mounts at one place, the last one does.
			if disk.IsWithin(path, m.Mountpoint) && len(m.Mountpoint) >= len(dir.Mount) {
				dir.Mount = m.Mountpoint
				dir.Device = m.Device
				dir.FileSystem = m.Fstype
			}
		}
		dirs = append(dirs, dir)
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
