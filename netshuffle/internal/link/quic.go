package link

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/quic-go/quic-go"

	"github.com/dsort/dsort/internal/auth"
)

const (
	// smallestPacket fits the 1280-byte MTU of tunnels; discovery raises it.
	smallestPacket = 1200
	// requestWindow is enough for an accepted link, which reads only requests.
	requestWindow = 16 << 10
	// unlimited is the window of a connection, whose one stream has a window already. A second would only add frames.
	unlimited = 1 << 50
)

// The hint from checkBuffers replaces quic-go's own log line.
var silenceQUIC = sync.OnceValue(func() error {
	return os.Setenv("QUIC_GO_DISABLE_RECEIVE_BUFFER_WARNING", "true")
})

// These errors are how the two ways of closing a connection look from its other end.
var (
	quicHangUp  = &quic.ApplicationError{Remote: true, ErrorCode: 0}
	quicEvicted = &quic.ApplicationError{Remote: true, ErrorCode: 1} // during the handshake
)

type admissionKey struct{}

// omissions lets a benchmark leave out what this package adds to quic-go on Linux, to show what each part gains.
type omissions struct{ backlog, ownSockets bool }

type quicEndpoint struct {
	config         Config
	without        omissions
	server, client *tls.Config
	resetKey       quic.StatelessResetKey
	socket         *net.UDPConn
	transport      *quic.Transport
	listener       *quic.EarlyListener
	gate           *gate
	running        sync.WaitGroup
	checked        sync.Once // for segmentation offload
	clients        sync.Map  // from the netip.AddrPort of each accepted link to whether it has its own socket
	// admitting is held while quic-go's reader admits a client and starts the goroutine that serves it. That reader is
	// not one of those that are running, so Close could otherwise miss the new goroutine.
	admitting sync.Mutex
}

// ListenQUIC returns an Endpoint whose links are each one stream of their own
// connection, since quic-go gives a connection only one core.
func ListenQUIC(config Config) (Endpoint, error) { return listenQUIC(config, omissions{}) }

func listenQUIC(config Config, without omissions) (Endpoint, error) {
	if err := silenceQUIC(); err != nil {
		return nil, err
	}
	address, err := net.ResolveUDPAddr("udp", config.Listen)
	if err != nil {
		return nil, err
	}
	socket, err := net.ListenUDP("udp", address)
	if err != nil {
		return nil, err
	}
	tuned, err := tune(socket)
	if err != nil {
		drop(socket)
		return nil, err
	}
	e := &quicEndpoint{
		config:  config,
		without: without,
		server:  config.Token.ServerTLS(config.Protocol),
		client:  config.Token.ClientTLS(config.Protocol),
		socket:  socket,
		gate:    newGate(config.MaxAccepted),
	}
	// A post-quantum hello takes two packets, and a full gate may admit only one of them.
	e.client.CurvePreferences = []tls.CurveID{tls.X25519}
	// The key outlives the process, so a restarted node can reset its old links.
	e.resetKey = config.Token.Key("quic reset " + strconv.Itoa(e.Port()))
	if !without.ownSockets {
		e.separateLinks(tuned)
	}
	e.transport, e.listener, err = e.listenOn(tuned, e.admitShared)
	if err != nil {
		drop(socket)
		return nil, err
	}
	checkBuffers(socket, config.Warn)
	e.running.Go(e.accept)
	return e, nil
}

// listenOn returns a listener that hands over connections during their handshake, so that the gate can evict them.
func (e *quicEndpoint) listenOn(
	socket net.PacketConn, admit func(context.Context, *quic.ClientInfo) (context.Context, error),
) (*quic.Transport, *quic.EarlyListener, error) {
	transport := &quic.Transport{Conn: socket, StatelessResetKey: &e.resetKey, ConnContext: admit}
	listener, err := transport.ListenEarly(e.server, e.settings(requestWindow, 1))
	return transport, listener, err
}

func (e *quicEndpoint) settings(window int, incomingStreams int64) *quic.Config {
	return &quic.Config{
		HandshakeIdleTimeout:           e.config.Timeout,
		MaxIdleTimeout:                 3 * e.config.Timeout, // a link's own deadlines come first
		InitialStreamReceiveWindow:     uint64(window),
		MaxStreamReceiveWindow:         uint64(window),
		InitialConnectionReceiveWindow: unlimited,
		MaxConnectionReceiveWindow:     unlimited,
		MaxIncomingStreams:             incomingStreams,
		MaxIncomingUniStreams:          -1,
		InitialPacketSize:              smallestPacket,
	}
}

func (e *quicEndpoint) Port() int { return e.socket.LocalAddr().(*net.UDPAddr).Port }

func (e *quicEndpoint) Close() error {
	err := e.listener.Close()
	e.admitting.Lock()
	e.gate.close()
	e.admitting.Unlock()
	release := sync.OnceValue(func() error { return errors.Join(e.transport.Close(), e.socket.Close()) })
	// A reply that waits for a stalled disk must not keep the port from the next node.
	defer time.AfterFunc(time.Second/2, func() { _ = release() }).Stop()
	e.running.Wait()
	return errors.Join(err, release())
}

// admission is a client's place at the gate.
type admission struct {
	slot    *slot
	evicted context.Context
	leave   func()
}

