package ledger

// maxSlab bounds the values that are made ahead of need.
const maxSlab = 1024

// Slab makes values that last as long as the job, many in one allocation. The collector takes far longer over a million
// small objects than over a thousand large ones. The zero Slab is ready for use.
type Slab[T any] struct {
	free []T
	made int
}

// New returns a pointer to a zero value.
func (s *Slab[T]) New() *T {
	if len(s.free) == 0 {
		s.free = make([]T, min(s.made+1, maxSlab))
		s.made += len(s.free)
	}
	value := &s.free[0]
	s.free = s.free[1:]
	return value
}
