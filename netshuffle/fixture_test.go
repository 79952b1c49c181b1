package netshuffle

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const testToken = "the token of the tests"

// A testStore has the same bytes in both of these.
const (
	inMemory BlobID = iota + 1
	onDisk
)

type testStore struct {
	data   []byte
	file   *os.File
	onOpen func()
}

func newStore(tb testing.TB, data []byte) *testStore {
	path := filepath.Join(tb.TempDir(), "run")
	must(tb, os.WriteFile(path, data, 0o600))
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	must(tb, err)
	tb.Cleanup(func() { must(tb, file.Close()) })
	return &testStore{data: data, file: file, onOpen: func() {}}
}

// Index returns as many bytes as the group's number.
func (s *testStore) Index(group uint32) ([]byte, error) {
	return bytes.Repeat([]byte{'i'}, int(group)), nil
}

func (s *testStore) Open(r Range) (Extent, error) {
	s.onOpen()
	if r.Blob != inMemory && r.Blob != onDisk || r.Offset+int64(r.Length) > int64(len(s.data)) {
		return Extent{}, errors.New("no such range")
	}
	extent := Extent{File: s.file, Offset: r.Offset}
	if r.Blob == inMemory {
		extent.File, extent.Bytes = nil, s.data[r.Offset:][:r.Length]
	}
	return extent, nil
}

// check fetches ranges and compares them with the store.
func (s *testStore) check(ctx context.Context, n *Node, peer string, ranges ...Range) error {
	into := make([][]byte, len(ranges))
	for i, r := range ranges {
		into[i] = make([]byte, r.Length)
	}
	if err := n.Fetch(ctx, peer, ranges, into); err != nil {
		return err
	}
	for i, r := range ranges {
		if !bytes.Equal(into[i], s.data[r.Offset:][:r.Length]) {
			return fmt.Errorf("wrong bytes for %+v", r)
		}
	}
	return nil
}

func (s *testStore) whole(blob BlobID) Range { return Range{Blob: blob, Length: len(s.data)} }

func start(tb testing.TB, options Options) (n *Node, address string) {
	if options.Listen == "" {
		options.Listen = "127.0.0.1:0"
	}
	if options.Token == "" {
		options.Token = testToken
	}
	n, err := Listen(options)
	must(tb, err)
	tb.Cleanup(func() { must(tb, n.Close()) })
	host, _, err := net.SplitHostPort(options.Listen)
	must(tb, err)
	return n, net.JoinHostPort(host, strconv.Itoa(n.Port()))
}

func pair(tb testing.TB, options Options) (sender, receiver *Node, address string) {
	sender, address = start(tb, options)
	receiver, _ = start(tb, options)
	return sender, receiver, address
}

// unthrottle lets no reply from address pause.
func unthrottle(n *Node, address string) { n.pool.pathTo(address).throttle.size = MaxRange }

func eachTransport(t *testing.T, test func(*testing.T, Transport)) {
	for _, transport := range AllTransports() {
		t.Run(string(transport), func(t *testing.T) { test(t, transport) })
	}
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func wantMessage(t *testing.T, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got %v; want an error with %q", err, phrase)
		}
	}
}

const (
	shortTimeout = 200 * time.Millisecond // for calls that must fail
	safeTimeout  = time.Second            // for calls that must not, even on a busy machine
)
