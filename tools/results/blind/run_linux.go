package blind

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/parallel"
	"github.com/dsort/dsort/test/testhosts"
	"github.com/dsort/dsort/tools/results/harness"
)

const (
	diskSize = 200e6
	// BytesEach is each host's share of the sort.
	BytesEach = 16e6
	timeout   = 15 * time.Minute
)

// site is a rig that has been built. Each host has its disks at d0 and d1 in dir.
type site struct {
	Rig
	*testhosts.Cluster
	dir string
}

func (s site) host(f Fault) *testhosts.Host { return s.Cluster.Hosts[f.Hosts[0]] }
func (s site) disk(index int) string        { return filepath.Join(s.dir, fmt.Sprint("d", index)) }

// Run builds the rig, runs "dsort accept" on it, and returns the result.
func (r Rig) Run(l *harness.Lab) (_ resultfile.File, err error) {
	c, err := testhosts.New(testhosts.Options{Hosts: r.Hosts, Rate: r.LinkRate, Dir: l.Work})
	if err != nil {
		return resultfile.File{}, err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	s := site{r, c, filepath.Join(c.Dir, "mnt")}
	if err := errors.Join(c.StartSSH(), s.addDisks()); err != nil {
		return resultfile.File{}, err
	}
	ctx, cancel := context.WithTimeout(l.Ctx, timeout)
	defer cancel()
	halfway := &trigger{text: "merge:", fired: make(chan struct{})}
	failures := make([]error, len(r.Faults))
	var planting sync.WaitGroup
	for i, f := range r.Faults {
		switch f.Kind {
		case resultfile.Drift:
			planting.Go(func() { failures[i] = halfway.then(ctx, func() error { return s.slowDisk(f) }) })
		case resultfile.Corruption:
			planting.Go(func() { failures[i] = s.corrupt(ctx, f) })
		default:
			failures[i] = s.plant(f)
		}
	}
	result := filepath.Join(c.Dir, harness.ResultName)
	p := l.Command(ctx, r.Line(s.dir, result), c.Hosts[0].Command(ctx, "env").Args...)
	p.Stderr = io.MultiWriter(halfway, p.Stderr)
	runErr := p.Run()
	cancel()
	planting.Wait()
	file, err := resultfile.Read(result, nil)
	if err == nil && (file.Acceptance == nil || file.Acceptance.Passed != (runErr == nil)) {
		err = errors.New("the exit code and the result file disagree")
	}
	if err != nil {
		return file, errors.Join(err, p.Explain(runErr))
	}
	return file, errors.Join(failures...)
}

// Line returns the command that tests the rig.
func (r Rig) Line(dir, result string) string {
	line := fmt.Sprintf("dsort accept --hosts 'node[1-%d]' --dir %s/d0 --dir %[2]s/d1 --size %dB "+
		"--memory 128MB --json %s",
		r.Hosts, dir, r.Hosts*BytesEach, result)
	for _, f := range r.Faults {
		if f.Kind == resultfile.UnderMinimum {
			line += fmt.Sprintf(" --require 'disk_write>=%.0fB/s'", float64(Disks*r.DiskRate)/f.Severity)
		}
	}
	return line
}

func (s site) addDisks() error {
	for i, h := range s.Cluster.Hosts {
		if err := h.Script(`mkdir -p "$1"; mount --bind "$(mktemp -d -p "$2")" "$1"`, s.dir, h.Dir); err != nil {
			return err
		}
		for disk := range Disks {
			var fault Fault
			if at := slices.IndexFunc(s.Faults, func(f Fault) bool {
				return f.hasDisk() && f.Hosts[0] == i && f.Disk == disk
			}); at >= 0 {
				fault = s.Faults[at]
			}
			var err error
			switch fault.Variant {
			case absent:
			case unmounted:
				err = h.Script(`mkdir "$1"`, s.disk(disk))
			case smallDisk:
				err = h.SlowDisk(s.disk(disk), diskSize/2, s.DiskRate)
			default:
				err = h.SlowDisk(s.disk(disk), diskSize, s.DiskRate)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// plant plants a fault that is there from the start, unless addDisks or Line does.
func (s site) plant(f Fault) error {
	if f.Kind == resultfile.UnderMinimum {
		return nil
	}
	h, slowLink := s.host(f), int64(f.Severity*float64(s.LinkRate))
	switch f.Kind {
	case resultfile.SlowDisk:
		return s.slowDisk(f)
	case resultfile.SlowLink:
		return eachWay(f, func() error { return h.ShapeSending(testhosts.First, slowLink) },
			func() error { return h.ShapeReceiving(testhosts.First, slowLink) })
	case resultfile.SlowPath:
		other := s.Cluster.Hosts[f.Hosts[1]]
		return eachWay(f, func() error { return h.ShapePath(other, slowLink, s.LinkRate) },
			func() error { return other.ShapePath(h, slowLink, s.LinkRate) })
	case resultfile.SlowUplink:
		var rack []*testhosts.Host
		for _, i := range f.Hosts {
			rack = append(rack, s.Cluster.Hosts[i])
		}
		return s.Rack(int64(len(rack))*slowLink, rack...)
	case resultfile.PacketLoss:
		percent := int(1 + 10*(0.5-f.Severity)) // from 1 to 4
		return eachWay(f, func() error { return h.LoseSent(percent) }, func() error { return h.Lose(percent) })
	case resultfile.SlowCPU:
		return h.LimitCPU(int(200 * f.Severity))
	case resultfile.Unreachable:
		return h.Script(`ip link set eth0 down`)
	}
	switch f.Variant {
	case smallMTU:
		return h.Script(`ip link set eth0 mtu 1400`)
	case blackHole:
		return h.LoseLarge(1400)
	case udp:
		return h.BlockUDP()
	case tcp:
		return h.BlockTCP()
	case oneCore:
		return h.LimitToOneCore()
	}
	return nil
}

func eachWay(f Fault, send, receive func() error) (err error) {
	if f.Variant != receiving {
		err = send()
	}
	if f.Variant != sending {
		err = errors.Join(err, receive())
	}
	return err
}

func (s site) slowDisk(f Fault) error {
	read, write := s.DiskRate, s.DiskRate
	if f.Variant != writing {
		read = int64(f.Severity * float64(read))
	}
	if f.Variant != reading {
		write = int64(f.Severity * float64(write))
	}
	return s.host(f).LimitDisk(s.disk(f.Disk), read, write)
}

// corrupt changes a byte of the input on a disk, as soon as that byte has been written.
func (s site) corrupt(ctx context.Context, f Fault) error {
	for parallel.Pause(ctx, 10*time.Millisecond) {
		paths, _ := filepath.Glob(s.host(f).Path(s.disk(f.Disk)) + "/.dsort*/input-0/part-*") // the pattern is sound
		if len(paths) == 0 {
			continue
		}
		if isDone, err := flipByte(paths[0]); isDone || err != nil {
			return err
		}
	}
	return errors.New("the input never appeared")
}

// flipByte leaves the file's time as it is, as a faulty disk would. It does nothing while the first record is zeros.
func flipByte(path string) (isDone bool, err error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	record := make([]byte, 100)
	if _, err := file.ReadAt(record, 0); err != nil || bytes.Equal(record, make([]byte, len(record))) {
		return false, nil //nolint:nilerr // The file is still empty.
	}
	info, err := file.Stat()
	if err != nil {
		return false, err
	}
	_, err = file.WriteAt([]byte{^record[50]}, 50)
	return true, errors.Join(err, os.Chtimes(path, info.ModTime(), info.ModTime()), file.Sync())
}

// trigger fires when a text is written to it.
type trigger struct {
	text  string
	once  sync.Once
	fired chan struct{}
}

func (t *trigger) Write(data []byte) (int, error) {
	if bytes.Contains(data, []byte(t.text)) {
		t.once.Do(func() { close(t.fired) })
	}
	return len(data), nil
}

func (t *trigger) then(ctx context.Context, do func() error) error {
	select {
	case <-t.fired:
		return do()
	case <-ctx.Done():
		return fmt.Errorf("the command never said %q", t.text)
	}
}
