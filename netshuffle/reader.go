package netshuffle

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/dsort/dsort/internal/parallel"
	"github.com/dsort/dsort/netshuffle/internal/codec"
	"github.com/dsort/dsort/netshuffle/internal/link"
)

// pageSize is the multiple of which direct I/O needs its offsets, lengths and addresses to be.
const pageSize = 4096

// minPart is the least room in a batch that is worth cutting a range for.
const minPart = 256 << 10

// readBatch is ranges that share a buffer. They are read at once, so that small ones still keep a disk's queue full,
// and then sent as one.
type readBatch struct {
	free  []byte // the rest of the buffer
	parts []part
}

// part is the part of a range that a batch reads into pages.
type part struct {
	source
	pages []byte
}

// addToBatch adds a source that has a Reader, and sends each batch that it fills.
func (s *sender) addToBatch(src source) (err error) {
	for b := &s.batch; src.size > 0; {
		lead := int(src.Offset % pageSize)
		if len(b.free) < min(lead+src.size, minPart) {
			if err := s.sendBatch(false); err != nil {
				return err
			}
			if b.free, err = s.freeBuffer(s.requested()); err != nil {
				return err
			}
		}
		p := part{src, b.free[:min(parallel.RoundUp(lead+src.size, pageSize), len(b.free))]}
		p.size = min(src.size, len(p.pages)-lead)
		b.parts = append(b.parts, p)
		b.free = b.free[len(p.pages):]
		src.skip(p.size)
	}
	return nil
}

func (s *sender) requested() (bytes int) {
	for _, span := range s.request.Spans {
		bytes += span.Length
	}
	return bytes
}

// sendBatch reads the batch while the one before is sent. It returns while this one is still being sent. Unless it is
// the reply's last, none of its bytes are held back, since the next read may be slow.
func (s *sender) sendBatch(isLast bool) error {
	parts := s.batch.parts
	s.batch = readBatch{parts: parts[:0]}
	if len(parts) == 0 {
		return nil
	}
	pieces, err := s.readAll(parts)
	if err != nil {
		return err
	}
	if err := s.behind.Wait(); err != nil {
		return err
	}
	s.behind.Go(func() error {
		err := s.sendFrames(source{Extent: Extent{Bytes: pieces[0]}, size: len(pieces[0]), more: pieces[1:]})
		if err != nil || isLast {
			return err
		}
		return s.conn.Write(nil)
	})
	return nil
}

// readAll reads parts at once. While a slow disk gets on with them, it sends Wait frames, so that the receiver does not
// take this node for dead.
func (s *sender) readAll(parts []part) ([][]byte, error) {
	pieces := make([][]byte, len(parts))
	var mu sync.Mutex
	var linkErr error
	heard := time.Now()
	err := parallel.Each(context.Background(), len(parts), len(parts), func(_, i int) (err error) {
		if pieces[i], err = readPages(parts[i].source, parts[i].pages); err != nil {
			return &StoreError{Blob: parts[i].blob, Message: err.Error()}
		}
		mu.Lock()
		defer mu.Unlock()
		if linkErr == nil && time.Since(heard) > s.node.heartbeat() {
			if linkErr = s.behind.Wait(); linkErr == nil {
				linkErr = s.sendPlain(link.Wait, nil)
			}
			heard = time.Now()
		}
		return nil
	})
	if linkErr != nil { // no Failure frame can follow
		return nil, linkErr
	}
	return pieces, err
}

// readPages reads whole pages into buffer, and returns the source's next bytes among them.
func readPages(src source, buffer []byte) ([]byte, error) {
	start := int(src.Offset % pageSize)
	end := min(start+src.size, len(buffer))
	first := src.Offset - int64(start)
	n, err := src.Reader.ReadAt(buffer[:parallel.RoundUp(end, pageSize)], first)
	switch {
	case n >= end:
		return buffer[start:end], nil
	case err == nil || errors.Is(err, io.EOF):
		return nil, fmt.Errorf("it is cut short: it has no byte %d", first+int64(n))
	}
	return nil, err
}

// freeBuffer returns a buffer that no send is using. A reply alternates between two of the node's read buffers if it
// can get them. Otherwise it uses one read buffer, or else its own frame buffer.
func (s *sender) freeBuffer(wanted int) ([]byte, error) {
	n := s.node
	if len(s.buffers) < 2 {
		select {
		case n.reading <- struct{}{}:
			s.buffers = append(s.buffers, link.Buffer{From: &n.reads})
		default:
		}
	}
	if len(s.buffers) == 2 {
		slices.Reverse(s.buffers)
		return s.buffers[0].Bytes(), nil
	}
	if err := s.behind.Wait(); err != nil {
		return nil, err
	}
	// A large read is worth waiting for, unless one stalled peer could be holding every buffer.
	if len(s.buffers) == 0 && n.budget.reads > 2*n.budget.perPeer && wanted > codec.MaxFrame {
		if err := s.await(n.reading); err != nil {
			return nil, err
		}
		s.buffers = append(s.buffers, link.Buffer{From: &n.reads})
	}
	if len(s.buffers) == 0 {
		return s.frame.Bytes(), nil
	}
	return s.buffers[0].Bytes(), nil
}

func (s *sender) releaseBuffers() {
	s.batch = readBatch{}
	for _, buffer := range s.buffers {
		buffer.Release()
		<-s.node.reading
	}
	clear(s.buffers)
	s.buffers = s.buffers[:0]
}
