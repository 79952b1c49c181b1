// Package mem keeps a process within its memory budget. Records and buffers live outside the Go heap, where memory is
// page-aligned and leaves the process the moment it is freed, so that one phase can hand all of it to the next.
//
// The program and the Go heap get 23 MB and 1/32 of the budget. The list of input files and the shuffle come next, and
// tasks and runs in memory get the rest. Sorts and merges never run at once on one worker, so each has the whole of
// that rest. A mapped input counts against it. Tasks pass their buffers on through a pool, since the kernel must clear
// every fresh page.
package mem
