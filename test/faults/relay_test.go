package faults_test

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// relay stands between workers and their master. It hangs up on them until it knows the master.
type relay struct {
	address string
	from    net.IP // the address that the master sees, if it is set before master
	master  atomic.Pointer[string]
	// hidesDeath keeps the next end of a connection from the master, as when a host loses power.
	hidesDeath atomic.Bool
}

func startRelay(t *testing.T) *relay {
	listener, err := net.Listen("tcp", anyPort)
	check(t, err)
	r := &relay{address: listener.Addr().String()}
	var running sync.WaitGroup
	running.Go(func() {
		for worker, err := listener.Accept(); err == nil; worker, err = listener.Accept() {
			running.Go(func() { r.serve(t.Context(), worker) })
		}
	})
	t.Cleanup(func() {
		check(t, listener.Close())
		running.Wait()
	})
	return r
}

// serve ignores errors, since the ends see them for themselves.
func (r *relay) serve(ctx context.Context, worker net.Conn) {
	defer func() { _ = worker.Close() }()
	address := r.master.Load()
	if address == nil {
		return
	}
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: r.from}}
	master, err := dialer.Dial("tcp", *address)
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() { _ = master.Close() })
	go func() {
		_, _ = io.Copy(master, worker)
		if !r.hidesDeath.Swap(false) {
			_ = master.Close()
		}
	}()
	_, _ = io.Copy(worker, master)
}
