// Package disk makes every call to a file system. Each goes through an [FS], which bypasses the page cache when the
// job is cold, counts what each device moves, notices a device that stalls, and lets tests inject faults.
//
// A cold file is read and written by direct I/O. Where a file system lacks that, pages are written back and evicted
// behind the cursor, which costs far more CPU time.
//
// A device's depth is how many requests it is given at once. It starts at 4, and doubles up to 128 for as long as that
// raises the device's rate by a quarter. An array behind one mount thus gets the depth of all its drives. On local file
// systems, each device has a queue in Linux's asynchronous I/O interface, so a request holds no thread. Containers
// allow that interface, where many forbid io_uring.
//
// A device has stalled if a call has waited for the timeout, and in all that time it has finished no other call and no
// bytes that the kernel counts. On NFS and FUSE, any wake-up of the waiting thread is progress. A call cannot be
// cancelled and may yet write to its buffer, so a stall ends a worker's incarnation and not only a task.
package disk
