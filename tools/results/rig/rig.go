// Package rig builds simulated hosts out of Linux namespaces, with slow disks and shaped links.
package rig

const (
	mb = 1_000_000
	gb = 1000 * mb
)
