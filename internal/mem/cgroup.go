package mem

import (
	"io/fs"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
)

// Cgroups returns the directories in root of this process's cgroup and of those above it, whose limits all hold.
// The controller is one of version 1, or empty for version 2. It takes an fs.FS, which procfs cannot read.
func Cgroups(root fs.FS, controller string) (dirs []string) {
	groups, _ := fs.ReadFile(root, "proc/self/cgroup") // there is none outside Linux
	for line := range strings.Lines(string(groups)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 || !slices.Contains(strings.Split(fields[1], ","), controller) {
			continue
		}
		for dir := path.Join("/", fields[2]); dir != "/"; dir = path.Dir(dir) {
			dirs = append(dirs, path.Join("sys/fs/cgroup", controller, dir))
		}
	}
	return append(dirs, path.Join("sys/fs/cgroup", controller))
}

// throttleLimit returns the lowest memory.high of this process's cgroups. The kernel kills nothing at that
// limit, but slows a process beyond it to a crawl. Without one it returns the largest number.
func throttleLimit(root fs.FS) uint64 {
	lowest := uint64(math.MaxUint64)
	for _, dir := range Cgroups(root, "") {
		text, _ := fs.ReadFile(root, dir+"/memory.high") // a group need not have one
		if limit, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64); err == nil {
			lowest = min(lowest, limit)
		}
	}
	return lowest
}
