package mem

import (
	"errors"
	"sync"

	"github.com/dsort/dsort/internal/parallel"
)

const (
	// classStep is the granularity of a pool's sizes, so that buffers of nearly one size can stand in for each other.
	classStep = 64 << 10
	// HugePage is the size of a huge page on the usual systems.
	HugePage = 2 << 20
)

// Pool lends memory that it has lent before. The kernel must clear every fresh page, which costs more than sorting the
// records in it. A pool keeps spare buffers only as far as they fit within its limit beside those that are lent.
//
// The zero value has a limit of zero, and so keeps nothing. A nil Pool may be used, and keeps nothing either.
type Pool struct {
	mu    sync.Mutex
	limit int
	held  int // lent, reserved or spare
	// spare has the longest unused buffer first. The length of each is its class.
	spare [][]byte
}

// SetLimit sets the most bytes that spare buffers may bring the pool up to.
func (p *Pool) SetLimit(bytes int64) {
	if p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.limit = int(bytes)
	}
}

// Get returns size bytes that start at a page, and hold anything. The same slice must be given to Put.
func (p *Pool) Get(size int) ([]byte, error) {
	if p == nil || size == 0 {
		return Alloc(size)
	}
	class := parallel.RoundUp(size, classStep)
	if b := p.takeSpare(class); b != nil {
		return b[:size], nil
	}
	err := p.Reserve(class)
	var b []byte
	if err == nil {
		b, err = allocAligned(class)
	}
	if err != nil {
		p.Release(class)
		return nil, err
	}
	return b[:size], nil
}

// takeSpare prefers the buffer that was used last, since it may still be in the CPU's cache.
func (p *Pool) takeSpare(class int) []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i := len(p.spare) - 1; i >= 0; i-- {
		if b := p.spare[i]; len(b) == class {
			p.spare = append(p.spare[:i], p.spare[i+1:]...)
			return b
		}
	}
	return nil
}

// Put takes back what Get has lent.
func (p *Pool) Put(b []byte) error {
	if p == nil || len(b) == 0 {
		return Free(b)
	}
	p.mu.Lock()
	p.spare = append(p.spare, b[:parallel.RoundUp(len(b), classStep)])
	p.mu.Unlock()
	return p.shrink(false)
}

// Reserve makes room for memory that does not come from the pool, such as a mapped file. Even after an error, the bytes
// count until they are given to Release.
func (p *Pool) Reserve(bytes int) error {
	if p == nil {
		return nil
	}
	p.Release(-bytes)
	return p.shrink(false)
}

// Release undoes Reserve.
func (p *Pool) Release(bytes int) {
	if p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.held -= bytes
	}
}

// Trim frees all spare buffers.
func (p *Pool) Trim() error {
	if p == nil {
		return nil
	}
	return p.shrink(true)
}

// shrink frees spare buffers: all of them, or enough to come within the limit.
func (p *Pool) shrink(all bool) (err error) {
	var surplus [][]byte
	p.mu.Lock()
	for len(p.spare) > 0 && (all || p.held > p.limit) {
		surplus = append(surplus, p.spare[0])
		p.held -= len(p.spare[0])
		p.spare = p.spare[1:]
	}
	p.mu.Unlock()
	for _, b := range surplus {
		err = errors.Join(err, Free(b[:cap(b)]))
	}
	return err
}

// allocAligned is like Alloc, but wastes no huge page on a start that is out of line. Linux aligns a mapping only if it
// has a whole number of huge pages, so the result has more capacity than length. That rest never becomes resident.
func allocAligned(size int) ([]byte, error) {
	if size < HugePage {
		return Alloc(size)
	}
	b, err := Alloc(parallel.RoundUp(size, HugePage))
	if err != nil {
		return nil, err
	}
	avoidHugePages(b[size/HugePage*HugePage:])
	return b[:size], nil
}
