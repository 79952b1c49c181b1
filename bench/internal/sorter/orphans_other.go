//go:build !linux

package sorter

// adoptOrphans does nothing here, so a process that leaves the shell's group goes unseen.
func adoptOrphans() error { return nil }
