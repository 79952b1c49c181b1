package netshuffle

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/dsort/dsort/netshuffle/internal/codec"
	"github.com/dsort/dsort/netshuffle/internal/link"
)

// pageSize is the multiple of which direct I/O needs its offsets, lengths and addresses to be.
const pageSize = 4096

func roundUp(n, step int) int { return (n + step - 1) / step * step }

// sendFromReader sends each piece while it reads the next. It returns while the last piece is still being sent, so that
// the first read of the next range overlaps with that send too.
func (s *sender) sendFromReader(src source) error {
	for src.size > 0 {
		buffer, err := s.freeBuffer(src.size)
		if err != nil {
			return err
		}
		data, err := readPages(src, buffer)
		if err != nil {
			return &StoreError{Blob: src.blob, Message: err.Error()}
		}
		src.skip(len(data))
		if err := s.behind.Wait(); err != nil {
			return err
		}
		s.behind.Go(func() error { return s.sendFrames(source{Extent: Extent{Bytes: data}, size: len(data)}) })
	}
	return nil
}

// readPages reads whole pages into buffer, and returns the source's next bytes among them.
func readPages(src source, buffer []byte) ([]byte, error) {
	start := int(src.Offset % pageSize)
	end := min(start+src.size, len(buffer))
	first := src.Offset - int64(start)
	n, err := src.Reader.ReadAt(buffer[:roundUp(end, pageSize)], first)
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
	for _, buffer := range s.buffers {
		buffer.Release()
		<-s.node.reading
	}
	clear(s.buffers)
	s.buffers = s.buffers[:0]
}
