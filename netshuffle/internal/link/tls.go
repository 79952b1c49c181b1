package link

import (
	"crypto/tls"
	"net"
	"sync"
	"time"
)

// BatchSize is the memory that a TLS link holds during a write.
const BatchSize = 128 << 10

var batches = sync.Pool{New: func() any { return new([BatchSize]byte) }}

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
	batch := batches.Get().(*[BatchSize]byte)
	defer batches.Put(batch)
	s.socket.batch = batch[:0]
	defer func() { s.socket.batch = nil }()
	n, err := s.Conn.Write(p)
	if err != nil {
		return n, err
	}
	return n, s.socket.flush()
}

// batchingSocket lies beneath crypto/tls, which cannot go on after a write's deadline. So it keeps deadlines to
// itself, and fails only if no byte has gone for the whole timeout.
type batchingSocket struct {
	net.Conn
	patient Conn
	batch   []byte // nil outside tlsStream.Write
}

func newBatchingSocket(socket net.Conn, timeout time.Duration) *batchingSocket {
	return &batchingSocket{Conn: socket, patient: Conn{stream: socket, timeout: timeout}}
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
	err := s.patient.Write(s.batch)
	s.batch = s.batch[:0]
	return err
}
