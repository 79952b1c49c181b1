package disk

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// QuotasVariable is the environment variable by which an agent, and each worker that it starts, knows the quotas.
const QuotasVariable = "DSORT_QUOTAS"

// Quota bounds the files in some directories together, in a way that their file system does not show. Writes past it
// succeed, and then a scheduler ends the process.
type Quota struct {
	Dirs []string
	// Either the files may take so many Bytes, or the share KeepFree of their volume must stay free.
	Bytes    int64
	KeepFree float64
	// Sharers counts the hosts whose files are on that volume, as those of a node's pods are. See Divide.
	Sharers int
	// Reason tells the user who enforces the quota.
	Reason string
}

// FormatQuotas returns the value for QuotasVariable.
func FormatQuotas(quotas []Quota) string {
	text, _ := json.Marshal(quotas) // the type has nothing that can fail
	return string(text)
}

// Divide returns the quotas, with one of Bytes in the place of each count of Sharers: an equal part of the room that is
// left. It is for the time before any sharer writes, as later no host can tell how much of their parts the others hold.
func Divide(quotas []Quota) (divided []Quota, _ error) {
	for _, q := range quotas {
		sharers := int64(q.Sharers)
		q.Sharers = 0
		divided = append(divided, q)
		if sharers < 2 || len(q.Dirs) == 0 {
			continue
		}
		volume, err := VolumeOf(q.Dirs[0])
		if err != nil {
			return nil, err
		}
		divided = append(divided, Quota{
			Dirs: q.Dirs, Bytes: bytesUnder(q.Dirs, volume.Device) + q.free(volume)/sharers,
			Reason: fmt.Sprintf("%d workers share that disk, and %s", sharers, q.Reason),
		})
	}
	return divided, nil
}

// Room returns how many more bytes a directory may take, by its volume and the quotas. That is zero if the volume
// reports no size.
func Room(dir string) (int64, error) {
	bounds, err := boundsOf(dir)
	if len(bounds) == 0 {
		return 0, err
	}
	return slices.MinFunc(bounds, func(a, b bound) int { return cmp.Compare(a.free, b.free) }).free, nil
}

// bound is the room that a volume, or a quota, leaves in a directory.
type bound struct {
	id     boundID
	free   int64
	reason string
}

// boundID is equal for directories that take their room from the same place. A quota is counted from 1.
type boundID struct {
	device Device
	quota  int
}

// boundsOf returns all that bounds the files in a directory. It returns nothing if the volume reports no size.
func boundsOf(dir string) ([]bound, error) {
	volume, err := VolumeOf(dir)
	if err != nil || volume.Size == 0 {
		return nil, err
	}
	bounds := []bound{{id: boundID{device: volume.Device}, free: volume.Free}}
	text := os.Getenv(QuotasVariable)
	if text == "" {
		return bounds, nil
	}
	var quotas []Quota
	if err := json.Unmarshal([]byte(text), &quotas); err != nil {
		return nil, fmt.Errorf("%s: %w", QuotasVariable, err)
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	holdsDir := func(top string) bool { return strings.HasPrefix(dir+"/", filepath.Clean(top)+"/") }
	for i, q := range quotas {
		if slices.ContainsFunc(q.Dirs, holdsDir) {
			bounds = append(bounds, bound{boundID{volume.Device, i + 1}, q.free(volume), q.Reason})
		}
	}
	return bounds, nil
}

func (q Quota) free(volume Volume) int64 {
	if q.KeepFree == 0 {
		return max(q.Bytes-bytesUnder(q.Dirs, volume.Device), 0)
	}
	if reserve := int64(q.KeepFree * float64(volume.Size)); volume.Free >= reserve {
		return volume.Free - reserve
	}
	// This process still runs, so the host has been set up to keep less free than is usual.
	return volume.Free
}

// bytesUnder adds up the files of one device in some directories. Files that go meanwhile are left out.
func bytesUnder(dirs []string, device Device) (bytes int64) {
	for _, dir := range dirs {
		_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error { // the function never fails
			if err == nil && info.Mode().IsRegular() && IDOf(info).Device == device {
				bytes += info.Size()
			}
			return nil
		})
	}
	return bytes
}
