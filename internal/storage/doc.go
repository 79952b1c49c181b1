// Package storage is how a job reaches files and objects. It lists and reads inputs, keeps scratch directories,
// and publishes outputs, which get their names only when they are whole. Every operation goes through
// an [FS], which bypasses the page cache when the job is cold, and where tests can inject faults.
package storage
