// Package probe measures the limits of the workers' hardware.
//
// A [Group] runs in the launching process, and calls an [Agent] on each worker's host. All workers take each step at
// once, so the sum of their rates is the limit even where they share a disk or a link.
//
// A disk's step uses direct I/O in requests of 1 MiB, as many at once as raise the disk's rate. It is repeated, each
// round twice as long, until two rounds agree. The network is first tested while it is idle. It is then measured in the
// rounds of package fabric, among all hosts at once, and at one even pace. Whatever seems slow is measured again by
// itself.
package probe
