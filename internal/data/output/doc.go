// Package output publishes files or objects. Each gets its name only when it is whole, and a set of them becomes a
// job's result only when all are there.
package output
