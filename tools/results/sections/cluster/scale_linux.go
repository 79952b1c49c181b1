package cluster

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/netshuffle"
	"github.com/dsort/dsort/tools/results/harness"
	"github.com/dsort/dsort/tools/results/rig"
)

// The section that sets a job's CPU time on the scale model against a release's, and against a floor.

const scaleBytesEach = gb

// scaleMemory is a worker's --memory on the scale model, at full size.
type scaleMemory struct {
	name  string
	bytes int64
}

var (
	inMemory   = scaleMemory{"in memory", 4 * scaleBytesEach}
	runsOnDisk = scaleMemory{"8 x memory", scaleBytesEach / 8}
)

func (m scaleMemory) flag(l *harness.Lab) string {
	return fmt.Sprintf(" --memory %dMB", l.Memory(m.bytes)/mb)
}

// scaleCase is one job, as this commit and as the release run it.
type scaleCase struct {
	name      string
	transport netshuffle.Transport
	ours, old entry
	alone     *harness.Contestant // one process with a worker's input and memory
}

func measureScale(l *harness.Lab, s *harness.Sheet) (err error) {
	if !l.FindPeer(s, rig.Iproute) || !l.FindPeer(s, rig.Iperf3) || !l.FindPeer(s, harness.Perf) {
		return errors.New("the scale model cannot be built and measured")
	}
	r, err := rig.New(l, rig.ScaleModel(rig.ScaleHosts))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.Network.Close()) }()
	g := harness.Generator{Lab: l}
	share := g.File("share", gensort.Binary, l.Size(scaleBytesEach))
	in, err := r.Generate("in", scaleBytesEach, 1)
	if err := errors.Join(g.Err, err); err != nil {
		return err
	}
	s.Intro = fmt.Sprintf("The scale model gives each core the disks and links that it has in a server. "+
		"Each of its %d hosts is a network namespace with a link of\n"+
		"%d MB/s, a directory on the machine's disk under a `blkio` "+
		"throttle of %d MB/s, and %s of binary records. %d hosts share a core.\n"+
		"Jobs are cold and synced. CPU time and counts are those of the master and the workers from launch to exit, "+
		"each under `perf stat`,\nfor a GB of input. The floor is the CPU time of one process that sorts a host's "+
		"input cold in the same memory, plus that of iperf3\nwhen it moves the bytes that cross. "+
		"`dd` checks the model: a direct read and then a direct write, on all hosts at once.",
		r.Hosts, r.Megabits/8, r.DiskRate/mb, doc.Bytes(share.Bytes), rig.HostsPerCore)

	dd := directPasses(r, in)
	iperf := crossing(r, in)
	field := []*harness.Contestant{dd, iperf}
	var cases []scaleCase
	for _, memory := range []scaleMemory{inMemory, runsOnDisk} {
		alone := l.ColdSort(share, l.Memory(memory.bytes))
		alone.Name = "one process, " + memory.name
		field = append(field, alone)
		for _, transport := range netshuffle.AllTransports() {
			c := scaleCase{name: strings.ToUpper(string(transport)) + ", " + memory.name, transport: transport}
			c.alone = alone
			c.ours = scaleJob(r, c.name, in, transport, memory, harness.Release{})
			c.old = scaleJob(r, c.name+", "+harness.SecondRelease.Commit, in, transport, memory, harness.SecondRelease)
			cases = append(cases, c)
			field = append(field, c.ours.Contestant, c.old.Contestant)
		}
	}
	err = l.Race(s, field...)
	s.Commands = append(s.Commands, "# before each process of a job\n"+harness.CountingCommand)
	addScaleCases(s, cases, iperf)
	s.AtMost("`dd`'s time against the bound, off by", 100*math.Abs(dd.Times().Median()/r.Bound(share.Bytes)-1), 5, "%")
	return err
}

// directPasses returns the witness that the hosts' disks allow the bound, and no less.
func directPasses(r rig.Rig, in harness.Dataset) *harness.Contestant {
	c := r.Everywhere("dd", in, r.Places, func(host int) string {
		return fmt.Sprintf("dd if=d0/%s/%06d of=/dev/null bs=8M iflag=direct && "+
			"dd if=/dev/zero of=d0/out bs=8M count=%d iflag=count_bytes oflag=direct conv=fsync",
			in.Name, host, in.Bytes/int64(r.Hosts))
	})
	c.Cache = harness.Cold
	c.Reset = r.Reset("d*/out")
	c.AtMost = 1 // its time is the throttle's
	return c
}

