package link

import (
	"errors"
	"math"
	"reflect"
	"testing"
)

var sample = Request{
	Verb: GetSpans, Group: 7, Allowance: 9,
	Spans: []Span{{1, 2, 3}, {math.MaxUint64, 1 << 50, MaxRange}},
}

func parse(message []byte, signer *Signer) (r Request, err error) {
	size, err := RequestSize((*[HeadSize]byte)(message))
	if err != nil || size > len(message) {
		return r, ErrMalformed
	}
	err = r.Parse(message[:size], signer)
	return r, err
}

func TestARequestIsGoodOnceAndOnOneLink(t *testing.T) {
	message := sample.Append(nil, NewSigner([]byte("key")))
	server := NewSigner([]byte("key"))
	if got, err := parse(message, server); err != nil || !reflect.DeepEqual(got, sample) {
		t.Fatalf("got %+v, %v", got, err)
	}
	for name, signer := range map[string]*Signer{"replayed": server, "on another link": NewSigner([]byte("other"))} {
		if _, err := parse(message, signer); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s: %v", name, err)
		}
	}
	for i := range message {
		message[i] ^= 1
		if _, err := parse(message, NewSigner([]byte("key"))); err == nil {
			t.Errorf("byte %d is not covered", i)
		}
		message[i] ^= 1
	}
}

func TestRequestsPastTheLimitsAreRefused(t *testing.T) {
	for _, spans := range [][]Span{
		{{Length: 4_000_000_000}}, {{Length: MaxRange + 1}}, {{Offset: -1}}, {{Offset: math.MaxInt64, Length: 1}},
		make([]Span, MaxBatch+1),
	} {
		message := (&Request{Verb: GetSpans, Spans: spans}).Append(nil, NewSigner(nil))
		if _, err := parse(message, NewSigner(nil)); !errors.Is(err, ErrMalformed) {
			t.Errorf("%d of %+v: %v", len(spans), spans[0], err)
		}
	}
}

// FuzzRequest signs its input, as a faulty holder of the token would.
func FuzzRequest(f *testing.F) {
	message := sample.Append(nil, NewSigner(nil))
	f.Add(message[:len(message)-SignatureSize])
	f.Add([]byte{byte(Ping), 255, 0, 0, 0, 0, 0, 0, 0, 0})
	f.Fuzz(func(t *testing.T, body []byte) {
		message := append(body[:len(body):len(body)], NewSigner(nil).Sign(body)...)
		r, err := parse(message, NewSigner(nil))
		again := r.Append(nil, NewSigner(nil))
		if err == nil && (len(again) > MaxRequestSize || !reflect.DeepEqual(again, message)) {
			t.Fatalf("accepted %x as %+v", message, r)
		}
	})
}
