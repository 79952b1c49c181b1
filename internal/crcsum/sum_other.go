//go:build !amd64 || noasm

package crcsum

func sum(records []byte, size int) uint64 { return sumGo(records, size) }
