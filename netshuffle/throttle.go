package netshuffle

import (
	"math"
	"sync"
	"time"

	"github.com/dsort/dsort/netshuffle/internal/link"
)

const (
	// requestStep is the least request, and the unit of larger ones. The column codec's tiles stay whole.
	requestStep = 64 << 10
	// doublingBytes of replies without loss double the size. On a fast link that is a moment.
	doublingBytes = 2 << 20
	// caution slows that down for slow replies, which may be waiting in a queue already.
	caution = 32
	// slowReply is long enough that smaller requests add no cost that matters.
	slowReply = 10 * time.Millisecond
)

// throttle sizes a node's requests. When every node pulls from every other, queues overflow, some flows
// stall, and the merges that wait for them leave the links idle. Small requests keep the queues short and
// give all flows the same pace. It reads no clock, and is safe for concurrent use.
type throttle struct {
	mu    sync.Mutex
	size  float64
	usual time.Duration // a moving average of the replies' times
}

// limit returns the most bytes for one request.
func (t *throttle) limit() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return int(t.size) / requestStep * requestStep
}

// record learns from a reply. It takes both loss and delay to shrink requests: a slow disk gives only the one,
// and a fast link that probes for its rate only the other.
func (t *throttle) record(bytes int, took time.Duration, lossy bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	doublings := float64(bytes) / doublingBytes
	t.usual += (took - t.usual) / 16
	switch slow := t.usual > slowReply; {
	case slow && lossy:
		doublings = -1
	case slow:
		doublings /= caution
	}
	t.size = min(max(t.size*math.Exp2(doublings), requestStep), MaxRange)
}

// cutRequest returns the first limit bytes of what is to be fetched, and the rest. It changes both lists.
func cutRequest(spans []link.Span, into [][]byte, limit int) (first, rest portion) {
	for i, span := range spans {
		if span.Length <= limit-first.bytes {
			first.bytes += span.Length
			continue
		}
		head := (limit - first.bytes) / requestStep * requestStep
		first.spans, first.into, rest = spans[:i:i], into[:i:i], portion{spans: spans[i:], into: into[i:]}
		if head > 0 {
			span.Length = head
			first = portion{append(first.spans, span), append(first.into, into[i]), first.bytes + head}
			spans[i].Offset, spans[i].Length, into[i] = spans[i].Offset+int64(head), spans[i].Length-head, into[i][head:]
		}
		return first, rest
	}
	first.spans, first.into = spans, into
	return first, rest
}

// portion is ranges and the buffers that they go to.
type portion struct {
	spans []link.Span
	into  [][]byte
	bytes int
}
