package rig

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/parallel"
	"github.com/dsort/dsort/tools/results/harness"
)

var (
	Fio = &harness.Peer{
		Name:    "fio",
		Version: "fio --version | cut -d- -f2",
		Install: harness.RunInstaller,
	}
	Iperf3 = &harness.Peer{
		Name:    "iperf3",
		Version: "iperf3 --version | head -1 | cut -d' ' -f2",
		Install: harness.RunInstaller,
	}
	OpenSSH = &harness.Peer{
		Name:    "OpenSSH",
		Version: "command -v sshd >/dev/null && ssh -V 2>&1 | cut -d' ' -f1 | cut -d_ -f2",
		Install: harness.RunInstaller,
	}
)

// Hardware is hosts that are all alike. Except in the scale model, they are so slow that the machine's cores are not
// the limit.
type Hardware struct {
	Hosts, Disks int
	DiskRate     int64 // bytes a second, for reading and as many for writing
	Megabits     int64 // of a link, each way; zero is no limit
	// SlowDisk adds a disk with a quarter of the rate, which has no input and is not part of the bound.
	SlowDisk bool

	isScaleModel bool
}

const (
	// The scale model has ScaleHosts hosts, of which HostsPerCore share a core.
	ScaleHosts, HostsPerCore = 4, 2
	// Rounds is enough for a job on a rig, whose times the throttles set.
	Rounds = 3
)

// ScaleModel returns hosts that give each core what it has in a server: 400 MB/s of disk and 300 MB/s of link.
func ScaleModel(hosts int) Hardware {
	return Hardware{
		Hosts: hosts, Disks: 1, DiskRate: 400 * mb / HostsPerCore, Megabits: 300 * 8 / HostsPerCore, isScaleModel: true,
	}
}

func (w Hardware) String() string {
	text := fmt.Sprintf("%d x %d disks of %d MB/s", w.Hosts, w.Disks, w.DiskRate/mb)
	if w.Megabits > 0 {
		text += fmt.Sprintf(", %d Mbit/s", w.Megabits)
	}
	return text
}

// Pass returns the seconds that a host takes to read so many bytes, or to write them.
func (w Hardware) Pass(bytes int64) float64 {
	return float64(bytes) / float64(int64(w.Disks)*w.DiskRate)
}

// Bound returns the least seconds in which the hosts can sort so many bytes each.
func (w Hardware) Bound(bytes int64) float64 {
	if w.Megabits == 0 {
		return 2 * w.Pass(bytes)
	}
	crossing := float64(bytes) * (1 - 1/float64(w.Hosts))
	return max(2*w.Pass(bytes), crossing/(float64(w.Megabits)*mb/8))
}

// Rig is hardware that has been built. Each host has its own disks at d0, d1, ... in the working directory.
type Rig struct {
	*harness.Lab
	Hardware
	Network Network
	Places  []harness.Place
}

// New builds the hardware. Closing the rig's network removes it.
func New(l *harness.Lab, w Hardware) (r Rig, err error) {
	r = Rig{Lab: l, Hardware: w}
	if r.Network, err = NewNetwork(l, w.Hosts, w.Megabits); err != nil {
		return r, err
	}
	for i := range w.Hosts {
		if err := r.equip(i); err != nil {
			return r, errors.Join(err, r.Network.Close())
		}
	}
	r.Places = Places(l, r.Network)
	return r, nil
}

// equip gives a host its disks and, in the scale model, its core.
func (r Rig) equip(host int) error {
	h := r.Network.Hosts[host]
	if r.isScaleModel {
		return errors.Join(h.ShareOfDisk(r.Path("d0"), r.DiskRate), h.Pin(host/HostsPerCore))
	}
	const diskSize = 2 * gb // which is sparse
	rates := slices.Repeat([]int64{r.DiskRate}, r.Disks)
	if r.SlowDisk {
		rates = append(rates, r.DiskRate/4)
	}
	for i, rate := range rates {
		if err := h.SlowDisk(r.Path(fmt.Sprint("d", i)), diskSize, rate); err != nil {
			return err
		}
	}
	return nil
}

// OnDisks returns a flag, or an argument, for each of the first disks. The format takes the disk's number.
func OnDisks(format string, disks int) string {
	words := make([]string, disks)
	for i := range words {
		words[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(words, " ")
}

// Put writes a file on a host's disk. This process is not held to the disk's rate.
func (r Rig) Put(host, disk int, name string, data []byte) error {
	path := r.Network.Hosts[host].Path(r.Path(fmt.Sprintf("d%d/%s", disk, name)))
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, data, 0o666))
}

