package probe

import "slices"

// maxPeers keeps handshakes from filling the time on a large cluster.
const maxPeers = 16

// places says which workers are on which host, and so decides who fetches from whom.
type places struct {
	host    []int   // by worker
	workers [][]int // by host
}

func placesOf(workers []Worker) (p places) {
	numbers := map[int]int{}
	for i, w := range workers {
		if _, known := numbers[w.Host]; !known {
			numbers[w.Host] = len(p.workers)
			p.workers = append(p.workers, nil)
		}
		host := numbers[w.Host]
		p.host = append(p.host, host)
		p.workers[host] = append(p.workers[host], i)
	}
	return p
}

func (p places) hosts() int { return len(p.workers) }

// spread returns the distances from 1 to n-1, or an even spread of at most so many of them.
func spread(n, most int) []int {
	distances := make([]int, min(n-1, most))
	for i := range distances {
		distances[i] = 1 + i*(n-1)/len(distances)
	}
	return distances
}

// shifted returns the worker that has the same place as this one, on the host that comes shift hosts later.
func (p places) shifted(worker, shift int) int {
	place := slices.Index(p.workers[p.host[worker]], worker)
	there := p.workers[(p.host[worker]+shift)%p.hosts()]
	return there[place%len(there)]
}

// peersOf returns whom a worker fetches from when all fetch at once. With several hosts, the workers on its own host
// are left out, since their bytes would not cross its link. Every host serves as many workers as it fetches from.
func (p places) peersOf(worker int) (peers []int) {
	if p.hosts() == 1 {
		for _, distance := range spread(len(p.host), maxPeers) {
			peers = append(peers, (worker+distance)%len(p.host))
		}
	}
	for _, shift := range spread(p.hosts(), maxPeers) {
		peers = append(peers, p.shifted(worker, shift))
	}
	return peers
}

// shifts returns a shift for each round in which pairs of hosts are measured. Two hosts need no such round, since
// measuring all of them at once has measured their one pair.
func (p places) shifts(most int) []int {
	if p.hosts() < 3 {
		return nil
	}
	return spread(p.hosts(), most)
}
