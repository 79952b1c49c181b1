package gensort

import (
	"math/rand/v2"
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

// fenced returns a page of random bytes between two pages that fault when read.
func fenced(t *testing.T) []byte {
	size := os.Getpagesize()
	pages, err := unix.Mmap(-1, 0, 3*size, unix.PROT_NONE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Munmap(pages) })
	page := pages[size : 2*size]
	if err := unix.Mprotect(page, unix.PROT_READ|unix.PROT_WRITE); err != nil {
		t.Fatal(err)
	}
	_, _ = rand.NewChaCha8([32]byte{1}).Read(page)
	return page
}

func TestSumMatchesItsTwinAndStaysInBounds(t *testing.T) {
	page := fenced(t)
	for length := range 1000 {
		for _, records := range [][]byte{page[:length], page[len(page)-length:]} {
			for _, size := range []int{99, 100, 101} {
				if got, want := sumCRCs(records, size), sumCRCsGo(records, size); got != want {
					t.Fatalf("%d bytes of %d-byte records: %x, want %x", length, size, got, want)
				}
			}
		}
	}
}

// A CRC is affine, so being right on zeros and on every single bit is being right on everything.
func TestEveryBitOfARecord(t *testing.T) {
	for bit := range 801 {
		record := make([]byte, 101)
		record[bit/8] = 1 << (bit % 8)
		if got, want := sumCRCs(record[:100], 100), sumCRCsGo(record[:100], 100); got != want {
			t.Errorf("bit %d: %x, want %x", bit, got, want)
		}
	}
}
