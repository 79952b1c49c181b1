// Package mrjob runs MapReduce jobs on the cluster's engine.
//
// A map task reads some splits, groups what the job emits in a table, and spills the table as runs. A reduce task
// merges one partition of every run, and hands the job each key with its values. For output in total order, sample
// tasks come first.
//
// The job's own code may panic, or stall for ever. It therefore runs on goroutines of its own, which
// an attempt can abandon.
//
// A map task takes many consecutive splits of one disk, and reads ahead of the job's code. The tasks of all disks run
// side by side. In a large job the first tasks are long and the last are short, which evens out the workers. A task's
// table grows as far as its share of the memory allows, and is then sorted by partition and key. A run stays in memory
// if there is room.
package mrjob
