package bench

import (
	"slices"

	"github.com/dsort/dsort/internal/launch"
)

// maxPeers keeps handshakes from filling the time on a large cluster.
const maxPeers = 16

// places says where the workers of a probe are, and so decides who fetches from whom.
type places struct {
	address []string // by worker
	host    []int    // by worker
	workers [][]int  // by host
}

func placesOf(workers []*launch.Worker, addresses []string) places {
	p, numbers := places{address: addresses}, map[*launch.Host]int{}
	for i, w := range workers {
		if _, known := numbers[w.Host]; !known {
			numbers[w.Host], p.workers = len(p.workers), append(p.workers, nil)
		}
		host := numbers[w.Host]
		p.host, p.workers[host] = append(p.host, host), append(p.workers[host], i)
	}
	return p
}

func (p places) hosts() int { return len(p.workers) }

func (p places) addresses(workers []int) (addresses []string) {
	for _, worker := range workers {
		addresses = append(addresses, p.address[worker])
	}
	return addresses
}

// spread returns the distances from 1 to n-1, or an even spread of at most so many of them.
func spread(n, most int) []int {
	distances := make([]int, min(n-1, most))
	for i := range distances {
		distances[i] = 1 + i*(n-1)/len(distances)
	}
	return distances
}

// shifted returns the worker, as a list of one, that has the same place on the host so many further on.
func (p places) shifted(worker, shift int) []int {
	place, there := slices.Index(p.workers[p.host[worker]], worker), p.workers[(p.host[worker]+shift)%p.hosts()]
	return there[place%len(there):][:1]
}

// peersOf returns whom a worker fetches from when all do at once. Between hosts, those on its own are left out,
// since their bytes would not cross its link. Every host serves as many as it fetches from.
func (p places) peersOf(worker int) []string {
	var peers []int
	if p.hosts() == 1 {
		for _, distance := range spread(len(p.address), maxPeers) {
			peers = append(peers, (worker+distance)%len(p.address))
		}
	}
	for _, shift := range spread(p.hosts(), maxPeers) {
		peers = append(peers, p.shifted(worker, shift)...)
	}
	return p.addresses(peers)
}

// shifts returns the rounds in which pairs of hosts are measured. Two hosts have been, as all at once.
func (p places) shifts(most int) []int {
	if p.hosts() < 3 {
		return nil
	}
	return spread(p.hosts(), most)
}
