// Package netshuffle moves byte ranges between the nodes of a job, over QUIC,
// TLS or TCP, compressed where that is faster.
//
// Receivers pull: they ask for bounded ranges, into buffers that they already
// hold, so a slow one only slows its senders. Only holders of the token can
// connect. The package does not checksum data; callers do, end to end.
//
// A peer is named by its host:port. One that is on several networks is named by
// an address on each, joined by commas, and calls to it are spread over them.
//
// # Links
//
// A link is one authenticated byte stream that carries one request at a time. Calls borrow links from a pool, which
// dials on demand. Every link starts with a mutual TLS 1.3 handshake, for which both ends derive one Ed25519 key from
// the token. No dates are checked, so clocks may differ. Over QUIC, a link is one stream of a connection of its own.
// Over TCP, it goes on in the clear after the handshake: requests and indexes are signed, and the data is neither
// encrypted nor signed.
//
// A node uses as many links at once as it has threads, divided among its peers, and at least 2 for each peer over QUIC
// and 4 otherwise. If the host's link speed is known, it stops at two links for each Gbit/s, or at 8. A call to a peer
// with several addresses takes the address with the fewest calls under way.
//
// # Pacing
//
// When every node pulls from every other, queues overflow, some flows stall, and the merges that wait for those flows
// leave links idle. So the receiver gives each reply an allowance of 64 KiB to 4 MiB, and a sender that has used it up
// pauses until it gets the next. Requests stay whole, so the sender's disk reads stay large. An allowance doubles while
// bytes arrive, and halves when it takes long and the sender reports lost packets.
//
// # Memory
//
// The node's memory is divided at the start. A quarter is set aside for disk reads. Of the rest, a quarter holds the
// codecs' state, a quarter each way holds transfers, and an eighth each way holds open links. When a part runs out,
// calls wait. Kernel socket buffers are not counted.
//
// A handshake costs as much CPU time as some 400 KB over QUIC, so a node tries to keep a link open to each peer and
// from each peer. Links take the memory for that from reads, and then from transfers. If the links still do not fit,
// both ends close the youngest idle link. A fixed set of links thus stays open, and only the remaining peers pay for a
// handshake with each request.
//
// Frames, reads and bursts of packets borrow their buffers from bytebufferpool. That library bounds nothing, so the
// budget limits how many buffers are out at once. An uncompressed frame needs none, since its bytes go straight to or
// from their place.
//
// # Copies
//
// Over TCP, a file is sent by sendfile, and nothing is copied in user space. TLS copies a byte twice each way: once in
// crypto/tls, and once so that a system call can move 256 KiB. QUIC copies it three times each way: twice in quic-go,
// and once to join packets into a burst or to cut a burst into packets.
//
// # Faults
//
// A peer may stall for the timeout without an error. After that the call fails, and the next call dials again. A call
// whose idle link has been closed moves to a new link. Packets that were lost on the way are counted apart from those
// for which the receiver had no room, since only the former say anything about the network.
package netshuffle
