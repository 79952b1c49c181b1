package mem

import (
	"reflect"
	"sync"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// programPiece is the most of the executable that one page fault may make resident.
const programPiece = 128 << 10

// trimProgram keeps the executable's resident pages within programBytes. Two things would take them far beyond that.
// The libraries' initialisers touch pages that no job needs again. And a fault maps all of a page cache's folio, which
// has up to 2 MiB if the executable was just written, so the whole program soon counts as resident.
//
// Every step is only a hint, so failures are ignored. The pages stay in the page cache.
func trimProgram() {
	for _, m := range programMappings() {
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, m.StartAddr, m.EndAddr-m.StartAddr, unix.MADV_DONTNEED)
	}
}

// programMappings finds the executable's code and constants, and cuts their mappings into pieces.
var programMappings = sync.OnceValue(func() (found []*procfs.ProcMap) {
	self, err := procfs.Self()
	if err != nil {
		return nil
	}
	mappings, _ := self.ProcMaps()
	// The loader never changes code or string constants, so their pages can be read from the file again.
	code, constants := reflect.ValueOf(Alloc).Pointer(), reflect.ValueOf("a constant").Pointer()
	for _, m := range mappings {
		holds := func(address uintptr) bool { return m.StartAddr <= address && address < m.EndAddr }
		if m.Inode == 0 || m.Perms.Write || !holds(code) && !holds(constants) {
			continue
		}
		// A fault stops at the end of a mapping. Marking every second piece makes the kernel split the mapping there,
		// and this mark changes nothing else, since core dumps leave such pages out anyway.
		for at := m.StartAddr; at < m.EndAddr; at += 2 * programPiece {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, at, min(programPiece, m.EndAddr-at), unix.MADV_DONTDUMP)
		}
		found = append(found, m)
	}
	return found
})

// PreferHugePages asks for a mapping to be on huge pages, where the system has them.
func PreferHugePages(b []byte) {
	_ = unix.Madvise(b, unix.MADV_HUGEPAGE) // only a hint
}

func avoidHugePages(b []byte) {
	_ = unix.Madvise(b, unix.MADV_NOHUGEPAGE) // only a hint
}
