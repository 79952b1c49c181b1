//go:build !linux || noasm || !(amd64 || arm64)

package disk

import "os"

// queue leaves all direct I/O to blocking calls, each on a thread of its own.
type queue struct{}

func queueOf(Volume) *queue { return nil }

func (*queue) move(*os.File, Direction, []byte, int64) (moved int, err error) { return 0, nil }

func (*queue) sync(f *os.File) error { return f.Sync() }
