package netshuffle

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/netshuffle/internal/codec"
	"github.com/dsort/dsort/netshuffle/internal/codec/codectest"
	"github.com/dsort/dsort/netshuffle/internal/link"
)

func TestAWrongTokenOrVersionIsRefusedWithTheReason(t *testing.T) {
	eachTransport(t, func(t *testing.T, transport Transport) {
		_, member, address := pair(t, Options{Transport: transport})
		outsider, _ := start(t, Options{Transport: transport, Token: "another long token"})
		if err := outsider.Ping(t.Context(), address); !errors.Is(err, auth.ErrWrongToken) {
			t.Errorf("with another token: %v", err)
		}
		future, err := transport.driver().listen(link.Config{
			Listen: "127.0.0.1:0", Token: testToken, Protocol: "dsort-shuffle/99",
			Timeout: time.Minute, MaxAccepted: 1, Warn: func(string) {},
		})
		must(t, err)
		err = member.Ping(t.Context(), fmt.Sprint("127.0.0.1:", future.Port()))
		if !errors.Is(err, auth.ErrWrongProtocol) {
			t.Errorf("with another version: %v", err)
		}
		must(t, errors.Join(future.Close(), member.Ping(t.Context(), address)))
	})
}

// The silent strays fill every slot, and would keep it for the hour.
func TestStrayClientsDoNotStopTheJob(t *testing.T) {
	t.Parallel()
	eachTransport(t, func(t *testing.T, transport Transport) {
		_, member, address := pair(t, Options{Transport: transport, MaxSockets: 6, IdleTimeout: time.Hour})
		network := map[Transport]string{QUIC: "udp", TLS: "tcp", TCP: "tcp"}[transport]
		for _, words := range []string{"GET / HTTP/1.1\r\n\r\n", string(bytes.Repeat([]byte{0xC0}, 1300)), "", "", ""} {
			stray, err := net.Dial(network, address)
			must(t, err)
			t.Cleanup(func() { must(t, stray.Close()) })
			_, err = io.WriteString(stray, words)
			must(t, err)
		}
		must(t, member.Ping(t.Context(), address))
	})
}

func TestTCPRefusesAnAlteredRequest(t *testing.T) {
	store := newStore(t, make([]byte, 0x500000))
	store.onOpen = func() { t.Error("the store was asked") }
	_, address := start(t, Options{Transport: TCP, Store: store})
	address = (&relay{rewrite: func(sent []byte) {
		if at := bytes.Index(sent, []byte{0x11, 0x22, 0x33, 0, 0, 0, 0, 0}); at >= 0 {
			sent[at]++
		}
	}}).start(t, TCP, address)
	receiver, _ := start(t, Options{Transport: TCP})
	wantMessage(t, store.check(t.Context(), receiver, address, Range{inMemory, 0x332211, 10}), "closed the connection")
}

func TestOnlyPlainTCPShowsTheRecords(t *testing.T) {
	secret := []byte("a record that is nobody's business")
	store := newStore(t, bytes.Repeat(secret, 1000))
	for transport, want := range map[Transport]bool{TCP: true, TLS: false} {
		_, receiver, address := pair(t, Options{Transport: transport, Compression: None, Store: store})
		var seen atomic.Bool
		address = (&relay{watch: func(sent []byte) {
			if bytes.Contains(sent, secret) {
				seen.Store(true)
			}
		}}).start(t, transport, address)
		must(t, store.check(t.Context(), receiver, address, store.whole(inMemory), store.whole(onDisk)))
		must(t, receiver.Close())
		if seen.Load() != want {
			t.Errorf("%s: seen on the wire: %v", transport, !want)
		}
	}
}

func TestTLSAndPlainTCPRefuseEachOther(t *testing.T) {
	plain, plainAddress := start(t, Options{Transport: TCP})
	secure, secureAddress := start(t, Options{Transport: TLS})
	for _, err := range []error{plain.Ping(t.Context(), secureAddress), secure.Ping(t.Context(), plainAddress)} {
		if !errors.Is(err, auth.ErrWrongProtocol) {
			t.Errorf("got %v", err)
		}
	}
}

