// Package hardware sets a trial's counts against the probed limits of its disks, links and cores.
//
// [New] arranges the workers' counts by host and by pass. [Cluster.Parts] then says for how long each disk, link or
// set of cores had to work, and [Cluster.Bound] gives the least time that the hardware allows.
//
// # The bound
//
// The median host sets the bound, with an even share of the input. So a slow host, uneven input and runs on disk all
// show as lost time. A link counts with its fastest transport and the bytes that are left after compression, and
// loopback is no link. An uplink adds a term of its own. An object store's rates stand for the disks', and its bytes
// count against the link that they pass. In a warm trial, cached input counts at the rate of a copy in memory, and
// output that is not synced at that of a copy in the page cache.
//
// A probed rate is no limit if the job beat it by over a tenth, or if the cores set it. Such a part is judged by
// dsort's waits, and the trial has a bound only if the other parts prove one that is nearly as high.
//
// # The choice of a transport
//
// QUIC is taken to cost 3.3 CPU seconds for each GB, and may have 3/8 of the cores, since the sort needs the rest. A
// probed rate near a physical or an Ethernet speed counts as that speed, so that noise does not decide. No link counts
// as faster than the median one, and the host with the fewest cores for its link decides.
package hardware