// crossing returns iperf3, with each host sending to the next as many bytes as it sends in a sort.
func crossing(r rig.Rig, in harness.Dataset) *harness.Contestant {
	hosts := int64(r.Hosts)
	c := r.Everywhere("iperf3", in, r.Places, func(host int) string {
		return fmt.Sprintf("iperf3 --server --one-off --bind %s & sleep 1; iperf3 --client %s --bytes %d && wait $!",
			r.Places[host].Address, r.Places[(host+1)%r.Hosts].Address, in.Bytes/hosts*(hosts-1)/hosts)
	})
	c.Reset = r.Reset("d*/out")
	return c
}

func scaleJob(
	r rig.Rig, name string, in harness.Dataset, transport netshuffle.Transport, memory scaleMemory,
	release harness.Release,
) entry {
	e := enter(r, harness.Job{
		Lab: r.Lab, Input: in, Places: r.Places, Release: release, Counted: true,
		Flags:   "--cold --transport " + string(transport),
		Storage: "-I d0/" + in.Name + " -O d0/out" + memory.flag(r.Lab),
	}.Contestant(name), 0)
	e.Name = name
	e.AtMost = 0 // CPU time varies, as the slow rig's times do not
	e.Cache = harness.Cold
	e.External = in.Bytes > int64(r.Hosts)*r.Memory(memory.bytes)
	e.Touch = 2 * in.Bytes
	return e
}

func perGB(c *harness.Contestant, figure float64) float64 {
	return figure * gb / float64(c.Input.Bytes)
}

func cpuPerGB(c *harness.Contestant) float64 { return perGB(c, c.CPUSeconds()) }

// countsPerGB returns the median of each count.
func countsPerGB(c *harness.Contestant) harness.Counts {
	median := func(count func(harness.Counts) float64) float64 {
		return perGB(c, c.Each(func(r harness.Measurement) float64 { return count(r.Counts) }).Median())
	}
	return harness.Counts{
		SystemCalls:     median(func(c harness.Counts) float64 { return c.SystemCalls }),
		ContextSwitches: median(func(c harness.Counts) float64 { return c.ContextSwitches }),
		PageFaults:      median(func(c harness.Counts) float64 { return c.PageFaults }),
	}
}

func addScaleCases(s *harness.Sheet, cases []scaleCase, iperf *harness.Contestant) {
	against := " against " + harness.SecondRelease.Commit + ", "
	table := harness.NewTable("Job", "x the bound", "CPU s per GB", "Floor: sort", "and iperf3", "x the floor",
		"System calls per GB", "Context switches", "Page faults")
	for _, c := range cases {
		for _, e := range []entry{c.ours, c.old} {
			cpu := cpuPerGB(e.Contestant)
			counts := countsPerGB(e.Contestant)
			table.Add("", e.Name, doc.Number(e.median()/e.bound), doc.Number(cpu), doc.Number(cpuPerGB(c.alone)),
				doc.Number(cpuPerGB(iperf)), doc.Number(cpu/(cpuPerGB(c.alone)+cpuPerGB(iperf))),
				doc.Number(counts.SystemCalls), doc.Number(counts.ContextSwitches), doc.Number(counts.PageFaults))
		}
		goal := 0.5
		if c.transport == netshuffle.QUIC {
			goal = 0.65
		}
		s.AtMost("CPU time"+against+c.name, c.ours.CPUSeconds()/c.old.CPUSeconds(), goal, " x")
	}
	for _, c := range cases {
		if c.transport == netshuffle.TLS {
			ours, old := countsPerGB(c.ours.Contestant), countsPerGB(c.old.Contestant)
			s.AtMost("System calls"+against+c.name, ours.SystemCalls/old.SystemCalls, 0.25, " x")
			s.AtMost("Context switches"+against+c.name, ours.ContextSwitches/old.ContextSwitches, 0.25, " x")
		}
	}
	s.Tables = append(doc.Doc{table}, s.Tables...)
}
