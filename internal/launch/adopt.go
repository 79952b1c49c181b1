package launch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/dsort/dsort/internal/data/scratch"
	"github.com/dsort/dsort/internal/measure/meter"
)

// adoptMethod takes the place of claimMethod for an agent that follows a lost one.
const adoptMethod Method[adoptRequest, adoption] = "adopt"

type adoptRequest struct {
	Claims
	// Earlier are the agents before. One that has only lost its connection, or is stopped, still holds the files.
	Earlier []processID
	Missing []string // see hostFacts
	// Remove says that the files are only to be removed, as far as they are still there.
	Remove bool
}

type adoption struct {
	// Remade says that some of the scratch was gone, and is empty now.
	Remade bool
}

// processID names a process for good, where the system tells when it started.
type processID struct {
	PID   int
	Birth string
}

func identify(pid int) processID {
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	const startTime = 19 // among the fields after the name, which may hold anything
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	if len(fields) <= startTime {
		return processID{PID: pid}
	}
	return processID{pid, meter.BootID() + namespace + fields[startTime]}
}

func (s *server) adopt(ctx context.Context, r adoptRequest) (a adoption, _ error) {
	s.space.missing = r.Missing
	scratches := slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.Data.Scratch, r.Runs.Scratch))))
	if r.Remove {
		scratches = slices.DeleteFunc(scratches, isMissing)
	}
	// An agent's worker holds the locks too, and ends soon after the agent.
	for start, killed := time.Now(), false; ; killed = true {
		claim, err := scratch.Adopt(scratches)
		switch {
		case err == nil:
			s.space.claims = append(s.space.claims, claim)
			s.Disks.Name(claim.Paths...)
			return a, nil
		case time.Since(start) > 2*orphanGrace || ctx.Err() != nil:
			return a, err
		case errors.Is(err, fs.ErrNotExist) && !r.Remove:
			// A new pod has new disks. The master knows a worker's files by their paths, so those stay.
			a.Remade = true
			if err := errors.Join(makeAll(r.Missing), scratch.Remake(scratches)); err != nil {
				return a, fmt.Errorf("its files are gone: %w", err)
			}
		case !errors.Is(err, scratch.ErrInUse):
			return a, err
		}
		for _, agent := range r.Earlier {
			if !killed && agent.PID > 1 && agent.PID != os.Getpid() && identify(agent.PID) == agent {
				_ = syscall.Kill(agent.PID, syscall.SIGKILL) // it may have ended just now
			}
		}
		time.Sleep(beatInterval / 10)
	}
}

func makeAll(dirs []string) (err error) {
	for _, dir := range dirs {
		err = errors.Join(err, os.MkdirAll(dir, 0o777))
	}
	return err
}