// admit gives a client a slot before its handshake costs anything. It refuses a client that has a slot already.
func (e *quicEndpoint) admit(client netip.AddrPort, ownSocket bool) (admission, bool) {
	if _, known := e.clients.LoadOrStore(client, ownSocket); known {
		return admission{}, false
	}
	evicted, evict := context.WithCancel(context.Background())
	slot := e.gate.admit(evict)
	if slot == nil {
		evict()
		e.clients.Delete(client)
		return admission{}, false
	}
	leave := func() {
		e.clients.Delete(client)
		slot.leave()
	}
	return admission{slot, evicted, leave}, true
}

// admitShared admits a client that could not get a socket of its own, and so uses the listening socket. quic-go cancels
// ctx when the connection ends.
func (e *quicEndpoint) admitShared(ctx context.Context, client *quic.ClientInfo) (context.Context, error) {
	held, ok := e.admit(client.RemoteAddr.(*net.UDPAddr).AddrPort(), false)
	if !ok {
		return nil, errBusy
	}
	context.AfterFunc(ctx, held.leave)
	return context.WithValue(ctx, admissionKey{}, held), nil
}

// awaitHandshake waits for the client to show that it holds the token.
func (t admission) awaitHandshake(connection *quic.Conn) bool {
	select {
	case <-connection.HandshakeComplete():
		return t.slot.markBusy()
	case <-connection.Context().Done():
	case <-t.evicted.Done():
	}
	return false
}

func (e *quicEndpoint) accept() {
	for {
		connection, err := e.listener.Accept(context.Background())
		if err != nil {
			return
		}
		e.running.Go(func() { e.serve(connection, connection.Context().Value(admissionKey{}).(admission)) })
	}
}

func (e *quicEndpoint) serve(connection *quic.Conn, held admission) {
	if !held.awaitHandshake(connection) {
		closeAs(connection, quicEvicted)
		return
	}
	hangUp := func() { closeAs(connection, quicHangUp) }
	defer hangUp()
	defer context.AfterFunc(held.evicted, hangUp)()
	ctx, cancel := context.WithTimeout(held.evicted, e.config.Timeout)
	defer cancel()
	stream, err := connection.AcceptStream(ctx)
	if err != nil {
		return
	}
	conn, err := newConn(stream, connection.ConnectionState().TLS, e.config.Timeout, hangUp)
	if err != nil {
		return
	}
	e.checked.Do(func() { checkOffload(connection.ConnectionState().GSO, e.config.Warn) })
	conn.Peer = connection.RemoteAddr().(*net.UDPAddr).AddrPort().Addr()
	conn.slot = held.slot
	conn.lost.read = func() uint64 { return connection.ConnectionStats().PacketsLost }
	e.config.Serve(conn)
}

func closeAs(connection *quic.Conn, reason *quic.ApplicationError) {
	_ = connection.CloseWithError(reason.ErrorCode, "") // it never fails
}

// Dial gives each link a connected socket of its own. Links then receive on
// separate cores, and a port that has closed is noticed at once.
func (e *quicEndpoint) Dial(ctx context.Context, peer string) (*Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "udp", peer)
	if err != nil {
		return nil, err
	}
	tuned, err := tune(socket.(*net.UDPConn))
	if err != nil {
		drop(socket)
		return nil, err
	}
	transport := &quic.Transport{Conn: tuned}
	connection, err := transport.Dial(ctx, socket.RemoteAddr(), e.client, e.settings(e.config.Window, -1))
	hangUp := func() {
		if connection != nil {
			closeAs(connection, quicHangUp)
		}
		drop(transport)
		drop(socket)
	}
	var conn *Conn
	if err == nil {
		conn, err = e.open(connection, hangUp)
	}
	if err != nil {
		hangUp()
		return nil, explainDial(err, socket.RemoteAddr().(*net.UDPAddr).Port)
	}
	if !e.without.backlog {
		tuned.keepPaceWith(func() uint64 { return connection.ConnectionStats().BytesReceived })
	}
	conn.dropped.read = tuned.dropped
	return conn, nil
}

func (e *quicEndpoint) open(connection *quic.Conn, hangUp func()) (*Conn, error) {
	stream, err := connection.OpenStream()
	if err != nil {
		return nil, err
	}
	return newConn(stream, connection.ConnectionState().TLS, e.config.Timeout, hangUp)
}

// Refused reports whether err says that the peer had no room for the link.
// Over QUIC that may come only after Dial has returned.
func Refused(err error) bool {
	refusal, ok := errors.AsType[*quic.TransportError](err)
	if ok && refusal.Remote {
		// Before the handshake is over, QUIC hides the reason for a close.
		return refusal.ErrorCode == quic.ConnectionRefused || refusal.ErrorCode == quic.ApplicationErrorErrorCode
	}
	return errors.Is(err, quicEvicted) || errors.Is(err, errBusy)
}

func isReset(err error) bool {
	_, reset := errors.AsType[*quic.StatelessResetError](err)
	return reset
}

func explainDial(err error, port int) error {
	if Refused(err) {
		return err
	}
	if _, answered := errors.AsType[*quic.TransportError](err); answered {
		return auth.Explain(err)
	}
	return fmt.Errorf("no QUIC answer on UDP port %d (%w): "+
		"if the peer is running, open that port or use --transport tls", port, err)
}
