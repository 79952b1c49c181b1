package agent

import (
	"context"
	"os"
	"slices"

	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/meter"
	"github.com/dsort/dsort/internal/probe"
	"github.com/dsort/dsort/internal/storage"
)

const (
	// A probe's files take at most this much in a directory, and a host's take at most a part of what is free.
	maxProbeRoom   = 2 << 30
	probeRoomParts = 4
)

// machine returns the disks that a trial would use.
func (a *agent) machine(b mem.Budget, neighbours int) (probe.Machine, error) {
	m := probe.Machine{Room: maxProbeRoom, Memory: b.Memory, Threads: b.UsableThreads()}
	data, tmp := within(a.space.data, probeName), within(a.space.tmp, probeName)
	for i, dir := range slices.Concat(data, tmp) {
		if err := os.MkdirAll(dir, 0o777); err != nil {
			return m, err
		}
		volume, err := storage.VolumeOf(dir)
		if err != nil {
			return m, err
		}
		// Runs in memory would hide the rate of the disks that hold the data.
		if i < len(data) || !volume.InMemory() {
			m.Dirs = append(m.Dirs, dir)
			m.Room = min(m.Room, volume.Free/int64(probeRoomParts*neighbours*(len(data)+len(tmp))))
		}
	}
	return m, nil
}

func (a *agent) probe(ctx context.Context, p Probe) (Answer, error) {
	m, err := a.machine(p.Budget, p.Neighbours)
	if err != nil {
		return Answer{}, err
	}
	rate, err := m.Measure(ctx, p.Step, p.Duration)
	machine := meter.Describe(p.IP)
	if volume, err := storage.VolumeOf(m.Dirs[0]); err == nil {
		machine.FileSystem = volume.Kind
	}
	return Answer{Rate: rate, Machine: machine}, err
}

func (a *agent) listen(l Listen) (Answer, error) {
	m, err := a.machine(l.Budget, 1)
	if err == nil {
		err = a.hangUp()
	}
	if err == nil {
		a.link, err = m.Listen(l.Transport, l.IP, a.token, l.Workers)
	}
	if err != nil {
		return Answer{}, err
	}
	return Answer{Address: a.link.Address}, nil
}

func (a *agent) hangUp() error {
	link := a.link
	if a.link, a.peers = nil, nil; link == nil {
		return nil
	}
	return link.Close()
}
