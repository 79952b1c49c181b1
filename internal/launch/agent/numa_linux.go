package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/dsort/dsort/internal/launch/call"
)

// usableNodes returns none on a host with more CPUs than a unix.CPUSet holds.
func usableNodes() []call.Node {
	var allowed unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) != nil {
		return nil
	}
	return readNodes(os.DirFS("/sys/devices/system/node"), allowed.IsSet)
}

// pin keeps every thread of this process to cpus.
func pin(_ context.Context, cpus []int) (call.None, error) {
	var set unix.CPUSet
	for _, cpu := range cpus {
		set.Set(cpu)
	}
	// A thread that has not been moved yet may start another, so the loop goes on until it finds no new thread.
	moved := map[int]bool{}
	for before := -1; len(moved) > before; {
		before = len(moved)
		threads, err := os.ReadDir("/proc/self/task")
		if err != nil {
			return call.None{}, err
		}
		for _, thread := range threads {
			id, err := strconv.Atoi(thread.Name())
			if err == nil {
				err = unix.SchedSetaffinity(id, &set)
			}
			if err != nil && !errors.Is(err, unix.ESRCH) {
				return call.None{}, fmt.Errorf("cannot keep to the CPUs of a NUMA node: %w", err)
			}
			moved[id] = true
		}
	}
	runtime.SetDefaultGOMAXPROCS()
	return call.None{}, nil
}
