// Package input reads a job's input. It lists files or objects, refuses those that are not what the job needs, loads
// ranges of them, and notices when one has changed.
package input
