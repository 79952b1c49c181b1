package netshuffle

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/dsort/dsort/internal/parallel"
	"github.com/dsort/dsort/netshuffle/internal/codec"
	"github.com/dsort/dsort/netshuffle/internal/link"
)

// maxRawFrame bounds how long a sender goes without choosing a method again.
const maxRawFrame = readSize

// source is the part of an extent that is still to be sent.
type source struct {
	Extent
	blob BlobID
	size int
	// more follows Bytes, so that one raw frame can carry several small ranges.
	more [][]byte
}

func (src *source) skip(size int) {
	if src.Bytes != nil {
		src.Bytes = src.Bytes[size:]
	}
	src.Offset += int64(size)
	src.size -= size
	if src.size == 0 && len(src.more) > 0 {
		src.Bytes = src.more[0]
		src.size = len(src.Bytes)
		src.more = src.more[1:]
	}
}

// left returns the size with all that follows.
func (src *source) left() int {
	left := src.size
	for _, piece := range src.more {
		left += len(piece)
	}
	return left
}

// peek returns the next size bytes without consuming them. If they are in a file, it reads them into f.
func (src *source) peek(size int, f *link.Buffer) ([]byte, error) {
	if src.Bytes != nil {
		return src.Bytes[:size], nil
	}
	data := f.Bytes()[:size]
	n, err := src.File.ReadAt(data, src.Offset)
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("%s is cut short: it has no byte %d", src.File.Name(), src.Offset+int64(n))
	}
	if err != nil {
		return nil, &StoreError{Blob: src.blob, Message: err.Error()}
	}
	return data, nil
}

// sendRanges sends the request's ranges. It returns a *StoreError only between frames, where a Failure frame can
// follow.
func (s *sender) sendRanges() (err error) {
	defer s.releaseBuffers()
	for i := 0; i < len(s.request.Spans) && err == nil; i++ {
		span := s.request.Spans[i]
		err = s.sendRange(Range{Blob: BlobID(span.Blob), Offset: span.Offset, Length: span.Length})
	}
	if err == nil {
		err = s.sendBatch(true)
	}
	if linkErr := s.behind.Wait(); linkErr != nil {
		return linkErr
	}
	return err
}

func (s *sender) sendRange(r Range) error {
	extent, err := s.node.options.Store.Open(r)
	if err != nil {
		return &StoreError{Blob: r.Blob, Message: err.Error()}
	}
	src := source{Extent: extent, blob: r.Blob, size: r.Length}
	switch {
	case extent.Bytes == nil && extent.File != nil:
	case extent.Bytes == nil && extent.Reader != nil:
		return s.addToBatch(src)
	case len(extent.Bytes) < r.Length:
		message := fmt.Sprintf("only %d of %d bytes are there", len(extent.Bytes), r.Length)
		return &StoreError{Blob: r.Blob, Message: message}
	}
	if err := s.sendBatch(false); err != nil {
		return err
	}
	if err := s.behind.Wait(); err != nil {
		return err
	}
	return s.sendFrames(src)
}

func (s *sender) sendFrames(src source) (err error) {
	for src.size > 0 && err == nil {
		err = s.sendFrame(&src)
	}
	return err
}

func (s *sender) sendFrame(src *source) error {
	if s.allowance <= 0 {
		if err := s.pause(); err != nil {
			return err
		}
	}
	allowed := min(parallel.RoundUp(max(s.allowance, 1), allowanceStep), MaxRange)
	size := min(src.size, codec.MaxFrame, allowed)
	method, err := s.choose(src, size)
	switch {
	case err != nil:
		return err
	case method == codec.Raw && src.Bytes != nil:
		longer := min(src.left(), allowed, maxRawFrame)
		s.unseen += longer - size
		return s.sendRaw(src, longer)
	case method == codec.Raw && s.conn.SendsFiles():
		return s.sendFromFile(src, size)
	}
	data, err := src.peek(size, &s.frame)
	if err != nil {
		return err
	}
	src.skip(size)
	header := link.Plain(link.Data, size)
	if method != codec.Raw {
		header, data = s.encode(method, data)
	}
	if err := s.sendHeader(header); err != nil {
		return err
	}
	return s.conn.Queue(data)
}

// sendRaw sends size bytes from memory as one frame.
func (s *sender) sendRaw(src *source, size int) error {
	err := s.sendHeader(link.Plain(link.Data, size))
	for size > 0 && err == nil {
		piece := src.Bytes[:min(src.size, size)]
		src.skip(len(piece))
		size -= len(piece)
		err = s.conn.Queue(piece)
	}
	return err
}

// choose returns the method for a source's next size bytes.
func (s *sender) choose(src *source, size int) (codec.Method, error) {
	if src.Raw {
		return codec.Raw, nil
	}
	methods := s.node.chooser.Probes(size + s.unseen)
	s.unseen = 0
	if len(methods) > 0 {
		sample, err := src.peek(min(size, codec.ProbeSize), &s.frame)
		if err != nil {
			return codec.Raw, err
		}
		s.probe(methods, sample)
		if s.node.chooser.Choose(&s.choice, 0) == codec.Raw {
			s.node.codecBytes.Add(int64(len(sample))) // otherwise the whole frame is counted as it is encoded
		}
	}
	return s.node.chooser.Choose(&s.choice, size), nil
}

func (s *sender) probe(methods []codec.Method, sample []byte) {
	n := s.node
	coder := <-n.coders
	defer func() { n.coders <- coder }()
	for _, method := range methods {
		start := time.Now()
		var encoded []byte
		n.coding(func() { encoded = coder.Encode(method, n.options.RecordSize, sample) })
		n.chooser.Probed(method, len(sample), len(encoded), time.Since(start))
	}
}

// encode copies its result into the sender's frame, so that a slow receiver
// never holds up a coder.
func (s *sender) encode(method codec.Method, data []byte) (link.Header, []byte) {
	n := s.node
	coder := <-n.coders
	defer func() { n.coders <- coder }()
	start := time.Now()
	var encoded []byte
	n.coding(func() { encoded = coder.Encode(method, n.options.RecordSize, data) })
	n.chooser.Encoded(method, len(data), len(encoded), time.Since(start))
	n.codecBytes.Add(int64(len(data)))
	if !codec.Shrinks(len(data), len(encoded)) {
		return link.Plain(link.Data, len(data)), data
	}
	header := link.Header{
		Kind: link.Data, Method: method, Stride: n.options.RecordSize, Size: len(data), WireSize: len(encoded),
	}
	return header, append(s.frame.Bytes()[:0], encoded...)
}

// sendFromFile sends a header for size bytes before it knows that the file has them. If the file is shorter, zeros
// complete the frame, and the Failure frame that follows tells the receiver to discard them.
func (s *sender) sendFromFile(src *source, size int) error {
	if err := s.sendHeader(link.Plain(link.Data, size)); err != nil {
		return err
	}
	sent, err := s.conn.SendFile(src.File, src.Offset, size)
	s.node.sendfileBytes.Add(int64(sent))
	src.skip(sent)
	if err != nil || sent == size {
		return err
	}
	rest, readErr := src.peek(size-sent, &s.frame)
	if readErr != nil {
		rest = s.frame.Bytes()[:size-sent]
		clear(rest)
	}
	src.skip(len(rest))
	if err := s.conn.Queue(rest); err != nil {
		return err
	}
	return readErr
}
