package cluster

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"time"
)

const (
	// maxMessage has room for the longest list of input files.
	maxMessage = 512 << 20
	// writeStep is how much must get through within the timeout.
	writeStep = 64 << 10
	// greetingTimeout bounds the handshake and the first message each way.
	greetingTimeout = 10 * time.Second
)

// frame is an encoded message: its length in four bytes, then a line of JSON. A task's data follows
// that line as it is, because samples are most of what a master reads, and JSON reads them slowly.
type frame []byte

func encode[M report | order](message M) (frame, error) {
	var data []byte
	if r, ok := any(&message).(*report); ok && r.Done != nil {
		r.Done = new(*r.Done)
		data, r.Done.Outcome.Data = r.Done.Outcome.Data, nil
	}
	body, err := json.Marshal(message)
	if err != nil {
		return nil, err
	}
	if len(data) > 0 {
		body = slices.Concat(body, []byte{'\n'}, data)
	}
	if len(body) > maxMessage {
		return nil, fmt.Errorf("a control message of %d bytes is over the limit of %d", len(body), maxMessage)
	}
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...), nil
}

// decode reads one message. It takes memory only for bytes that have really arrived.
func decode[M report | order](r io.Reader) (message M, err error) {
	var header [4]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return message, err
	}
	size := binary.BigEndian.Uint32(header[:])
	if size > maxMessage {
		return message, fmt.Errorf("a control message claims %d bytes, over the limit of %d", size, maxMessage)
	}
	var body bytes.Buffer
	if _, err := io.CopyN(&body, r, int64(size)); err != nil {
		return message, err
	}
	line, data, _ := bytes.Cut(body.Bytes(), []byte{'\n'})
	if err := json.Unmarshal(line, &message); err != nil {
		return message, fmt.Errorf("malformed control message: %w", err)
	}
	if r, ok := any(&message).(*report); ok && r.Done != nil && len(data) > 0 {
		r.Done.Outcome.Data = slices.Clone(data) // the master keeps it, and the buffer may be twice its size
	}
	return message, nil
}

// conn is a control connection, which fails when the other end is silent for too long.
type conn struct {
	socket net.Conn
	reader *bufio.Reader
	// timeout is zero, for no limit, within one process. It changes only before the connection is shared.
	timeout time.Duration
	writing sync.Mutex
}

func newConn(socket net.Conn, timeout time.Duration) *conn {
	c := &conn{socket: socket, timeout: timeout}
	c.reader = bufio.NewReader(c)
	return c
}

func (c *conn) deadline() time.Time {
	if c.timeout == 0 {
		return time.Time{}
	}
	return time.Now().Add(c.timeout)
}

func (c *conn) Read(p []byte) (int, error) {
	if err := c.socket.SetReadDeadline(c.deadline()); err != nil {
		return 0, err
	}
	return c.socket.Read(p)
}

func (c *conn) write(f frame) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	for piece := range slices.Chunk(f, writeStep) {
		if err := c.socket.SetWriteDeadline(c.deadline()); err != nil {
			return err
		}
		if _, err := c.socket.Write(piece); err != nil {
			return err
		}
	}
	return nil
}

// close never blocks, as TLS's goodbye could. Messages carry their own ends, so none is needed.
func (c *conn) close() {
	socket := c.socket
	if secure, ok := socket.(interface{ NetConn() net.Conn }); ok {
		socket = secure.NetConn()
	}
	_ = socket.Close() // the other end finds out either way
}

// explain puts the failure of a connection into a few words.
func (c *conn) explain(err error) string {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Sprintf("silent for %v", c.timeout)
	}
	if _, broken := errors.AsType[*net.OpError](err); broken || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return "its connection closed"
	}
	return err.Error()
}
