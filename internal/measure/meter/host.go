package meter

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"sync"
)

// BootID changes when the host restarts. It is empty on a system that has no such id.
var BootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // only Linux has it
	return strings.TrimSpace(string(id))
})

// KernelID tells the kernel that runs this process from all others, as far as the system allows.
func KernelID() string {
	host, _ := os.Hostname() // without one, all hosts look alike
	return cmp.Or(BootID(), "host "+host)
}

// ShortKernelID is a digest of KernelID, for result files.
func ShortKernelID() string { return fmt.Sprintf("%.6x", sha256.Sum256([]byte(KernelID()))) }
