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

	"github.com/dsort/dsort/internal/storage"
)

// adoptMethod takes the place of claimMethod for an agent that follows a lost one.
const adoptMethod Method[adoptRequest, None] = "adopt"

type adoptRequest struct {
	Claims
	// Earlier are the agents before. One that has only lost its connection, or is stopped, still holds the files.
	Earlier []processID
	Missing []string // see hostFacts
	Beacon  beaconAddress
	// Remove says that the files are only to be removed, as far as they are still there.
	Remove bool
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
	return processID{pid, storage.BootID() + namespace + fields[startTime]}
}

func (s *server) adopt(ctx context.Context, r adoptRequest) (None, error) {
	s.space.missing, s.beacon = r.Missing, r.Beacon
	scratches := slices.Compact(slices.Sorted(slices.Values(slices.Concat(r.Data.Scratch, r.Runs.Scratch))))
	if r.Remove {
		scratches = slices.DeleteFunc(scratches, isMissing)
	}
	// An agent's worker holds the locks too, and ends soon after the agent.
	for start, killed := time.Now(), false; ; killed = true {
		claim, err := storage.Adopt(scratches)
		switch {
		case err == nil:
			s.space.claims = append(s.space.claims, claim)
			s.Disks.Name(claim.Paths...)
			return None{}, nil
		case errors.Is(err, fs.ErrNotExist):
			return None{}, fmt.Errorf("its files are gone: %w", err)
		case !errors.Is(err, storage.ErrInUse) || time.Since(start) > 2*orphanGrace || ctx.Err() != nil:
			return None{}, err
		}
		for _, agent := range r.Earlier {
			if !killed && agent.PID > 1 && agent.PID != os.Getpid() && identify(agent.PID) == agent {
				_ = syscall.Kill(agent.PID, syscall.SIGKILL) // it may have ended just now
			}
		}
		time.Sleep(beatInterval / 10)
	}
}
