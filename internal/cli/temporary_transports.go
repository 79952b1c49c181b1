package cli

import "github.com/dsort/dsort/netshuffle"

// Transports is netshuffle.AllTransports.
var Transports = netshuffle.AllTransports()