// Generate spreads so many bytes for each host over its disks, as files in a directory of that name on each.
func (r Rig) Generate(name string, bytesEach int64, filesPerDisk int) (harness.Dataset, error) {
	d := harness.Dataset{Name: name, Shares: r.Hosts}
	files, records := r.Hosts*r.Disks*filesPerDisk, int64(r.Hosts)*r.Size(bytesEach)/gensort.RecordSize
	for i := range files {
		lo, hi := parallel.Share(records, files, i)
		data, disk := make([]byte, (hi-lo)*gensort.RecordSize), i/filesPerDisk
		if err := gensort.Fill(data, gensort.Binary, gensort.Number{Lo: uint64(lo)}); err != nil {
			return d, err
		}
		if err := r.Put(disk/r.Disks, disk%r.Disks, fmt.Sprintf("%s/%06d", name, i), data); err != nil {
			return d, err
		}
		d.Bytes += int64(len(data))
		d.Checksum = d.Checksum.Add(gensort.Sum(data, gensort.RecordSize))
	}
	return d, nil
}

// Reset returns a function that removes what matches the patterns on every host, and empties the disks' caches.
func (r Rig) Reset(patterns string) func() error {
	const script = `cd "$1"; rm -rf -- $2; sync -f d*; find d* -type f -exec fincore -nro RES,FILE {} + |
		sed -n 's/^[^0][^ ]* //p' | xargs -I{} dd if={} iflag=nocache count=0 status=none`
	return func() error {
		for _, h := range r.Network.Hosts {
			if err := h.Script(script, r.Work, patterns); err != nil {
				return err
			}
		}
		return nil
	}
}

// Sorted returns the check of the partitions on all the hosts' disks.
func (r Rig) Sorted(in harness.Dataset) func() error {
	return func() error {
		var paths []string
		for _, h := range r.Network.Hosts {
			paths = append(paths, harness.PartitionsIn(h.Path(r.Work), "d*/out")...)
		}
		return harness.InOrder(r.SummarizeFiles(in, paths))
	}
}

// witnessed is what other programs measure of a rig, as shares of the rates that it was set to.
type witnessed struct{ Read, Write, Link float64 }

// Witness runs fio on a disk, reading and writing at once, and iperf3 on a link.
func (r Rig) Witness() (witnessed, error) {
	var disk struct {
		Jobs []struct {
			Read, Write struct {
				Rate float64 `json:"bw_bytes"`
			}
		}
	}
	if err := r.Put(0, 0, "fio/read", make([]byte, 32<<20)); err != nil {
		return witnessed{}, err
	}
	if err := r.Reset("")(); err != nil {
		return witnessed{}, err
	}
	err := decode(r, &disk, "fio --output-format=json --direct=1 --bs=256k --size=32m --time_based --runtime=3 "+
		"--name=r --filename=d0/fio/read --rw=read --name=w --filename=d0/fio/write --rw=write")
	if err != nil || len(disk.Jobs) != 2 {
		return witnessed{}, errors.Join(errors.New("fio gave no rates"), err)
	}
	rate := float64(r.DiskRate)
	found := witnessed{Read: disk.Jobs[0].Read.Rate / rate, Write: disk.Jobs[1].Write.Rate / rate, Link: math.NaN()}
	if r.Megabits == 0 {
		return found, nil
	}
	var link struct {
		End struct {
			Received struct {
				Rate float64 `json:"bits_per_second"`
			} `json:"sum_received"`
		}
	}
	server := r.Places[1].Address
	const serve = `iperf3 --server --one-off --daemon --bind "$1"; until ss -Htl | grep -q .; do sleep 0.1; done`
	if err := r.Network.Hosts[1].Script(serve, server); err != nil {
		return found, err
	}
	err = decode(r, &link, "iperf3 --json --time 3 --client "+server)
	found.Link = link.End.Received.Rate / float64(r.Megabits*mb)
	return found, err
}

// decode runs a line on the first host, and reads its output as JSON.
func decode[T any](r Rig, into *T, line string) error {
	p := r.Command(r.Ctx, line, r.Places[0].Wrapper...)
	output, err := p.Output()
	if err != nil {
		return p.Explain(err)
	}
	return json.Unmarshal(output, into)
}
