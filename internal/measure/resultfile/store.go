package resultfile

// StoreCounters is what was asked of an object store.
type StoreCounters struct {
	Read    int64 `json:"read_bytes"`
	Written int64 `json:"written_bytes"`
	// Requests are counted as stores charge for them: HEAD among the Gets, LIST among the Puts, and deletions and
	// aborts among the Others. Retries are those of them that followed a failure.
	Gets    int64 `json:"get_requests"`
	Puts    int64 `json:"put_requests"`
	Others  int64 `json:"other_requests"`
	Retries int64 `json:"retries"`
	// WaitSeconds is how long at least one request was under way.
	WaitSeconds float64 `json:"wait_seconds"`
}

// Requests returns how many there were in all.
func (s StoreCounters) Requests() int64 { return s.Gets + s.Puts + s.Others }

// Add is as that of Counters.
func (s *StoreCounters) Add(other StoreCounters, times float64) {
	s.Read += scaled(other.Read, times)
	s.Written += scaled(other.Written, times)
	s.Gets += scaled(other.Gets, times)
	s.Puts += scaled(other.Puts, times)
	s.Others += scaled(other.Others, times)
	s.Retries += scaled(other.Retries, times)
	s.WaitSeconds += times * other.WaitSeconds
}

// RequestPrices are for a thousand requests each.
type RequestPrices struct {
	Gets float64 `json:"gets"`
	Puts float64 `json:"puts"`
}

// ListPrices are those of S3 Standard in us-east-1, in US dollars.
var ListPrices = RequestPrices{Gets: 0.0004, Puts: 0.005}

// Of returns what some requests cost.
func (p RequestPrices) Of(s StoreCounters) float64 {
	return (p.Gets*float64(s.Gets) + p.Puts*float64(s.Puts)) / 1000
}
