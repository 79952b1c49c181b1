package sched

import (
	"iter"
	"maps"
	"slices"
)

// pageBits of an attempt's id give its place in a page.
const pageBits = 6

// Table holds a value for each attempt that is under way. The zero Table is empty.
//
// Attempts with neighbouring ids start and end at about the same time, so they share a page. With tens of thousands of
// attempts under way, a plain map would miss the processor's cache on nearly every message.
type Table[T any] struct {
	pages map[AttemptID]*page[T] // by id, less its low bits
}

type page[T any] struct {
	count  int
	values [1 << pageBits]*T
}

func (p *page[T]) at(id AttemptID) **T { return &p.values[id&(1<<pageBits-1)] }

// Get returns an attempt's value, or nil.
func (t *Table[T]) Get(id AttemptID) *T {
	if p := t.pages[id>>pageBits]; p != nil {
		return *p.at(id)
	}
	return nil
}

// Put sets an attempt's value, which is not nil.
func (t *Table[T]) Put(id AttemptID, value *T) {
	p := t.pages[id>>pageBits]
	if p == nil {
		if t.pages == nil {
			t.pages = map[AttemptID]*page[T]{}
		}
		p = &page[T]{}
		t.pages[id>>pageBits] = p
	}
	if *p.at(id) == nil {
		p.count++
	}
	*p.at(id) = value
}

// Delete removes an attempt's value, if there is one.
func (t *Table[T]) Delete(id AttemptID) {
	p := t.pages[id>>pageBits]
	if p == nil || *p.at(id) == nil {
		return
	}
	*p.at(id) = nil
	if p.count--; p.count == 0 {
		delete(t.pages, id>>pageBits)
	}
}

// All yields the values in the order of their ids. The caller may delete values meanwhile.
func (t *Table[T]) All() iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for _, key := range slices.Sorted(maps.Keys(t.pages)) {
			p := t.pages[key]
			for i := 0; p != nil && i < len(p.values); i++ {
				if p.values[i] != nil && !yield(p.values[i]) {
					return
				}
			}
		}
	}
}
