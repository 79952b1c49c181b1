package master

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"syscall"
	"time"

	"github.com/dsort/dsort/internal/engine/journal"
	"github.com/dsort/dsort/internal/hostaddr"
)

// portTimeout outlasts the exit of a killed master, which may release its journal before its port.
const portTimeout = 2 * time.Second

// listen opens the master's port, and returns the address that workers should use. Unless another is asked for,
// the port is that of the master before.
func (m *master) listen(ctx context.Context) (net.Listener, netip.AddrPort, error) {
	if m.Listener != nil {
		return m.Listener, netip.AddrPort{}, nil
	}
	address := cmp.Or(m.Listen, ":0")
	if host, port, _ := net.SplitHostPort(address); port == "0" && m.past != nil && !m.OwnsWorkers {
		address = net.JoinHostPort(host, strconv.Itoa(int(m.past.Port)))
	}
	listener, err := m.bind(ctx, address)
	for start := time.Now(); m.past != nil && errors.Is(err, syscall.EADDRINUSE) && time.Since(start) < portTimeout; {
		time.Sleep(tickInterval / 10)
		listener, err = m.bind(ctx, address)
	}
	if err != nil {
		return nil, netip.AddrPort{}, fmt.Errorf("%w; choose another --listen", err)
	}
	bound := listener.Addr().(*net.TCPAddr).AddrPort()
	m.log.Append(journal.Record{Port: bound.Port()})
	if err := m.log.Sync(); err != nil {
		return nil, netip.AddrPort{}, errors.Join(err, listener.Close())
	}
	m.listening = true
	ip := bound.Addr().Unmap()
	if ip.IsUnspecified() {
		ip = hostaddr.Public()
		// The shuffle's networks need not reach the master's host.
		if ips, _ := hostaddr.On(m.Networks); len(ips) > 0 {
			ip = ips[0]
		}
	}
	return listener, netip.AddrPortFrom(ip, bound.Port()), nil
}

// bind lets the successor of a master with a journal share its port, in case this one is only stopped. Sharing is
// allowed after the port is taken, so that two jobs cannot have one by mistake.
func (m *master) bind(ctx context.Context, address string) (net.Listener, error) {
	var config net.ListenConfig
	if m.Journal != nil && m.Journal.Stopped > 0 {
		config.Control = func(_, _ string, socket syscall.RawConn) error { return sharePort(socket, 0) }
	}
	config.SetMultipathTCP(false)
	listener, err := config.Listen(ctx, "tcp", address)
	if err != nil || m.Journal == nil {
		return listener, err
	}
	socket, err := listener.(*net.TCPListener).SyscallConn()
	if err == nil {
		err = sharePort(socket, m.Journal.Stopped)
	}
	if err != nil {
		m.notef("warning: %v; if this master is stopped, it must be killed before another can follow it", err)
	}
	return listener, nil
}
