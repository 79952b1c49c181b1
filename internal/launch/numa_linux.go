package launch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"
)

// usableNodes returns none on a host with more CPUs than a unix.CPUSet holds.
func usableNodes() []Node {
	var allowed unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) != nil {
		return nil
	}
	return readNodes(os.DirFS("/sys/devices/system/node"), allowed.IsSet)
}

// move keeps every thread of this process to cpus.
func move(_ context.Context, cpus []int) (None, error) {
	var set unix.CPUSet
	for _, cpu := range cpus {
		set.Set(cpu)
	}
	// A thread that has not been moved yet may start another, so this goes on until it finds no new one.
	moved := map[int]bool{}
	for before := -1; len(moved) > before; {
		before = len(moved)
		threads, err := os.ReadDir("/proc/self/task")
		if err != nil {
			return None{}, err
		}
		for _, thread := range threads {
			id, err := strconv.Atoi(thread.Name())
			if err == nil {
				err = unix.SchedSetaffinity(id, &set)
			}
			if err != nil && !errors.Is(err, unix.ESRCH) {
				return None{}, fmt.Errorf("cannot keep to the CPUs of a NUMA node: %w", err)
			}
			moved[id] = true
		}
	}
	runtime.SetDefaultGOMAXPROCS()
	return None{}, nil
}
