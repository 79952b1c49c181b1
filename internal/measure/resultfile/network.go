package resultfile

// PathLimit is what a worker received from one host, in a round in which no host sent to more than one other.
type PathLimit struct {
	From string  `json:"from"` // the Host.Address of a peer
	Rate float64 `json:"rate"`
	// Round counts from 1, and is the same for the paths that were measured together.
	Round int `json:"round,omitempty"`
	// CPUBound says that the cores at one end were used up, so the path may carry more.
	CPUBound bool `json:"cpu_bound,omitempty"`
	// Networks divides Rate among the worker's networks, if it has several.
	Networks []NetworkRate `json:"networks,omitempty"`
}

// NetworkRate is what a worker received on one of its networks.
type NetworkRate struct {
	Via  string  `json:"via"` // the worker's own interface
	Rate float64 `json:"rate"`
}

// Uplink is a limit that a group of hosts shares on its way to the other hosts.
type Uplink struct {
	// Group counts from 1, and is the same for the hosts behind one uplink.
	Group int     `json:"group"`
	Rate  float64 `json:"rate"` // of the whole group, in the slower direction
}

// Obstacle is a TCP connection to a peer that did not work.
type Obstacle struct {
	To  string `json:"to"`  // the Host.Address of a peer
	Via string `json:"via"` // the worker's own interface
	// FullSize says that small packets passed both ways, and the peer's full-size packets did not arrive.
	FullSize bool `json:"full_size,omitempty"`
}

// Arrivals counts the UDP packets that came from one host while the network was idle.
type Arrivals struct {
	From string `json:"from"` // the Host.Address of a peer
	Via  string `json:"via"`  // the worker's own interface
	// Sent and Arrived count small packets.
	Sent    int `json:"sent"`
	Arrived int `json:"arrived"`
	// NoFullSize says that none of the packets arrived which were as large as the sender's interface allows.
	NoFullSize bool `json:"no_full_size,omitempty"`
}

// LinkErrors is what a host's network cards have counted since they were started.
type LinkErrors struct {
	DamagedFrames  int64 `json:"damaged_frames"`  // that arrived with a wrong CRC
	CarrierChanges int64 `json:"carrier_changes"` // each time that a link went down or came up
}
