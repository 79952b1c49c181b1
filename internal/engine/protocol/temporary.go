package protocol

import "github.com/dsort/dsort/netshuffle"

// These become string types of their own.
type (
	Transport   = netshuffle.Transport
	Compression = netshuffle.Compression
)
