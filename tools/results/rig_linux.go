package main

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
)

var (
	fio     = &peer{"fio", "fio --version | cut -d- -f2", runInstaller}
	iperf3  = &peer{"iperf3", "iperf3 --version | head -1 | cut -d' ' -f2", runInstaller}
	openSSH = &peer{"OpenSSH", "command -v sshd >/dev/null && ssh -V 2>&1 | cut -d' ' -f1 | cut -d_ -f2", runInstaller}
)

// hardware is hosts that are all alike, and so slow that the machine's cores are not the limit.
type hardware struct {
	hosts, disks int
	diskRate     int64 // bytes a second, for reading and as many for writing
	megabits     int64 // of a link, each way; zero is no limit
	// slowDisk adds a disk with a quarter of the rate, which has no input and is not part of the bound.
	slowDisk bool
}

func (w hardware) String() string {
	text := fmt.Sprintf("%d x %d disks of %d MB/s", w.hosts, w.disks, w.diskRate/mb)
	if w.megabits > 0 {
		text += fmt.Sprintf(", %d Mbit/s", w.megabits)
	}
	return text
}

// pass returns the seconds that a host takes to read so many bytes, or to write them.
func (w hardware) pass(bytes int64) float64 {
	return float64(bytes) / float64(int64(w.disks)*w.diskRate)
}

// bound returns the least seconds in which the hosts can sort so many bytes each.
func (w hardware) bound(bytes int64) float64 {
	if w.megabits == 0 {
		return 2 * w.pass(bytes)
	}
	crossing := float64(bytes) * (1 - 1/float64(w.hosts))
	return max(2*w.pass(bytes), crossing/(float64(w.megabits)*mb/8))
}

// rig is hardware that has been built. Each host has its own disks at d0, d1, ... in the working directory.
type rig struct {
	*lab
	hardware
	network network
	places  []place
}

func (l *lab) newRig(w hardware) (r rig, err error) {
	r = rig{lab: l, hardware: w}
	if r.network, err = l.newNetwork(w.hosts, w.megabits); err != nil {
		return r, err
	}
	const diskSize = 2 * gb // which is sparse
	rates := slices.Repeat([]int64{w.diskRate}, w.disks)
	if w.slowDisk {
		rates = append(rates, w.diskRate/4)
	}
	for _, h := range r.network.Hosts {
		for i, rate := range rates {
			if err := h.SlowDisk(l.path(fmt.Sprint("d", i)), diskSize, rate); err != nil {
				return r, errors.Join(err, r.network.Close())
			}
		}
	}
	r.places = l.places(r.network)
	return r, nil
}

// onDisks returns a flag, or an argument, for each of the first disks. The format takes the disk's number.
func onDisks(format string, disks int) string {
	words := make([]string, disks)
	for i := range words {
		words[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(words, " ")
}

// put writes a file on a host's disk. This process is not held to the disk's rate.
func (r rig) put(host, disk int, name string, data []byte) error {
	path := r.network.Hosts[host].Path(r.path(fmt.Sprintf("d%d/%s", disk, name)))
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o777), os.WriteFile(path, data, 0o666))
}

// generate spreads so many bytes for each host over its disks, as files in a directory of that name on each.
func (r rig) generate(name string, bytesEach int64, filesPerDisk int) (dataset, error) {
	d := dataset{name: name, shares: r.hosts}
	files, records := r.hosts*r.disks*filesPerDisk, int64(r.hosts)*r.size(bytesEach)/gensort.RecordSize
	for i := range files {
		lo, hi := parallel.Share(records, files, i)
		data, disk := make([]byte, (hi-lo)*gensort.RecordSize), i/filesPerDisk
		if err := gensort.Fill(data, gensort.Binary, gensort.Number{Lo: uint64(lo)}); err != nil {
			return d, err
		}
		if err := r.put(disk/r.disks, disk%r.disks, fmt.Sprintf("%s/%06d", name, i), data); err != nil {
			return d, err
		}
		d.bytes, d.checksum = d.bytes+int64(len(data)), d.checksum.Add(gensort.Sum(data, gensort.RecordSize))
	}
	return d, nil
}

// reset returns a function that removes what matches the patterns on every host, and empties the disks' caches.
func (r rig) reset(patterns string) func() error {
	const script = `cd "$1"; rm -rf -- $2; sync -f d*; find d* -type f -exec fincore -nro RES,FILE {} + |
		sed -n 's/^[^0][^ ]* //p' | xargs -I{} dd if={} iflag=nocache count=0 status=none`
	return func() error {
		for _, h := range r.network.Hosts {
			if err := h.Script(script, r.work, patterns); err != nil {
				return err
			}
		}
		return nil
	}
}

// sorted returns the check of the partitions on all the hosts' disks.
func (r rig) sorted(in dataset) func() error {
	return func() error {
		var paths []string
		for _, h := range r.network.Hosts {
			paths = append(paths, partitionsIn(h.Path(r.work), "d*/out")...)
		}
		return inOrder(r.summarizeFiles(in, paths))
	}
}

// witnessed is what other programs measure of a rig, as shares of the rates that it was set to.
type witnessed struct{ read, write, link float64 }

// witness runs fio on a disk, reading and writing at once, and iperf3 on a link.
func (r rig) witness() (witnessed, error) {
	var disk struct {
		Jobs []struct {
			Read, Write struct {
				Rate float64 `json:"bw_bytes"`
			}
		}
	}
	if err := r.put(0, 0, "fio/read", make([]byte, 32<<20)); err != nil {
		return witnessed{}, err
	}
	if err := r.reset("")(); err != nil {
		return witnessed{}, err
	}
	err := decode(r, &disk, "fio --output-format=json --direct=1 --bs=256k --size=32m --time_based --runtime=3 "+
		"--name=r --filename=d0/fio/read --rw=read --name=w --filename=d0/fio/write --rw=write")
	if err != nil || len(disk.Jobs) != 2 {
		return witnessed{}, errors.Join(errors.New("fio gave no rates"), err)
	}
	rate := float64(r.diskRate)
	found := witnessed{read: disk.Jobs[0].Read.Rate / rate, write: disk.Jobs[1].Write.Rate / rate, link: math.NaN()}
	if r.megabits == 0 {
		return found, nil
	}
	var link struct {
		End struct {
			Received struct {
				Rate float64 `json:"bits_per_second"`
			} `json:"sum_received"`
		}
	}
	server := r.places[1].address
	const serve = `iperf3 --server --one-off --daemon --bind "$1"; until ss -Htl | grep -q .; do sleep 0.1; done`
	if err := r.network.Hosts[1].Script(serve, server); err != nil {
		return found, err
	}
	err = decode(r, &link, "iperf3 --json --time 3 --client "+server)
	found.link = link.End.Received.Rate / float64(r.megabits*mb)
	return found, err
}

// decode runs a line on the first host, and reads its output as JSON.
func decode[T any](r rig, into *T, line string) error {
	p := r.command(r.ctx, line, r.places[0].wrapper...)
	output, err := p.Output()
	if err != nil {
		return p.explain(err)
	}
	return json.Unmarshal(output, into)
}