// scripted is a link whose peer has said all that it will.
type scripted struct{ *bytes.Reader }

func (s scripted) ReadFull(p []byte) error { _, err := io.ReadFull(s, p); return err }
func (scripted) Expect(int)                {}
func (scripted) Write([]byte) error        { return nil }
func (scripted) Overflowed() bool          { return false }
func (scripted) Close()                    {}

func frameOf(header link.Header, payload []byte) []byte {
	frame := make([]byte, link.HeaderSize)
	header.Put(frame)
	return append(frame, payload...)
}

func decoder() *Node {
	n := &Node{frames: link.Buffers{Size: codec.MaxFrame}, coders: make(chan *codec.Coder, 1)}
	n.coders <- new(codec.Coder)
	return n
}

// replay reads script as the reply to a request for one range, or for an index if into is nil.
func replay(n *Node, script, into []byte) error {
	r := receiver{conn: scripted{bytes.NewReader(script)}, path: new(path), signer: link.NewSigner(nil)}
	spans := []link.Span{{Length: len(into)}}
	answer := reply{node: n, spans: spans, size: len(into), into: [][]byte{into}, wantsIndex: into == nil}
	answer.frame.From = &n.frames
	return r.exchange(&link.Request{Verb: link.GetSpans, Spans: spans}, &answer)
}

// Most scripts end at the header, so a receiver that read on would meet io.EOF instead.
func TestMalformedRepliesAreRefusedUnread(t *testing.T) {
	const fourGB = 4_000_000_000
	room := make([]byte, 100)
	for name, c := range map[string]struct {
		script, into []byte
	}{
		"4 GB of data":    {frameOf(link.Plain(link.Data, fourGB), nil), room},
		"4 GB of index":   {frameOf(link.Plain(link.Index, fourGB), nil), nil},
		"4 GB of message": {frameOf(link.Plain(link.Failure, fourGB), nil), room},
		"4 GB compressed": {
			frameOf(link.Header{Kind: link.Data, Method: codec.S2, Size: 100, WireSize: fourGB}, nil), room,
		},
		"more than was asked": {frameOf(link.Plain(link.Data, 101), nil), room},
		"less than was asked": {frameOf(link.Plain(link.End, 0), nil), room},
		"an unasked index":    {frameOf(link.Plain(link.Index, 1), nil), room},
		"an unsigned index":   {frameOf(link.Plain(link.Index, 1), make([]byte, 1+link.SignatureSize)), nil},
	} {
		if err := replay(decoder(), c.script, c.into); !errors.Is(err, link.ErrMalformed) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func FuzzReply(f *testing.F) {
	const size, guard = 8000, 64
	records := codectest.Run(f, gensort.ASCII, 1)[:size]
	end := frameOf(link.Plain(link.End, 0), nil)
	f.Add(append(frameOf(link.Plain(link.Data, size), records), end...))
	f.Add(frameOf(link.Plain(link.Failure, 10), link.FailurePayload(1, "no")))
	f.Add(frameOf(link.Header{Kind: link.Data, Method: codec.S2, Size: size, WireSize: 5},
		[]byte{0xFF, 0xFF, 0xFF, 0xFF, 0x0F}))
	for method := codec.S2; method.Valid(); method++ {
		encoded := new(codec.Coder).Encode(method, 100, records)
		header := link.Header{Kind: link.Data, Method: method, Stride: 100, Size: size, WireSize: len(encoded)}
		f.Add(append(frameOf(header, encoded), end...))
	}
	n := decoder()
	f.Fuzz(func(t *testing.T, script []byte) {
		buffer, before := make([]byte, size+guard), n.bytes.Load()
		err := replay(n, script, buffer[:size])
		if bytes.Count(buffer[size:], []byte{0}) != guard {
			t.Fatal("wrote past the buffer")
		}
		if got := n.bytes.Load() - before; err == nil && got != size {
			t.Fatalf("accepted %d of %d bytes", got, size)
		}
	})
}
