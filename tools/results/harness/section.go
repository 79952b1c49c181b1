// Package harness times commands under equal conditions, for one section of RESULTS.md at a time.
package harness

const (
	mb = 1_000_000
	gb = 1000 * mb
)

// Section is one part of the page, which can be measured alone.
type Section struct {
	Name, Title string
	Disk        int64 // the most that it has on the disk at once, at full size
	Measure     func(*Lab, *Sheet) error
}
