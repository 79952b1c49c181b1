//go:build !linux

package parallel

// CalmMonitor does nothing outside Linux.
func CalmMonitor() {}
