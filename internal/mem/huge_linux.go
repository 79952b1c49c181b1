package mem

import "golang.org/x/sys/unix"

// PreferHugePages asks for a mapping to be on huge pages, where the system has them.
func PreferHugePages(b []byte) {
	_ = unix.Madvise(b, unix.MADV_HUGEPAGE) // only a hint
}
