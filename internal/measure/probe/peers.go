package probe

import (
	"slices"

	"github.com/dsort/dsort/internal/measure/hardware"
)

// maxPeers keeps handshakes from filling the time on a large cluster.
const maxPeers = 16

// places says which workers are on which host, and so decides who fetches from whom.
type places struct {
	workers [][]int     // by host
	host    map[int]int // by worker; a worker that takes no part has none
}

func placesOf(nodes []*hardware.Node) places {
	p := places{host: map[int]int{}}
	for host, n := range nodes {
		p.workers = append(p.workers, n.Workers)
		for _, worker := range n.Workers {
			p.host[worker] = host
		}
	}
	return p
}

func (p places) hosts() int { return len(p.workers) }

// isFirst reports whether a worker acts for its host in the steps that need only one.
func (p places) isFirst(worker int) bool {
	host, takesPart := p.host[worker]
	return takesPart && p.workers[host][0] == worker
}

// spread returns the distances from 1 to n-1, or an even spread of at most so many of them.
func spread(n, most int) []int {
	distances := make([]int, min(n-1, most))
	for i := range distances {
		distances[i] = 1 + i*(n-1)/len(distances)
	}
	return distances
}

// counterpart returns the worker that has the same place on another host as this one has on its own.
func (p places) counterpart(worker, host int) int {
	there := p.workers[host]
	return there[slices.Index(p.workers[p.host[worker]], worker)%len(there)]
}

// around returns a worker's counterparts on at most so many other hosts: later ones, or with a direction of -1 earlier
// ones. A worker is among the earlier counterparts of each of its later ones.
func (p places) around(worker, most, direction int) (peers []int) {
	host, takesPart := p.host[worker]
	if !takesPart {
		return nil
	}
	for _, distance := range spread(p.hosts(), most) {
		peers = append(peers, p.counterpart(worker, (host+direction*distance+p.hosts())%p.hosts()))
	}
	return peers
}

// peersOf returns whom a worker fetches from when all fetch at once. With several hosts, the workers on its own host
// are left out, since their bytes would not cross its link. Every host serves as many workers as it fetches from.
func (p places) peersOf(worker int) (peers []int) {
	if _, takesPart := p.host[worker]; !takesPart || p.hosts() > 1 {
		return p.around(worker, maxPeers, 1)
	}
	all := p.workers[0]
	for _, distance := range spread(len(all), maxPeers) {
		peers = append(peers, all[(slices.Index(all, worker)+distance)%len(all)])
	}
	return peers
}
