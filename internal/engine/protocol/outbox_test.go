package protocol

import (
	"bytes"
	"context"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// recordingSocket keeps what each call has written.
type recordingSocket struct {
	net.Conn
	writes [][]byte
}

func (*recordingSocket) SetWriteDeadline(time.Time) error { return nil }

func (s *recordingSocket) Write(p []byte) (int, error) {
	s.writes = append(s.writes, slices.Clone(p))
	return len(p), nil
}

func TestOutboxJoinsWaitingFramesAndBeatsOnlyWithoutOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		large := bytes.Repeat([]byte{'x'}, writeStep+1)
		socket, outbox := &recordingSocket{}, NewOutbox()
		for _, f := range []Frame{Frame("a"), Frame("b"), large, Frame("c")} {
			outbox.Post(f)
		}
		ctx, stop := context.WithCancel(t.Context())
		beats := 0
		err := outbox.Send(ctx, NewConn(socket, 0), time.Second, func() {
			if beats++; beats == 2 {
				outbox.Post(Frame("status"))
				stop()
			}
		})
		want := [][]byte{[]byte("ab"), large[1:], []byte("x"), []byte("c"), emptyMessage, []byte("status")}
		if err != nil || !slices.EqualFunc(socket.writes, want, bytes.Equal) {
			t.Errorf("wrote %.10q, with %v", socket.writes, err)
		}
	})
	if r, err := Decode[Report](bytes.NewReader(emptyMessage)); err != nil || r != (Report{}) {
		t.Errorf("a heartbeat is %+v, with %v", r, err)
	}
}

func TestOutboxIsBounded(t *testing.T) {
	outbox := NewOutbox()
	for range MaxQueued + 1 {
		outbox.Post(emptyMessage)
	}
	if outbox.Post(emptyMessage) || len(outbox.Take()) != MaxQueued || !outbox.Post(emptyMessage) {
		t.Error("a full outbox must refuse frames until it is emptied")
	}
}
