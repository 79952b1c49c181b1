// Package input gives a job its input, from files or from objects. It lists them, refuses those that are not what the
// job needs, loads ranges of them, and notices when one has changed.
package input
