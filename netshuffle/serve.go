package netshuffle

import (
	"errors"
	"fmt"
	"time"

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

	// For the reply under way.
	frame     frame
	choice    codec.Reply
	wireBytes int
}

// serve answers a link's requests in turn. Any error closes the link, and it is
// the receiver who reports that.
func (n *Node) serve(conn *link.Conn) {
	s := &sender{node: n, conn: conn, signer: link.NewSigner(conn.Key), frame: frame{pool: &n.frames}}
	head := s.scratch[:link.HeadSize]
	for err := conn.ReadFull(head); err == nil; err = conn.Rest(head) {
		if s.readRequest() != nil || s.answer() != nil {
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

// transfer keeps its turn until the acknowledgement, since QUIC holds a copy of
// whatever has not arrived yet.
func (s *sender) transfer() error {
	n := s.node
	if err := s.awaitTurn(); err != nil {
		return err
	}
	defer func() { <-n.sending }()
	defer s.frame.release()
	s.choice, s.wireBytes = n.chooser.Begin(time.Since(n.started), s.conn.InMemory()), 0
	var err error
	for _, span := range s.request.Spans {
		if err = s.sendRange(Range{Blob: BlobID(span.Blob), Offset: span.Offset, Length: span.Length}); err != nil {
			break
		}
	}
	if lost := s.conn.NewlyLost(); lost > 0 {
		if n.lostPackets.Add(lost); err == nil {
			err = s.sendPlain(link.Loss, nil)
		}
	}
	if err = s.finish(err); err != nil {
		s.wireBytes = 0
	}
	n.chooser.End(s.choice, time.Since(n.started), s.wireBytes)
	return err
}

func (s *sender) awaitTurn() error {
	for {
		select {
		case s.node.sending <- struct{}{}:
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

// finish ends a reply whose outcome was err, and waits for the acknowledgement.
func (s *sender) finish(err error) error {
	if failure, ok := errors.AsType[*StoreError](err); ok {
		err = s.sendPlain(link.Failure, link.FailurePayload(uint64(failure.Blob), failure.Message))
	} else if err == nil {
		err = s.sendPlain(link.End, nil)
	}
	if err != nil {
		return err
	}
	if err := s.conn.ReadFull(s.scratch[:1]); err != nil {
		return err
	}
	if s.scratch[0] != link.Ack {
		return link.ErrMalformed
	}
	return nil
}

func (s *sender) sendPlain(kind link.FrameKind, payload []byte) error {
	if err := s.sendHeader(link.Plain(kind, len(payload))); err != nil {
		return err
	}
	return s.conn.Write(payload)
}

func (s *sender) sendHeader(header link.Header) error {
	if header.Kind == link.Data {
		s.wireBytes += header.WireSize
		s.node.sentBytes.Add(int64(header.Size))
		s.node.sentWireBytes.Add(int64(link.HeaderSize + header.WireSize))
	}
	header.Put(s.scratch[:])
	return s.conn.Write(s.scratch[:link.HeaderSize])
}
