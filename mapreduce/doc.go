// Package mapreduce runs your own MapReduce job on dsort's scheduler, shuffle and merge.
//
// A program describes a [Job] and calls [Main]. It then has the command line of "dsort mr":
//
//	prog INPUT... -o DIR                               in one process
//	prog INPUT... -o DIR --workers 4                   on 4 worker processes of this host
//	prog INPUT... -o DIR --hosts LIST                  on other hosts, by ssh; or with --slurm
//	prog INPUT... -o DIR --workers 40 --listen :7000   as the master of a cluster
//	prog worker HOST:7000                              as one of its workers
//
// A job's functions run on several goroutines at once, and may be called again for the same input
// when a task fails, is slow, or loses its worker. Only one attempt's results count. An error or a
// panic fails the attempt, and the fourth failure of a task fails the job.
//
// Byte slices that a function is given are valid only until it returns or takes the next from the
// same iterator. Those that it emits are copied at once.
//
// # Flags
//
// [Job.Flags] is any flag.FlagSet, which the program must not parse itself. Users give its flags only to the master,
// with two dashes. Each worker gets them when it joins, so read them in the job's functions and not in main.
//
//   - A worker repeats the master's calls of Set, once and in order. An error of Set is bad usage on the master.
//   - A flag that is not given has the master's default, even one that comes from the clock or the environment, if it
//     is a flag.Getter whose Set accepts its String. Any other value keeps each process's own default.
//   - A path is passed as it is, so make it absolute for other hosts.
//   - A name that the program has already, such as workers or state, is an error.
//
// # Counters
//
// A [Counter] is a named int64, whose total appears in the report and in the result file. Each task counts once,
// however often it runs, and the sample of [Job.TotalOrder] adds nothing. Combine and Partition have no counters, since
// how often they run depends on the memory. A job that is resumed may call [Job.Finish] a second time.
//
// # Partitions
//
// [Job.Partition] must give the same answer in every process, which rules out hash/maphash. Each reduce task asks it
// again about some keys, and another answer fails the job. That finds a random seed, but not a function that is
// unsteady for only a few keys.
//
// With [Job.TotalOrder], the order is always exact, and only the evenness of the files is an estimate. The sample evens
// out the bytes that Map emits, or the distinct keys if the job has a Combine. A file that cannot be cut is mapped
// whole if it is sampled at all. Keys with the same first 1,024 bytes share an output file.
//
// # Speed and memory
//
// A Combine matters most for speed. Keys of up to 15 bytes with values of up to 13 take the fastest path.
//
// About a quarter of --memory is Go heap, which holds what the job's functions allocate. If they need more, the
// collector slows the process down, and then the process passes its budget. Under a tight ulimit -v, set
// MALLOC_ARENA_MAX=1 or build with CGO_ENABLED=0, since glibc reserves 64 MB for each thread.
package mapreduce
