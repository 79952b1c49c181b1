// Package journal keeps a master's decisions in a directory, so that another master can resume the job.
//
// Each master has an epoch, and appends to a file of its own: journal.1, journal.2, and so on. Making the next file
// fences the master before. A master writes a decision, syncs it, and then looks for a successor's file before it acts.
// A successor makes its file before it reads. So whatever a master has acted on, its successor knows.
//
// A master locks its file, and touches it several times a second. If the next master sees the same locks, a free lock
// tells it at once that the master before is dead. Otherwise, or if that master is only stopped, the next master waits
// until the file has gone untouched for a timeout.
//
// # Format
//
// A line is the CRC-32C of a JSON object in hexadecimal, a space, and that object:
//
//	160fc04e {"synced":true}
//
//	header, follows     the version, which is 1, and how many bytes of each earlier file count
//	command, port       the job's id and arguments, where their paths lead, and where the master listens
//	plan                the workers, the input and the tasks; synced before the output is touched
//	life, lost, fault   who joined, who left, and what failed
//	share               what a stage's tasks have in common, such as the splitters; synced before they start
//	result              a finished task, with the digest of its input or of its partition
//	whole, over         the output is in place; the journal is being removed
//	synced              all lines above were on the disk
//
// The results of the runs are synced before the merges start, and a result that commits a partition is synced before
// its worker hears of it. Decisions that are made during one sync share the next. A bad line before the last sync is
// damage. A torn line after it is dropped, since nothing was done on its strength. Every later release reads version 1.
// The journals of cf02df0 have no digests of partitions, so their jobs make all partitions again.
package journal
