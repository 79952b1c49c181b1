package netshuffle

import (
	"slices"

	"github.com/dsort/dsort/netshuffle/internal/link"
)

// Transport names the protocol between nodes. All nodes of a job use the same one.
type Transport string

// The transports.
const (
	QUIC Transport = "quic" // encrypted
	TLS  Transport = "tls"  // encrypted, over TCP, for a fraction of QUIC's CPU time
	TCP  Transport = "tcp"  // requests and indexes are authenticated; data goes in the clear, by sendfile
)

// driver is all that a node knows about a transport.
type driver struct {
	name   Transport
	listen func(link.Config) (link.Endpoint, error)
	// linkMemory is what one end of an idle link holds. transferMemory is what a transfer needs beside its frame
	// and its window.
	linkMemory, transferMemory int
	// windowed says that a transfer holds a receive window on the Go heap, at each end.
	windowed bool
	// overlap is how many transfers from one peer hide each other's round trips. More of them cost TCP nothing, but
	// make each of QUIC's connections less efficient.
	overlap int
}

// drivers has a row for each transport, the default first. The command line and the tests take their lists from it.
var drivers = []driver{
	{name: QUIC, listen: link.ListenQUIC, linkMemory: 96 << 10, windowed: true, overlap: 2},
	{name: TLS, listen: link.ListenTLS, linkMemory: 48 << 10, transferMemory: link.BatchSize, overlap: 4},
	{name: TCP, listen: link.ListenTCP, linkMemory: 24 << 10, overlap: 4},
}

// AllTransports returns every Transport, the default first.
func AllTransports() (all []Transport) {
	for _, d := range drivers {
		all = append(all, d.name)
	}
	return all
}

// driver must be called only on one of AllTransports.
func (t Transport) driver() driver { return drivers[slices.Index(AllTransports(), t)] }
