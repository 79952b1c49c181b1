// Package master leads a job's workers through its tasks.
//
// One goroutine owns the job. It hands each message and each tick to the roster and the scheduler of package sched, and
// carries out what they ask for. It reaches the workers only by posting frames, and the disks only through the journal
// and the shared storage. So the simulator in this package's tests runs the same code on a simulated cluster.
//
// Each worker has one mutual-TLS stream of messages to the master, in place of calls. That keeps their order, needs no
// resending, and reports a death at once. A worker that dsort starts reaches the master through its agent, so whoever
// can start a process can run a job.
//
// Every worker gets the same number of partitions. The splitters make those even, so the master needs no sizes, and
// keeps only O(runs + partitions). A slice that a worker has copied early is only a cache, of which the master need not
// know.
package master
