package relay

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/net/netutil"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/launch/launcher"
	"github.com/dsort/dsort/internal/launch/link"
	"github.com/dsort/dsort/internal/launch/process"
)

const (
	alpn = "dsort-relay/1"
	// dialTimeout bounds a connection from one relay to another, and a request for the executable.
	dialTimeout = 10 * time.Second
	// copyTimeout bounds one download of the executable.
	copyTimeout = time.Minute
	// startTimeout bounds each of the two processes that a listener starts with.
	startTimeout = time.Minute
	// maxCopying is far above the machines that download at once. It bounds what strangers to the port can hold.
	maxCopying = 32
	// A listener's process inherits its request in this variable, and its ports as these descriptors.
	requestVariable = "DSORT_LISTEN"
	relayFD, copyFD = 3, 4
)

// Listener is a relay that another relay reaches over the network, so that the launcher needs no connection of its own
// to that machine. It outlasts the command that has started it, and ends with its one connection.
type Listener struct {
	Address netip.AddrPort
	// Token admits the other relay. It is a string, since an auth.Token does not marshal.
	Token string
	// Timeout is how long the listener may be silent.
	Timeout time.Duration
	// Copy is a URL from which other machines can get the listener's executable.
	Copy string
}

type listenRequest struct {
	IP    netip.Addr
	Token string
	// Wait is how long the listener waits for its connection.
	Wait time.Duration
}

// copyPath keeps the executable, which may be a user's own program, from those who lack the URL.
func (r listenRequest) copyPath() string { return fmt.Sprintf("/%x", auth.Token(r.Token).Key("copy")) }

// StartListener starts a listener on an address of a machine, and returns once the command that did so has ended.
func StartListener(
	ctx context.Context, start launcher.StartFunc, ip netip.Addr, request launcher.Request,
) (*Listener, error) {
	p, err := start(ctx, launcher.AgentArgument, launcher.ListenArgument)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { process.ClosePipes(p.Stdin, p.Stdout) })()
	token := string(auth.NewToken())
	_ = json.NewEncoder(p).Encode(listenRequest{ip, token, request.JoinTimeout}) // the exit status says more
	// A user's program may print anything before it gets here.
	for lines := bufio.NewScanner(p); lines.Scan(); {
		var l Listener
		if json.Unmarshal(lines.Bytes(), &l) == nil && l.Address.IsValid() {
			_ = p.Stop(process.KillGrace) // the listener no longer depends on it
			l.Token = token
			l.Timeout = request.SilenceTimeout
			return &l, nil
		}
	}
	return nil, errors.Join(errors.New("its listener has not started"), p.Stop(process.KillGrace))
}

// dial is an Opener.
func (l *Listener) dial(ctx context.Context) (link.Process, error) {
	plain, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", l.Address.String())
	if err != nil {
		return nil, err
	}
	// The kernel has answered for the listener, whose own process may be slow to start.
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	conn := tls.Client(plain, auth.Token(l.Token).ClientTLS(alpn))
	if err := conn.HandshakeContext(ctx); err != nil {
		_ = plain.Close() // a handshake that was canceled has closed it
		return nil, err
	}
	return dialed{conn}, nil
}

type dialed struct{ net.Conn }

func (d dialed) Stop(time.Duration) error {
	_ = d.Close() // each program has had its own report
	return nil
}

// Listen is the other end of StartListener. It opens the ports and leaves them to a process of the same arguments,
// in which it then serves them.
func Listen(ctx context.Context, in io.Reader, out io.Writer) error {
	var request listenRequest
	if inherited := os.Getenv(requestVariable); inherited != "" {
		if err := errors.Join(json.Unmarshal([]byte(inherited), &request), os.Unsetenv(requestVariable)); err != nil {
			return err
		}
		relayPort, relayErr := inheritPort(relayFD)
		copyPort, copyErr := inheritPort(copyFD)
		if err := errors.Join(relayErr, copyErr); err != nil {
			return err
		}
		return request.serve(ctx, relayPort, copyPort)
	}
	if err := json.NewDecoder(in).Decode(&request); err != nil {
		return err
	}
	relayPort, relayAddress, relayErr := openPort(request.IP)
	copyPort, copyAddress, copyErr := openPort(request.IP)
	executable, selfErr := process.Self()
	inherited, jsonErr := json.Marshal(request)
	if err := errors.Join(relayErr, copyErr, selfErr, jsonErr); err != nil {
		return err
	}
	cmd := exec.Command(executable, launcher.AgentArgument, launcher.ListenArgument)
	cmd.Env = append(os.Environ(), requestVariable+"="+string(inherited))
	cmd.ExtraFiles = []*os.File{relayPort, copyPort}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	url := "http://" + copyAddress.String() + request.copyPath()
	return json.NewEncoder(out).Encode(Listener{Address: relayAddress, Copy: url})
}

func openPort(ip netip.Addr) (*os.File, netip.AddrPort, error) {
	listener, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(ip, 0)))
	if err != nil {
		return nil, netip.AddrPort{}, err
	}
	file, err := listener.File()
	return file, netip.AddrPortFrom(ip, uint16(listener.Addr().(*net.TCPAddr).Port)), errors.Join(err, listener.Close())
}

// inheritPort keeps the port from the programs that this process starts.
func inheritPort(fd uintptr) (net.Listener, error) {
	file := os.NewFile(fd, "port")
	listener, err := net.FileListener(file)
	return listener, errors.Join(err, file.Close())
}

// serve is a relay for the client that shows the token. It ends with that connection, or if none has come in time.
func (r listenRequest) serve(ctx context.Context, relayPort, copyPort net.Listener) error {
	executable, err := process.Self()
	if err != nil {
		return err
	}
	routes := http.NewServeMux()
	routes.HandleFunc("GET "+r.copyPath(), func(w http.ResponseWriter, request *http.Request) {
		http.ServeFile(w, request, executable)
	})
	copies := &http.Server{Handler: routes, ReadTimeout: dialTimeout, WriteTimeout: copyTimeout}
	// A machine that gets no copy here gets one from the launcher.
	go func() { _ = copies.Serve(netutil.LimitListener(copyPort, maxCopying)) }()

	waiting, stopWaiting := context.WithTimeout(ctx, r.Wait)
	defer stopWaiting()
	context.AfterFunc(waiting, func() { _ = relayPort.Close() }) // nobody is left to tell
	auth.Accept(waiting, relayPort, auth.Token(r.Token).ServerTLS(alpn), func(conn *tls.Conn) {
		stopWaiting()
		Serve(ctx, conn, conn)
		_ = conn.Close() // each program has had its own report
	}, func(error) {}) // the relay that dials reports its own failure
	return copies.Close()
}
