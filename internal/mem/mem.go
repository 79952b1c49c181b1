package mem

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// Alloc returns size zeroed bytes, on huge pages where the system has them.
func Alloc(size int) ([]byte, error) {
	if size == 0 {
		return nil, nil
	}
	b, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, fmt.Errorf("cannot allocate %d bytes: %w; lower --memory", size, err)
	}
	PreferHugePages(b)
	return b, nil
}

// Free releases a whole allocation or file mapping.
func Free(b []byte) error {
	if len(b) == 0 {
		return nil
	}
	return unix.Munmap(b)
}
