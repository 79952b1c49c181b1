// Package aio does direct I/O through Linux's asynchronous interface. Elsewhere, and with the noasm tag, every Queue is
// nil.
package aio

// Slots is how many requests a queue holds. One that finds no slot blocks a thread.
const Slots = 256

// Op is a read or a write.
type Op uint16

// These have the kernel's numbers.
const (
	Read  Op = 0
	Write Op = 1
)
