// Package testdisk tells tests what is behind their temporary directory.
package testdisk

import (
	"fmt"
	"os"
	"runtime"

	"github.com/dsort/dsort/internal/data/disk"
)

// CanBeCold reports whether the kernel sees files in the temporary directory pass a device. If it does not, a job
// with --cold or --rules exits 1 there.
func CanBeCold() bool {
	volume, err := disk.VolumeOf(os.TempDir())
	return runtime.GOOS == "linux" && err == nil && !volume.InMemory()
}

// ColdFlag returns the flag that makes a job cold wherever that can be met.
func ColdFlag() string { return fmt.Sprint("--cold=", CanBeCold()) }
