// Package link carries the shuffle's messages between two nodes, over an authenticated byte stream.
//
// Each transport is an Endpoint. To add one, write its Listen function beside ListenTCP, and give it a row in
// netshuffle's table of drivers. The gate, which bounds the accepted links, and the messages serve every transport.
//
// # Messages
//
// The ALPN name dsort-shuffle/3 is the protocol's version. Numbers are little-endian.
//
//	request  verb:1  count:1  group:4  allowance:4  count x (blob:8 offset:8 length:4)  signature:32
//	frame    kind:1  method:1  stride:2  size:4  wire size:4  payload
//	reply    Wait, Data, Index, Loss or Pause frames, then End or Failure
//	ack      mark:1  overflow:1  allowance:4    from the receiver, after Pause, End or Failure
//
// These rules hold:
//
//   - The verbs are ping, index and ranges. Data frames fill the ranges in order, and only a raw frame may span
//     several.
//   - A signature is an HMAC-SHA-256 of a counter and the message, with a key that is exported from the handshake.
//   - A sender with no free transfer sends Wait as a heartbeat, so that a queue never looks like a dead peer.
//   - Failure names a blob that cannot be served, and the link stays usable. If a file ends during sendfile, zeros
//     complete the frame and Failure voids it.
//   - A request has at most 64 ranges of 4 MiB. A compressed frame decodes to at most 256 KiB, and an index has at most
//     16 MiB. A message past a limit closes the link before anything is allocated for it.
//
// # Additions to quic-go
//
// quic-go runs a connection on one core, so each link has a connection of its own. On Linux, this package adds four
// things:
//
//   - Writes that follow each other at once go out as one burst of up to 64 KiB, since each send passes through the
//     network stacks of both hosts.
//   - Socket calls bypass the Go runtime, whose monitor thread would otherwise wake after every idle moment.
//   - Packets stay in the socket's buffer while 128 wait for the connection. quic-go would drop them, and the sender
//     would take that for congestion.
//   - An accepted link has a socket of its own, bound to the listener's port and connected to the peer. Links would
//     otherwise share one write lock and one send buffer.
package link
