// Package blind tests "dsort accept" on rigs whose faults a seed has drawn.
package blind

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/dsort/dsort/internal/launch/hostlist"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Rig is hosts that are alike but for their faults.
type Rig struct {
	Seed  uint64
	Hosts int
	// DiskRate is in bytes per second, and LinkRate in bits.
	DiskRate, LinkRate int64
	Faults             []Fault
}

// Disks is the number of each host's disks.
const Disks = 2

// Fault is something that is wrong with a rig.
type Fault struct {
	Kind resultfile.FindingKind
	// Hosts count from 0. Disk matters only to the kinds that have one.
	Hosts []int
	Disk  int
	// Variant picks one of the ways in which a kind can be planted, such as a direction.
	Variant string
	// Severity is the share of its rate that a part has left.
	Severity float64
}

// The variants.
const (
	both      = "both ways"
	reading   = "read"
	writing   = "write"
	sending   = "send"
	receiving = "receive"
	unmounted = "not mounted"
	absent    = "no directory"
	smallMTU  = "small MTU"
	blackHole = "large packets lost"
	udp       = "UDP"
	tcp       = "TCP"
	oneCore   = "one core"
	smallDisk = "small disk"
	inARow    = "in a row"
	scattered = "scattered"
)

// kinds has each kind that can be planted, with its variants.
var kinds = []struct {
	kind     resultfile.FindingKind
	variants []string
}{
	{resultfile.SlowDisk, []string{reading, writing, both}},
	{resultfile.MissingDisk, []string{unmounted, absent}},
	{resultfile.SlowLink, []string{sending, receiving, both}},
	{resultfile.SlowPath, []string{sending, both}},
	{resultfile.SlowUplink, []string{inARow, scattered}},
	{resultfile.PacketLoss, []string{sending, receiving}},
	{resultfile.WrongMTU, []string{smallMTU, blackHole}},
	{resultfile.BlockedPort, []string{udp, tcp}},
	{resultfile.SlowCPU, []string{""}},
	{resultfile.UnlikeHost, []string{oneCore, smallDisk}},
	{resultfile.Drift, []string{reading, writing, both}},
	{resultfile.Unreachable, []string{""}},
	{resultfile.Corruption, []string{""}},
	{resultfile.UnderMinimum, []string{""}},
}

// Draw returns a seed's rig, which has 4 to 12 hosts and up to three faults of different kinds.
func Draw(seed uint64) Rig {
	random := rand.New(rand.NewPCG(seed, 0))
	r := Rig{
		Seed: seed, Hosts: 4 + random.IntN(9), DiskRate: (6 + random.Int64N(5)) * 1e6,
		LinkRate: (32 + 8*random.Int64N(4)) * 1e6,
	}
	// A small rig may have no room for another fault.
	const mostDraws = 100
	for count, draws := random.IntN(4), 0; len(r.Faults) < count && draws < mostDraws; draws++ {
		k := kinds[random.IntN(len(kinds))]
		f := Fault{
			Kind: k.kind, Disk: random.IntN(Disks), Variant: k.variants[random.IntN(len(k.variants))],
			Severity: 0.15 + 0.35*random.Float64(),
		}
		hosts := random.Perm(r.Hosts)
		switch f.Kind {
		case resultfile.UnderMinimum:
		case resultfile.SlowPath:
			f.Hosts = hosts[:2]
		case resultfile.SlowUplink:
			f.Hosts = hosts[:2+random.IntN(r.Hosts/2-1)]
			for i := 1; i < len(f.Hosts) && f.Variant == inARow; i++ {
				f.Hosts[i] = (f.Hosts[0] + i) % r.Hosts
			}
			slices.Sort(f.Hosts)
		default:
			f.Hosts = hosts[:1]
		}
		if with := append(slices.Clone(r.Faults), f); canBeTold(r.Hosts, with) {
			r.Faults = with
		}
	}
	return r
}

// canBeTold reports whether any measurement could place the faults. That takes healthy peers to compare with: half of
// the hosts, and two on each side of an uplink. The first host runs the command, and so must be up.
func canBeTold(hosts int, faults []Fault) bool {
	var faulty, rack []int
	for i, f := range faults {
		if slices.ContainsFunc(faults[:i], func(other Fault) bool { return other.Kind == f.Kind }) ||
			f.Kind == resultfile.Unreachable && f.Hosts[0] == 0 {
			return false
		}
		if f.Kind == resultfile.SlowUplink {
			rack = f.Hosts
			continue
		}
		if slices.ContainsFunc(f.Hosts, func(h int) bool { return slices.Contains(faulty, h) }) {
			return false
		}
		faulty = append(faulty, f.Hosts...)
	}
	healthyInRack := len(slices.DeleteFunc(slices.Clone(rack), func(h int) bool { return slices.Contains(faulty, h) }))
	healthy := hosts - len(faulty)
	return 2*healthy >= hosts && (rack == nil || healthyInRack >= 2 && healthy-healthyInRack >= 2)
}

// hasDisk reports whether the fault is that of one disk.
func (f Fault) hasDisk() bool {
	return f.Variant == smallDisk || slices.Contains([]resultfile.FindingKind{
		resultfile.SlowDisk, resultfile.MissingDisk, resultfile.Drift, resultfile.Corruption,
	}, f.Kind)
}

func (f Fault) names() (names []string) {
	for _, h := range f.Hosts {
		names = append(names, fmt.Sprint("node", h+1))
	}
	return names
}

func (f Fault) String() string {
	words := []string{string(f.Kind), hostlist.Fold(f.names())}
	if f.hasDisk() {
		words = append(words, fmt.Sprint("d", f.Disk))
	}
	return strings.Join(strings.Fields(strings.Join(append(words, f.Variant), " ")), " ")
}
