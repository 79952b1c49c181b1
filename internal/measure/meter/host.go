package meter

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
)

// BootID changes when the host restarts. It is empty where that cannot be told.
var BootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // only Linux has it
	return strings.TrimSpace(string(id))
})

// KernelID tells the kernel that runs this process from all others, as far as that can be done.
func KernelID() string {
	host, _ := os.Hostname() // without one, all hosts look alike
	return cmp.Or(BootID(), "host "+host)
}

// ShortKernelID is a digest of KernelID, for result files.
func ShortKernelID() string { return fmt.Sprintf("%.6x", sha256.Sum256([]byte(KernelID()))) }

// Processors returns how many the host has, whether or not this process may use them.
func Processors() int {
	stat, err := os.ReadFile("/proc/stat")
	if err != nil {
		return runtime.NumCPU()
	}
	return strings.Count(string(stat), "\ncpu") // the first line is their sum
}
