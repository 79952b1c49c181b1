package netshuffle_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/dsort/dsort/netshuffle"
)

// text serves one blob from memory.
type text []byte

func (text) Index(uint32) ([]byte, error) { return nil, nil }

func (t text) Open(r netshuffle.Range) (netshuffle.Extent, error) {
	if r.Blob != 1 || r.Offset+int64(r.Length) > int64(len(t)) {
		return netshuffle.Extent{}, errors.New("no such range")
	}
	return netshuffle.Extent{Bytes: t[r.Offset:][:r.Length]}, nil
}

func Example() {
	options := netshuffle.Options{Listen: "127.0.0.1:0", Token: "a long random secret", Store: text("hello, shuffle")}
	sender, err := netshuffle.Listen(options)
	if err != nil {
		log.Panic(err)
	}
	defer func() { _ = sender.Close() }()
	receiver, err := netshuffle.Listen(options)
	if err != nil {
		log.Panic(err)
	}
	defer func() { _ = receiver.Close() }()

	peer := fmt.Sprintf("127.0.0.1:%d", sender.Port())
	word := make([]byte, 7)
	ranges := []netshuffle.Range{{Blob: 1, Offset: 7, Length: 7}}
	err = receiver.Fetch(context.Background(), peer, ranges, [][]byte{word})
	fmt.Println(string(word), err)
	// Output: shuffle <nil>
}
