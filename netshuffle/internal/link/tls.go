package link

import (
	"crypto/tls"
	"net"
	"time"
)

// BatchSize is the memory that a TLS link holds during a write.
const BatchSize = 128 << 10

var batches = Buffers{Size: BatchSize}

// ListenTLS returns an Endpoint whose links are TLS over TCP.
func ListenTLS(config Config) (Endpoint, error) {
	config.Protocol += "+tls" // so that a node on plain TCP is told that it differs
	return listenTCP(config, true)
}

// tlsStream sends many records with each system call, where crypto/tls would make one for every 16 KiB.
type tlsStream struct {
	*tls.Conn
	socket *batchingSocket
}

func (s tlsStream) Write(p []byte) (int, error) {
	batch := Buffer{From: &batches}
	defer batch.Release()
	s.socket.batch = batch.Bytes()[:0]
	defer func() { s.socket.batch = nil }()
	n, err := s.Conn.Write(p)
	if err != nil {
		return n, err
	}
	return n, s.socket.flush()
}

// batchingSocket lies beneath crypto/tls, which cannot continue after a write has passed its deadline. So
// batchingSocket handles deadlines itself, and fails only if no byte has been sent for the whole timeout.
type batchingSocket struct {
	net.Conn
	link  Conn
	batch []byte // nil outside tlsStream.Write
}

func newBatchingSocket(socket net.Conn, timeout time.Duration) *batchingSocket {
	return &batchingSocket{Conn: socket, link: Conn{stream: socket, timeout: timeout}}
}

func (s *batchingSocket) Write(record []byte) (int, error) {
	if s.batch == nil {
		return s.Conn.Write(record)
	}
	if len(s.batch)+len(record) > cap(s.batch) {
		if err := s.flush(); err != nil {
			return 0, err
		}
	}
	s.batch = append(s.batch, record...)
	return len(record), nil
}

func (s *batchingSocket) flush() error {
	err := s.link.Write(s.batch)
	s.batch = s.batch[:0]
	return err
}
