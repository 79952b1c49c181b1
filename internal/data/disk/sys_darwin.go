package disk

import (
	"errors"
	"math"
	"os"

	"golang.org/x/sys/unix"
)

func openDirect(path string, access int) (*os.File, error) {
	f, err := os.OpenFile(path, access|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	if _, err := unix.FcntlInt(f.Fd(), unix.F_NOCACHE, 1); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

func openUnnamed(string, os.FileMode) (*os.File, error) { return nil, errors.ErrUnsupported }
func LinkUnnamed(*os.File, string) error                { return errors.ErrUnsupported }
func populateAtOnce([]byte) error                       { return errors.ErrUnsupported }
func populateForWriting([]byte) error                   { return errors.ErrUnsupported }
func allocate(*os.File, int64, int64) error             { return errors.ErrUnsupported }
func deallocate(*os.File, int64, int64) error           { return errors.ErrUnsupported }
func writeBack(*os.File, int64, int64, bool) error      { return errors.ErrUnsupported }
func dropCache(*os.File, int64, int64) error            { return errors.ErrUnsupported }

// ReadsAreRandom turns the kernel's read-ahead off.
func (f *File) ReadsAreRandom() {
	_, _ = unix.FcntlInt(f.OS.Fd(), unix.F_RDAHEAD, 0) // only a hint
}

func renameExclusive(from, to string) error { return unix.RenamexNp(from, to, unix.RENAME_EXCL) }

func blockSize(stat *unix.Statfs_t) int64 { return int64(stat.Bsize) }

func fileSystemName(stat *unix.Statfs_t) string { return unix.ByteSliceToString(stat.Fstypename[:]) }

func faultsToFill([]byte) int { return math.MaxInt }

func revalidate(string) {}

func threadID() int { return 0 }
