package protocol

import (
	"github.com/dsort/dsort/internal/hostaddr"
	"github.com/dsort/dsort/netshuffle"
)

// These have moved to package hostaddr.
var (
	AddressesOn   = hostaddr.On
	PublicAddress = hostaddr.Public
	Addresses     = hostaddr.All
	ListenHost    = hostaddr.ListenHost
	PeerAddress   = hostaddr.PeerAddress
)

// These become string types of their own.
type (
	Transport   = netshuffle.Transport
	Compression = netshuffle.Compression
)
