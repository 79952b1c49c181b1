// Package scratch keeps the private directories of a process. The next process removes those of a dead one.
package scratch
