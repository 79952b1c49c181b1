//go:build noasm

package mem

// AllocWords returns n words from the Go heap, and a function that leaves them to the collector.
func AllocWords(n int) (words []uint64, free func() error, err error) {
	return make([]uint64, n), func() error { return nil }, nil
}
