//go:build !linux

package master

import "syscall"

// sharePort does nothing where the newest listener cannot ask for all connections.
func sharePort(syscall.RawConn, int) error { return nil }
