package netshuffle

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dsort/dsort/netshuffle/internal/codec"
	"github.com/dsort/dsort/netshuffle/internal/link"
)

// Ping checks that peer can be reached at each of its addresses, and holds the
// token. Like every call, it dials if need be.
func (n *Node) Ping(ctx context.Context, peer string) error {
	for address := range strings.SplitSeq(peer, ",") {
		if err := n.call(ctx, address, link.Request{Verb: link.Ping}, &reply{}); err != nil {
			return err
		}
	}
	return nil
}

// Index returns what peer's Store says about group.
func (n *Node) Index(ctx context.Context, peer string, group uint32) ([]byte, error) {
	answer := reply{wantsIndex: true}
	if err := n.call(ctx, peer, link.Request{Verb: link.GetIndex, Group: group}, &answer); err != nil {
		return nil, err
	}
	return answer.index, nil
}

// Fetch reads ranges[i] of peer's Store into the start of into[i], with one request.
// Any number of calls may run at once; those beyond the node's budget
// wait their turn. After an error the buffers hold nothing of use, but Fetch
// never touches them once it has returned.
//
// An error that wraps a *StoreError comes from the peer's Store. Any other
// means that the peer, or the path to it, has failed.
func (n *Node) Fetch(ctx context.Context, peer string, ranges []Range, into [][]byte) error {
	if len(ranges) > MaxBatch || len(ranges) != len(into) {
		return fmt.Errorf("netshuffle: %d ranges for %d buffers: want as many of each, and at most %d",
			len(ranges), len(into), MaxBatch)
	}
	spans := make([]link.Span, len(ranges))
	total := 0
	for i, r := range ranges {
		spans[i] = link.Span{Blob: uint64(r.Blob), Offset: r.Offset, Length: r.Length}
		if !spans[i].Valid() || len(into[i]) < r.Length {
			return fmt.Errorf("netshuffle: cannot fetch %d bytes at %d into a buffer of %d; the limit is %d",
				r.Length, r.Offset, len(into[i]), MaxRange)
		}
		total += r.Length
	}
	answer := reply{spans: spans, into: into, size: total}
	if err := n.call(ctx, peer, link.Request{Verb: link.GetSpans, Spans: spans}, &answer); err != nil {
		return err
	}
	n.requests.Add(1)
	return nil
}

func (n *Node) call(ctx context.Context, peer string, request link.Request, answer *reply) error {
	answer.node = n
	answer.frame.From = &n.frames
	err := n.pool.call(ctx, peer, answer.size, func(r *receiver) error { return r.exchange(&request, answer) })
	return optionNames.Apply(err)
}

// fullReader is the reading half of a link.
type fullReader interface {
	Expect(size int)
	ReadFull([]byte) error
}

// receiver is the dialling end of a link.
type receiver struct {
	conn interface {
		fullReader
		Write([]byte) error
		Overflowed() bool
		Close()
	}
	path     *path
	signer   *link.Signer
	answered bool // a frame of the latest reply arrived
	inStep   bool // the latest reply was read to its end, so the link can be used again
	scratch  [link.MaxRequestSize]byte
}

