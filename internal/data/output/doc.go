// Package output publishes files or objects. Each gets its name only when it is whole, and a set of them becomes a
// job's result only when all are there.
//
// # Replacing a result
//
// New partitions wait in a hidden directory or prefix, until all writers have taken each [Step].
//
// From the marking on, a first signal does not stop the job. From the clearing on, a failure removes nothing, and the
// next job keeps all files until its own result is complete. A process removes only files that still have the size and
// time that the master has on record, so hosts can share a directory on a file server whose locks do not reach other
// hosts.
//
// # Permissions
//
// A file that replaces another gets that file's permissions. An output loses each right of the group and of others that
// any input file lacks, or that a directory among the inputs keeps from them. Rights that only an input's group has
// pass only to an output of the same group.
package output
