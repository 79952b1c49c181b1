package resultfile

import "github.com/dsort/dsort/internal/measure/meter"

// RequestPrices are for a thousand requests each.
type RequestPrices struct {
	Gets float64 `json:"gets"`
	Puts float64 `json:"puts"`
}

// ListPrices are those of S3 Standard in us-east-1, in US dollars.
var ListPrices = RequestPrices{Gets: 0.0004, Puts: 0.005}

// Of returns what some requests cost.
func (p RequestPrices) Of(s meter.StoreCounters) float64 {
	return (p.Gets*float64(s.Gets) + p.Puts*float64(s.Puts)) / 1000
}
