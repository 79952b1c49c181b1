package protocol

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/heartbeat"
)

const (
	// maxMessage has room for the longest list of input files.
	maxMessage = 512 << 20
	// writeStep is how many bytes must get through within the timeout.
	writeStep = 64 << 10
	// GreetingTimeout bounds the handshake and the first message each way.
	GreetingTimeout = 10 * time.Second
)

// Frame is an encoded message: its length in four bytes, then a line of JSON. A task's data follows that line as it
// is, because samples are most of what a master reads, and JSON reads them slowly. A list of input files follows it in
// its binary form, because JSON would take several times the memory of the list itself.
type Frame []byte

// Encode returns the frame of a message.
func Encode[M Report | Order](message M) (Frame, error) {
	data, err := detachData(&message)
	if err != nil {
		return nil, err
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

// Decode reads one message. It takes memory only in proportion to the bytes that have really arrived.
func Decode[M Report | Order](r io.Reader) (message M, err error) {
	var header [4]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return message, err
	}
	size := binary.BigEndian.Uint32(header[:])
	if size > maxMessage {
		return message, fmt.Errorf("a control message claims %d bytes, over the limit of %d", size, maxMessage)
	}
	var body []byte
	for len(body) < int(size) {
		step := min(int(size)-len(body), max(8*len(body), writeStep))
		body = append(make([]byte, 0, len(body)+step), body...)[:len(body)+step]
		if _, err := io.ReadFull(r, body[len(body)-step:]); err != nil {
			return message, err
		}
	}
	line, data, _ := bytes.Cut(body, []byte{'\n'})
	if err := json.Unmarshal(line, &message); err != nil {
		return message, fmt.Errorf("malformed control message: %w", err)
	}
	if len(data) == 0 {
		return message, nil
	}
	return message, attachData(&message, data)
}

// detachData returns what follows a message's line. It takes that data out of copies of the message's structs, so
// the caller's structs do not change.
func detachData[M Report | Order](message *M) (data []byte, _ error) {
	var files input.Files
	switch m := any(message).(type) {
	case *Report:
		if m.Done != nil {
			m.Done = new(*m.Done)
			data = m.Done.Outcome.Data
			m.Done.Outcome.Data = nil
		} else if m.Ready != nil {
			m.Ready = new(*m.Ready)
			files = m.Ready.Files
			m.Ready.Files = nil
		}
	case *Order:
		if m.Welcome != nil && m.Welcome.Shared != nil {
			m.Welcome = new(*m.Welcome)
			m.Welcome.Shared = new(*m.Welcome.Shared)
			files = m.Welcome.Shared.Files
			m.Welcome.Shared.Files = nil
		}
	}
	if len(files) == 0 {
		return data, nil
	}
	return files.MarshalBinary()
}

// attachData is the inverse of detachData.
func attachData[M Report | Order](message *M, data []byte) error {
	switch m := any(message).(type) {
	case *Report:
		if m.Done != nil {
			m.Done.Outcome.Data = data
		} else if m.Ready != nil {
			return m.Ready.Files.UnmarshalBinary(data)
		}
	case *Order:
		if m.Welcome != nil && m.Welcome.Shared != nil {
			return m.Welcome.Shared.Files.UnmarshalBinary(data)
		}
	}
	return nil
}

// Conn is a control connection, which fails when the other end is silent for too long.
type Conn struct {
	socket net.Conn
	reader *bufio.Reader
	// Timeout is zero, for no limit, within one process. It changes only before the connection is shared.
	Timeout time.Duration
}

// NewConn wraps a socket.
func NewConn(socket net.Conn, timeout time.Duration) *Conn {
	c := &Conn{socket: socket, Timeout: timeout}
	c.reader = bufio.NewReader(heartbeat.Reader{Source: socket, Timeout: func() time.Duration { return c.Timeout }})
	return c
}

func (c *Conn) deadline() time.Time {
	if c.Timeout == 0 {
		return time.Time{}
	}
	return time.Now().Add(c.Timeout)
}

func (c *Conn) Read(p []byte) (int, error) { return c.reader.Read(p) }

// Write sends a frame. Only one goroutine may write at a time.
func (c *Conn) Write(f Frame) error {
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

// Close skips TLS's closing alert, which could block. Every message has its length, so a truncation shows anyway.
func (c *Conn) Close() {
	socket := c.socket
	if secure, ok := socket.(interface{ NetConn() net.Conn }); ok {
		socket = secure.NetConn()
	}
	_ = socket.Close() // the other end finds out either way
}

// Explain puts the failure of a connection into a few words.
func (c *Conn) Explain(err error) string {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Sprintf("silent for %v", c.Timeout)
	}
	_, broken := errors.AsType[*net.OpError](err)
	if broken || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return "its connection closed"
	}
	return err.Error()
}

// Send writes a report.
func (c *Conn) Send(r Report) error {
	f, err := Encode(r)
	if err != nil {
		return err
	}
	return c.Write(f)
}

// LocalIP returns the address of this end.
func (c *Conn) LocalIP() netip.Addr { return IPOf(c.socket.LocalAddr()) }

// RemoteIP returns the address of the other end.
func (c *Conn) RemoteIP() netip.Addr { return IPOf(c.socket.RemoteAddr()) }

// IPOf returns the address of one end of a TCP connection.
func IPOf(addr net.Addr) netip.Addr {
	tcp, _ := addr.(*net.TCPAddr) // a pipe has none
	return tcp.AddrPort().Addr().Unmap()
}
