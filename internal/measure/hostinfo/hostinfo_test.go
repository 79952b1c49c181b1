package hostinfo

import (
	"testing"
	"testing/fstest"
)

func TestCPUQuotaIsThatOfTheTightestCgroup(t *testing.T) {
	for name, root := range map[string]fstest.MapFS{
		"version 2": {
			"proc/self/cgroup":          {Data: []byte("0::/a/b\n")},
			"sys/fs/cgroup/cpu.max":     {Data: []byte("400000 100000\n")},
			"sys/fs/cgroup/a/cpu.max":   {Data: []byte("150000 100000\n")},
			"sys/fs/cgroup/a/b/cpu.max": {Data: []byte("max 100000\n")},
		},
		"version 1": {
			"proc/self/cgroup":                      {Data: []byte("3:cpu,cpuacct:/a\n")},
			"sys/fs/cgroup/cpu/cpu.cfs_quota_us":    {Data: []byte("-1\n")},
			"sys/fs/cgroup/cpu/cpu.cfs_period_us":   {Data: []byte("100000\n")},
			"sys/fs/cgroup/cpu/a/cpu.cfs_quota_us":  {Data: []byte("150000\n")},
			"sys/fs/cgroup/cpu/a/cpu.cfs_period_us": {Data: []byte("100000\n")},
		},
	} {
		if got := cpuQuota(root); got != 1.5 {
			t.Errorf("%s: got a quota of %v cores, want 1.5", name, got)
		}
	}
}
