package mem

import (
	"io/fs"
	"math"
	"path"
	"strconv"
	"strings"
)

// throttleLimit returns the lowest memory.high of this process's cgroup and those above it. The kernel kills nothing
// at that limit, but slows a process beyond it to a crawl. Without one it returns the largest number.
func throttleLimit(root fs.FS) uint64 {
	lowest := uint64(math.MaxUint64)
	groups, _ := fs.ReadFile(root, "proc/self/cgroup") // there is none outside Linux
	_, group, _ := strings.Cut("\n"+string(groups), "\n0::/")
	group, _, _ = strings.Cut(group, "\n")
	for dir := path.Join("/", group); ; dir = path.Dir(dir) {
		text, _ := fs.ReadFile(root, path.Join("sys/fs/cgroup", dir, "memory.high")) // a group need not have one
		if limit, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64); err == nil {
			lowest = min(lowest, limit)
		}
		if dir == "/" {
			return lowest
		}
	}
}
