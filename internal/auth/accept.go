package auth

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"
)

const (
	// maxHandshakes bounds what clients that have not shown the token can hold.
	maxHandshakes    = 256
	handshakeTimeout = 10 * time.Second
	acceptPause      = 100 * time.Millisecond
)

// Accept calls serve, on a goroutine of its own, with each client that completes a handshake, and tells failed of the
// others. It returns once the listener is closed and all those calls have returned.
func Accept(ctx context.Context, listener net.Listener, config *tls.Config, serve func(*tls.Conn), failed func(error)) {
	var serving sync.WaitGroup
	defer serving.Wait()
	for handshakes := make(chan struct{}, maxHandshakes); ; {
		socket, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // out of descriptors, until some handshakes end
			failed(fmt.Errorf("cannot accept a connection: %w", err))
			time.Sleep(acceptPause)
			continue
		}
		handshakes <- struct{}{}
		serving.Go(func() {
			secure := tls.Server(socket, config)
			greeting, cancel := context.WithTimeout(ctx, handshakeTimeout)
			err := secure.HandshakeContext(greeting)
			cancel()
			<-handshakes
			if err != nil {
				host, _, _ := net.SplitHostPort(socket.RemoteAddr().String()) // a pipe has none
				failed(fmt.Errorf("refused a client at %s: %w", host, Explain(err)))
				_ = socket.Close() // nothing was sent that matters
				return
			}
			serve(secure)
		})
	}
}
