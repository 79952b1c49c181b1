// Package harness times commands under equal conditions, for one section at a time.
package harness

const (
	mb = 1_000_000
	gb = 1000 * mb
)

// Section is a set of measurements that can be made alone.
type Section struct {
	Name    string
	Kind    Kind
	Disk    int64 // the most that it has on the disk at once, at full size
	Measure func(*Lab, *Sheet) error
}

// Kind says which make target measures a section.
type Kind string

const (
	// Speed sections are those of "make results". Together they take under an hour.
	Speed Kind = "speed"
	// A Proof counts how often dsort is wrong. Each has its own "make prove-NAME".
	Proof Kind = "proof"
	// Target sections guide the work on dsort, and are not on the page. "make targets" measures them.
	Target Kind = "target"
)
