package hardware

import (
	"slices"

	"github.com/aclements/go-moremath/vec"
)

// Resource is a sort of thing that a job can wait for.
type Resource int

// The resources.
const (
	Disks      Resource = iota
	Links               // of a host
	Paths               // between two hosts, where a path is slower than both their links
	Uplinks             // that a group of hosts shares
	Transports          // dsort's own rate, where that is less than the link's
	Fetches             // waits for peers, whatever their reason
	Stores              // an object store, where that is slower than the link to it
	Quotas              // of CPU time
	Cores               // with dsort's own work
	Crowding            // the cores, with the work of other programs too
	Threads             // of a worker
	Pauses              // in which a worker was kept from running
	// Resources is the number of resources.
	Resources
)

// SpansPasses reports whether the resource works ahead during the first pass, which never waits for it.
func (r Resource) SpansPasses() bool {
	return r == Links || r == Paths || r == Uplinks || r == Transports || r == Fetches
}

// IsCPU reports whether the resource is a limit on CPU time.
func (r Resource) IsCPU() bool { return r == Quotas || r == Cores || r == Crowding || r == Threads }

// StandsOut is the factor by which a time or a rate must differ from the usual one to be worth naming.
const StandsOut = 1.25

// Part is one instance of a resource, such as one disk.
type Part struct {
	Workers []int
	Device  string // a disk's directory, or a link's interface
	Drive   *Drive // if the part is a disk
	// Need is the seconds for which the part had to work in each pass, even at its limit.
	Need []float64
	// Work is dsort's bytes or CPU seconds. Foreign is the share of the part's load that other programs caused.
	Work, Foreign float64
	// Reading is the share of a disk's work that was reads.
	Reading float64
}

// Total returns the part's need over all passes.
func (p Part) Total() float64 { return vec.Sum(p.Need) }

// newPart returns a part whose need in each pass lies between zero and the length of that pass.
func (c *Cluster) newPart(workers []int, need func(pass int) float64) Part {
	p := Part{Workers: workers, Need: make([]float64, len(c.Passes))}
	for i, pass := range c.Passes {
		if seconds := need(i); seconds > 0 {
			p.Need[i] = min(seconds, pass.Seconds)
		}
	}
	return p
}

// Parts returns the parts of each resource.
func (c *Cluster) Parts() (all [Resources][]Part) {
	for _, n := range c.Nodes {
		for _, d := range n.Drives {
			if p := c.DiskPart(n, d); p.Work > 0 {
				all[Disks] = append(all[Disks], p)
			}
		}
		if p := c.storePart(n); p.Work > 0 {
			all[Stores] = append(all[Stores], p)
		}
		all[Quotas] = append(all[Quotas], c.quotaPart(n))
		if p, isLimit := c.transportPart(n); isLimit {
			all[Transports] = append(all[Transports], p)
		}
	}
	allowForWaits(all[Disks])
	if c.HasLink() {
		sending := c.sendingRates()
		for _, n := range c.Nodes {
			if !n.linkUnderrated || c.outrunsAProvenLink(n) { // otherwise only the waits for peers can tell of it
				all[Links] = append(all[Links], c.linkPart(n, sending[n]))
			}
			all[Fetches] = append(all[Fetches],
				c.newPart(n.Workers, func(pass int) float64 { return n.Counted[pass].FetchSeconds }))
		}
		all[Paths] = c.pathParts(sending)
		all[Uplinks] = c.uplinkParts()
	}
	all[Cores], all[Crowding] = c.coreParts()
	all[Threads], all[Pauses] = c.workerParts()
	return all
}

// outrunsAProvenLink reports whether a node's link is clearly faster than one whose limit is known. It then shows that
// one to be slow, however much more it could do itself.
func (c *Cluster) outrunsAProvenLink(n *Node) bool {
	return slices.ContainsFunc(c.Nodes, func(other *Node) bool {
		return !other.linkUnderrated && other.link > 0 && n.link > StandsOut*other.link
	})
}
