package worker

import (
	"net"
	"slices"
	"strconv"

	"github.com/dsort/dsort/internal/engine/peers"
	"github.com/dsort/dsort/internal/engine/protocol"
)

// openChoice is what an incarnation holds while the master has yet to choose the transport. The master chooses once it
// knows all hosts, and by then each worker has given the address of a node that listens on QUIC.
type openChoice struct {
	// tcpPort keeps the node's port free for TLS. It is nil if the user's own port is taken.
	tcpPort net.Listener
	// hints are about the host's settings for QUIC, and of no use if the job goes without it.
	hints []string
}

// startNode starts a node on the incarnation's transport.
func (in *incarnation) startNode(o peers.Options) (peers.Node, error) {
	// tries bounds the search for a port that is free in both UDP and TCP.
	const tries = 16
	o.Transport = string(in.transport.OrFirst())
	o.Warn = in.hint
	if in.transport != protocol.AutoTransport {
		return in.PeerNetwork(o)
	}
	host, port, err := net.SplitHostPort(o.Listen)
	if err != nil {
		return nil, err
	}
	for try := 1; ; try++ {
		node, err := in.PeerNetwork(o)
		if err != nil {
			return nil, err
		}
		in.choice.tcpPort, err = net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(node.Port())))
		// A TCP port that is taken matters only if TLS is chosen, and the node reports it then.
		if err == nil || port != "0" || try == tries {
			return node, nil
		}
		if err := node.Close(); err != nil {
			return nil, err
		}
	}
}

// hint shows what the node has to say of the host's settings, once that is known to matter.
func (in *incarnation) hint(text string) {
	in.mu.Lock()
	isOpen := in.transport == protocol.AutoTransport
	if isOpen && !slices.Contains(in.choice.hints, text) {
		in.choice.hints = append(in.choice.hints, text)
	}
	in.mu.Unlock()
	if !isOpen {
		in.Note(text)
	}
}

// settleNode starts the node anew if the plan gives it another transport, or less memory. A node's buffers are sized
// when it starts. No peer has fetched from this one yet, so another can take its port.
func (in *incarnation) settleNode(chosen protocol.Transport, hasLessMemory bool) error {
	in.mu.Lock()
	was := in.transport.OrFirst()
	if in.transport == protocol.AutoTransport {
		in.transport = chosen.OrFirst()
	}
	hints := in.choice.hints
	in.mu.Unlock()
	if err := in.choice.freePort(); err != nil || in.node == nil {
		return err
	}
	if in.transport == was && !hasLessMemory {
		for _, text := range hints {
			in.Note(text)
		}
		return nil
	}
	if err := in.node.Close(); err != nil {
		return err
	}
	_, _, err := in.listen()
	return err
}

func (c *openChoice) freePort() error {
	if c.tcpPort == nil {
		return nil
	}
	err := c.tcpPort.Close()
	c.tcpPort = nil
	return err
}

// canServe reports whether a master can use what the incarnation has. Its runs are out of reach if that master's job
// is on another transport.
func (in *incarnation) canServe(welcome *protocol.Welcome) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.welcome.Job == welcome.Job && welcome.Begun && (in.node == nil || in.transport == welcome.Transport)
}
