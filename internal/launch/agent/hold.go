package agent

import (
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/dsort/dsort/internal/launch/launcher"
	"github.com/dsort/dsort/internal/launch/link"
)

// killedForMemory finds the kernel's count of kills for lack of memory, in a version 1 cgroup.
var killedForMemory = regexp.MustCompile(`(?m)^oom_kill [1-9]`)

// holdPod is the first process of a pod, and returns the container's exit code. When the pod is to end, holdPod lets
// the agents remove their files first, since its own end kills them.
func holdPod() int {
	if os.Getpid() != 1 { // it would signal all of its user's processes
		fmt.Fprintln(os.Stderr, "this must be a container's first process; turn off hostPID and shareProcessNamespace")
		return 2
	}
	terminated := make(chan os.Signal, 1)
	signal.Notify(terminated, syscall.SIGTERM)
	// Only with the handler in place does the lack of a mark prove that no signal has been dropped.
	mark, _ := os.ReadFile(launcher.StopFile) // a template may have moved the file
	for ending := strings.TrimSpace(string(mark)) == launcher.StopMark; ; {
		select {
		case <-terminated:
			ending = true
		case <-time.After(link.BeatInterval):
		}
		for reaped := 1; reaped > 0; {
			reaped, _ = syscall.Wait4(-1, nil, syscall.WNOHANG, nil) // it fails if there is no child
		}
		// Kubernetes reports a kill for memory only if the container ends, which version 2 cgroups bring about unaided.
		if state, _ := os.ReadFile("/sys/fs/cgroup/memory/memory.oom_control"); killedForMemory.Match(state) {
			return 128 + int(syscall.SIGKILL)
		}
		if ending && syscall.Kill(-1, syscall.SIGTERM) != nil {
			return 128 + int(syscall.SIGTERM) // so that the Job replaces the pod
		}
	}
}

// markStop is a pod's preStop hook, and returns its exit code.
func markStop() int {
	if err := os.WriteFile(launcher.StopFile, []byte(launcher.StopMark), 0o600); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}
