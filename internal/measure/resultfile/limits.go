package resultfile

// Limits is one worker's rates in bytes per second, measured while all the other workers were measured
// too. So their sum is the cluster's limit even where hardware is shared. Zero is unknown.
type Limits struct {
	DiskRates
	CacheCopy float64 `json:"cache_copy"` // from file to file within the page cache
	Memory    float64 `json:"memory_copy"`
	QUIC      float64 `json:"quic"` // received, all to all
	TCP       float64 `json:"tcp"`
	TLS       float64 `json:"tls"`
	// TCPSend is what the worker sent, where TCP is what it received. TCPEven is what it received when all its peers
	// had to keep the pace of the slowest. With two or three hosts, that is the best of up to four rounds.
	TCPSend float64 `json:"tcp_send,omitempty"`
	TCPEven float64 `json:"tcp_even,omitempty"`
	// Compute is how fast one thread draws random bytes while it has a core.
	Compute float64 `json:"compute,omitempty"`
	// StoreGet and StorePut are present if an object store was probed.
	StoreGet float64 `json:"store_get,omitempty"`
	StorePut float64 `json:"store_put,omitempty"`
	// NoDevice says that the bytes behind the disk rates were not seen to pass a device, as on tmpfs.
	NoDevice bool `json:"no_device,omitempty"`
	// NoLink says that some of the peers behind the transports' rates were pods on the worker's own node.
	NoLink bool `json:"no_link,omitempty"`
	// LinkCPUBound says that the cores, and not the link, set the fastest transport's rate. The link may carry more.
	LinkCPUBound bool `json:"link_cpu_bound,omitempty"`
	// LocalStore says that the bytes behind the store's rates were not seen to cross a link.
	LocalStore bool `json:"local_store,omitempty"`

	Disks      []DiskLimits `json:"disks,omitempty"`
	Paths      []PathLimit  `json:"paths,omitempty"`
	Unsteady   []Unsteady   `json:"unsteady,omitempty"`
	Uplink     *Uplink      `json:"uplink,omitempty"`
	LinkErrors LinkErrors   `json:"link_errors,omitzero"`
	// Only the first worker of each host has Obstacles and Arrivals.
	Obstacles []Obstacle `json:"obstacles,omitempty"`
	Arrivals  []Arrivals `json:"arrivals,omitempty"`
}

// DiskRates is what one disk, or several together, can do.
type DiskRates struct {
	DiskRead  float64 `json:"disk_read"`
	DiskWrite float64 `json:"disk_write"`
	DiskMixed float64 `json:"disk_mixed"` // bytes read plus bytes written, both at once
}

// Add adds other to r.
func (r *DiskRates) Add(other DiskRates) {
	r.DiskRead += other.DiskRead
	r.DiskWrite += other.DiskWrite
	r.DiskMixed += other.DiskMixed
}

// DiskLimits is one disk's rates while the worker's other disks were measured too.
type DiskLimits struct {
	Path string `json:"path"`
	ID   string `json:"id"` // the same for all workers that share the disk
	DiskRates
	// ReadAlone and WriteAlone are the disk's best rates while the worker's other disks were idle.
	ReadAlone  float64 `json:"read_alone,omitempty"`
	WriteAlone float64 `json:"write_alone,omitempty"`
}

// Unsteady is a rate that did not hold while it was probed. The last rate counts as the limit.
type Unsteady struct {
	Measure string  `json:"measure"`
	First   float64 `json:"first"`
	Last    float64 `json:"last"`
	// Burst says that the rate started high and fell, rather than that it wandered.
	Burst bool `json:"burst,omitempty"`
}

// Link returns what the link carried, whichever transport reached that.
func (l Limits) Link() float64 { return max(l.TCP, l.TLS, l.QUIC) }

// Transport returns the field that holds a transport's rate. For an unknown name it returns a spare zero.
func (l *Limits) Transport(name string) *float64 {
	switch name {
	case "quic":
		return &l.QUIC
	case "tcp":
		return &l.TCP
	case "tls":
		return &l.TLS
	}
	return new(float64)
}

// Probed returns the worker's limits, which are all unknown if it has none.
func (w Worker) Probed() Limits {
	if w.Limits == nil {
		return Limits{}
	}
	return *w.Limits
}
