package netshuffle

import (
	"context"
	"errors"
	"fmt"
	"runtime/trace"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/dsort/dsort/netshuffle/internal/codec"
	"github.com/dsort/dsort/netshuffle/internal/link"
)

// sender is the accepting end of a link.
type sender struct {
	node    *Node
	conn    *link.Conn
	signer  *link.Signer
	request link.Request
	scratch [link.MaxRequestSize]byte

	// number and sent let an execution trace show how many bytes each link has sent so far.
	number int64
	sent   int

	unseen int  // bytes that were sent raw and that the chooser has not counted
	lossy  bool // the link has lost packets, and the receiver has not been told

	// For the reply under way.
	frame   link.Buffer
	buffers []link.Buffer // at most two
	batch   readBatch
	behind  errgroup.Group // sends one batch while the next is read

	// For the allowance under way.
	allowance int
	choice    codec.Reply
	wireBytes int
}

// serve answers a link's requests in turn. Any error closes the link, and it is
// the receiver who reports that.
func (n *Node) serve(conn *link.Conn) {
	s := &sender{node: n, conn: conn, signer: link.NewSigner(conn.Key), frame: link.Buffer{From: &n.frames}}
	s.number = n.accepted.Add(1)
	head := s.scratch[:link.HeadSize]
	for err := conn.ReadFull(head); err == nil; err = conn.AwaitRequest(head) {
		if err := s.answer(); err != nil {
			return
		}
	}
}

// readRequest reads what follows the head in scratch.
func (s *sender) readRequest() error {
	size, err := link.RequestSize((*[link.HeadSize]byte)(s.scratch[:]))
	if err != nil {
		return err
	}
	if err := s.conn.ReadFull(s.scratch[link.HeadSize:size]); err != nil {
		return err
	}
	return s.request.Parse(s.scratch[:size], s.signer)
}

func (s *sender) answer() error {
	if err := s.readRequest(); err != nil {
		return err
	}
	if !s.node.replying.TryAcquire(1) {
		return errClosed
	}
	defer s.node.replying.Release(1)
	switch s.request.Verb {
	case link.GetIndex:
		return s.finish(s.sendIndex())
	case link.GetSpans:
		return s.transfer()
	default:
		return s.finish(nil)
	}
}

func (s *sender) sendIndex() error {
	index, err := s.node.options.Store.Index(s.request.Group)
	if err == nil && len(index) > MaxIndex {
		err = fmt.Errorf("%d bytes are over the limit of %d", len(index), MaxIndex)
	}
	if err != nil {
		return &StoreError{Message: fmt.Sprintf("index %d: %v", s.request.Group, err)}
	}
	if err := s.sendPlain(link.Index, index); err != nil {
		return err
	}
	return s.conn.Write(s.signer.Sign(index))
}

// transfer serves a request for ranges. It keeps its turn until the acknowledgement, because QUIC holds a copy of every
// byte that has not arrived yet.
func (s *sender) transfer() error {
	n := s.node
	if err := s.await(n.sending); err != nil {
		return err
	}
	defer func() { <-n.sending }()
	defer s.frame.Release()
	s.begin(s.request.Allowance)
	err := s.finish(s.sendRanges())
	if err != nil {
		s.wireBytes = 0
	}
	s.end()
	if trace.IsEnabled() {
		trace.Logf(context.Background(), "link", "%d %d", s.number, s.sent)
	}
	return err
}

// end tells the chooser how long the current allowance took.
func (s *sender) end() {
	s.node.chooser.End(s.choice, time.Since(s.node.started), s.wireBytes)
	s.sent += s.wireBytes
}

func (s *sender) begin(allowance int) {
	s.allowance = allowance
	s.wireBytes = 0
	s.choice = s.node.chooser.Begin(time.Since(s.node.started), s.conn.Peer, s.conn.InMemory())
}

// pause waits for the receiver's next allowance.
func (s *sender) pause() error {
	allowance, err := s.confirm(link.Pause, nil)
	if err != nil {
		return err
	}
	s.end()
	s.begin(allowance)
	return nil
}

// await waits for room to add a token to tokens. Meanwhile it sends Wait frames, so that the receiver does not time
// out.
func (s *sender) await(tokens chan<- struct{}) error {
	for {
		select {
		case tokens <- struct{}{}:
			return nil
		case <-s.node.closing:
			return errClosed
		case <-time.After(s.node.heartbeat()):
			if err := s.sendPlain(link.Wait, nil); err != nil {
				return err
			}
		}
	}
}

// finish ends a reply whose outcome was err.
func (s *sender) finish(err error) error {
	if failure, ok := errors.AsType[*StoreError](err); ok {
		_, err = s.confirm(link.Failure, link.FailurePayload(uint64(failure.Blob), failure.Message))
	} else if err == nil {
		_, err = s.confirm(link.End, nil)
	}
	return err
}

// confirm sends a frame, and waits for the receiver's acknowledgement. By then the transport has noticed every packet
// that was lost before the frame, and the acknowledgement says whether the receiver's own host dropped them.
func (s *sender) confirm(kind link.FrameKind, payload []byte) (allowance int, err error) {
	if s.lossy {
		s.lossy = false
		if err := s.sendPlain(link.Loss, nil); err != nil {
			return 0, err
		}
	}
	if err := s.sendPlain(kind, payload); err != nil {
		return 0, err
	}
	if err := s.conn.ReadFull(s.scratch[:link.AckSize]); err != nil {
		return 0, err
	}
	ack, err := link.ParseAck((*[link.AckSize]byte)(s.scratch[:]))
	lost := s.conn.NewlyLost()
	if ack.Overflow {
		s.node.droppedPackets.Add(lost)
	} else {
		s.node.lostPackets.Add(lost)
	}
	s.lossy = lost > 0
	return ack.Allowance, err
}

func (s *sender) sendPlain(kind link.FrameKind, payload []byte) error {
	if err := s.sendHeader(link.Plain(kind, len(payload))); err != nil {
		return err
	}
	return s.conn.Write(payload)
}

func (s *sender) sendHeader(header link.Header) error {
	if header.Kind == link.Data {
		s.allowance -= header.Size
		s.wireBytes += header.WireSize
		s.node.sentBytes.Add(int64(header.Size))
		s.node.sentWireBytes.Add(int64(link.HeaderSize + header.WireSize))
	}
	header.Put(s.scratch[:])
	return s.conn.Queue(s.scratch[:link.HeaderSize])
}
