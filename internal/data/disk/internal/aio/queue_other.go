//go:build !linux || noasm || !(amd64 || arm64)

package aio

import "os"

// Queue leaves all direct I/O to blocking calls, each on a thread of its own.
type Queue struct{}

func QueueOf(uint64, string) *Queue { return nil }

func (*Queue) Move(*os.File, Op, []byte, int64) (moved int, err error) { return 0, nil }

func (*Queue) Sync(f *os.File) error { return f.Sync() }
