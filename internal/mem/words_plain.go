//go:build noasm

package mem

// GetWords returns n words from the Go heap, and a function that leaves them to the collector.
func (*Pool) GetWords(n int) (words []uint64, put func() error, err error) {
	return make([]uint64, n), func() error { return nil }, nil
}
