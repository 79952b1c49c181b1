// Package generation has a cluster's hosts generate an input, each its own share.
//
// All hosts take each of these steps before any takes the next, so that at every moment a reader finds the earlier
// input, or a marker, or the new input:
//
//	check     refuse files that are not to be replaced, and too little room
//	mark      mark every directory as unfinished
//	clear     remove the earlier parts
//	write     write the parts in the agent's scratch, which goes with the agent
//	publish   give the parts their names
//	unmark    remove the markers
//
// Each part has one writer, and every step may be taken again. So hosts may share directories, and a lost agent's
// successor takes its step again.
package generation

import (
	"context"
	"crypto/rand"
	"fmt"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/generation/parts"
	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/parallel"
)

// maxParts is how many parts have names whose order is that of their numbers.
const maxParts = 1_000_000

// Request says what to generate on a cluster.
type Request struct {
	// Kind, Begin, Count and RecordSize count. RecordSize must be set.
	gensort.GenerateOptions
	// Files is the number of parts. Zero means one in each directory of each host.
	Files int
	// Force replaces parts that hold other data, and accepts other files beside them.
	Force bool
	// Hosts has an entry for each agent.
	Hosts []Host
}

// Host is where an agent writes, and with what.
type Host struct {
	// Dirs has directories with the agent's scratch in each, or prefixes in a store with none.
	Dirs   call.Claim
	Budget mem.Budget
}

func (h Host) inStore() bool { return location.IsObject(h.Dirs.Paths[0]) }

// share is one agent's part in the work.
type share struct {
	Host
	Job        string
	Writer     int
	Force      bool
	Kind       gensort.Kind
	Begin      gensort.Number // of the whole input
	RecordSize int64
	Parts      []placedPart
}

// placedPart is a part whose Path is only its name, and the index of its directory.
type placedPart struct {
	parts.Part
	Dir int
}

// OnCluster generates the records, and returns their checksum. The agents must have Handlers.
func OnCluster(ctx context.Context, team call.Team, r Request) (checksum gensort.Checksum, _ error) {
	shares, err := r.divide(rand.Text())
	if err != nil {
		return checksum, err
	}
	sums := make([]gensort.Checksum, len(shares))
	for _, step := range []step{check, mark, clearParts, write, publish, unmark} {
		err := team.EachAgent(ctx, func(ctx context.Context, i int, agent call.Caller) error {
			// All hosts see the same store, so the first looks after it.
			if step != write && i > 0 && shares[i].inStore() {
				return nil
			}
			sum, err := step.Call(ctx, agent, shares[i])
			sums[i] = sums[i].Add(sum)
			return err
		})
		if err != nil {
			return checksum, err
		}
	}
	for _, sum := range sums {
		checksum = checksum.Add(sum)
	}
	return checksum, nil
}

// divide numbers the parts in the order of the hosts, and deals each host's parts to its directories.
func (r Request) divide(job string) ([]share, error) {
	shares := make([]share, len(r.Hosts))
	index := 0
	for i, host := range r.Hosts {
		shares[i] = share{
			Host: host, Job: job, Writer: i, Force: r.Force,
			Kind: r.Kind, Begin: r.Begin, RecordSize: int64(r.RecordSize),
		}
		for n, records := range r.rangesOf(i) {
			part := parts.Part{
				Path: parts.Naming.Name(index), First: r.Begin.Add(uint64(records.first)), Records: records.count,
			}
			dir := n
			if r.Files > 0 {
				dir = index // hosts that have few parts each then still fill all of the directories that they share
			}
			shares[i].Parts = append(shares[i].Parts, placedPart{part, dir % len(host.Dirs.Paths)})
			index++
		}
	}
	if index > maxParts {
		return nil, fmt.Errorf("%d files are more than %d; name fewer directories", index, maxParts)
	}
	return shares, nil
}

type recordRange struct{ first, count int64 }

// rangesOf returns the records of each of a host's parts.
func (r Request) rangesOf(host int) (ranges []recordRange) {
	if r.Files > 0 {
		from, to := parallel.Share(r.Files, len(r.Hosts), host)
		for i := from; i < to; i++ {
			lo, hi := parallel.Share(r.Count, r.Files, i)
			ranges = append(ranges, recordRange{lo, hi - lo})
		}
		return ranges
	}
	first, end := parallel.Share(r.Count, len(r.Hosts), host)
	count := len(r.Hosts[host].Dirs.Paths)
	if r.Hosts[host].inStore() {
		count *= parts.ObjectsFor((end - first) * int64(r.RecordSize) / int64(count))
	}
	for i := range count {
		lo, hi := parallel.Share(end-first, count, i)
		ranges = append(ranges, recordRange{first + lo, hi - lo})
	}
	return ranges
}