func (r *receiver) exchange(request *link.Request, answer *reply) error {
	defer answer.frame.Release()
	throttle := &r.path.throttle
	request.Allowance = throttle.limit()
	answer.since = time.Now()
	r.answered = false
	r.inStep = false
	if err := r.conn.Write(request.Append(r.scratch[:0], r.signer)); err != nil {
		return err
	}
	answer.allowance = request.Allowance
	for {
		if r.path.raw.Load() { // if that guess is wrong, one frame is read a little late
			r.conn.Expect(answer.due())
		}
		header, err := r.readHeader()
		if err != nil {
			return err
		}
		switch header.Kind {
		case link.Wait:
		case link.Loss:
			answer.lossy = true
		case link.Data:
			r.path.raw.Store(header.Method == codec.Raw)
			err = answer.readData(r.conn, header)
		case link.Index:
			err = answer.readIndex(r.conn, header, r.signer)
		case link.Pause:
			answer.inform(throttle)
			answer.allowance = throttle.limit()
			err = r.acknowledge(answer.allowance)
		case link.Failure:
			return r.readFailure(header)
		case link.End:
			if answer.wantsIndex || len(answer.room()) > 0 {
				return fmt.Errorf("%w: %w", link.ErrMalformed, io.ErrUnexpectedEOF)
			}
			answer.inform(throttle)
			r.endReply()
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (r *receiver) readHeader() (link.Header, error) {
	if err := r.conn.ReadFull(r.scratch[:link.HeaderSize]); err != nil {
		return link.Header{}, err
	}
	r.answered = true
	return link.ParseHeader((*[link.HeaderSize]byte)(r.scratch[:]))
}

func (r *receiver) readFailure(header link.Header) error {
	payload := r.scratch[:header.Size]
	if err := r.conn.ReadFull(payload); err != nil {
		return err
	}
	blob, message := link.ParseFailure(payload)
	r.endReply()
	return &StoreError{Blob: BlobID(blob), Message: message}
}

func (r *receiver) acknowledge(allowance int) error {
	return r.conn.Write(link.Ack{Overflow: r.conn.Overflowed(), Allowance: allowance}.Append(r.scratch[:0]))
}

// endReply acknowledges a reply. If that fails, the reply is still good, and only the link is given up.
func (r *receiver) endReply() { r.inStep = r.acknowledge(0) == nil }

// reply collects the frames of one reply into the caller's buffers.
type reply struct {
	node       *Node
	frame      link.Buffer
	spans      []link.Span // those not yet filled
	into       [][]byte
	filled     int // of spans[0]
	wantsIndex bool
	index      []byte

	size      int // of all the spans
	delivered int // of those bytes

	// What has happened during the current allowance, which inform reports to the throttle.
	since     time.Time
	allowance int
	received  int
	lossy     bool
}

func (a *reply) inform(t *throttle) {
	now := time.Now()
	if a.received > 0 {
		t.record(a.received, a.since, now, a.lossy)
	}
	a.since = now
	a.received = 0
	a.lossy = false
}

// due returns how many more bytes of data will come before the sender waits.
func (a *reply) due() int { return max(min(a.size-a.delivered, a.allowance-a.received), 0) }

// room returns the unfilled part of the first range that is not yet full.
func (a *reply) room() []byte {
	for len(a.spans) > 0 && a.filled == a.spans[0].Length {
		a.spans = a.spans[1:]
		a.into = a.into[1:]
		a.filled = 0
	}
	if len(a.spans) == 0 {
		return nil
	}
	return a.into[0][a.filled:a.spans[0].Length]
}

func (a *reply) readData(conn fullReader, header link.Header) (err error) {
	most := a.size - a.delivered
	if header.Method != codec.Raw { // a compressed frame lies within one range
		most = len(a.room())
	}
	if header.Size > most {
		return fmt.Errorf("%w: a frame of %d bytes where %d were due", link.ErrMalformed, header.Size, most)
	}
	if header.Method == codec.Raw {
		conn.Expect(max(header.Size, a.due()))
	} else {
		conn.Expect(header.WireSize)
	}
	for left := header.Size; left > 0; {
		room := a.room()
		room = room[:min(len(room), left)]
		if header.Method == codec.Raw {
			err = conn.ReadFull(room)
		} else {
			err = a.decode(conn, header, room)
		}
		if err != nil {
			return err
		}
		a.filled += len(room)
		left -= len(room)
	}
	a.delivered += header.Size
	a.received += header.Size
	a.node.bytes.Add(int64(header.Size))
	a.node.wireBytes.Add(int64(link.HeaderSize + header.WireSize))
	return nil
}

func (a *reply) decode(conn fullReader, header link.Header, room []byte) (err error) {
	encoded := a.frame.Bytes()[:header.WireSize]
	if err := conn.ReadFull(encoded); err != nil {
		return err
	}
	coder := <-a.node.coders
	defer func() { a.node.coders <- coder }()
	a.node.coding(func() { err = coder.Decode(header.Method, header.Stride, room, encoded) })
	return err
}

func (a *reply) readIndex(conn fullReader, header link.Header, signer *link.Signer) error {
	if !a.wantsIndex {
		return fmt.Errorf("%w: an index that was not asked for", link.ErrMalformed)
	}
	signed := make([]byte, header.Size+link.SignatureSize)
	if err := conn.ReadFull(signed); err != nil {
		return err
	}
	a.wantsIndex = false
	a.index = signed[:header.Size]
	return signer.Verify(a.index, signed[header.Size:])
}
