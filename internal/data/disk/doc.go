// Package disk makes every call to a file system. Each goes through an [FS], which bypasses the page cache when the
// job is cold, counts what each device moves, notices a device that stalls, and lets tests inject faults.
package disk
