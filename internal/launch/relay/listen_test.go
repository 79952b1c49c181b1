package relay

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/test/actor"
)

// listen returns a listener that runs in this process, and a channel for its end.
func listen(t *testing.T, wait time.Duration) (*Listener, <-chan error) {
	relayPort, relayErr := net.ListenTCP("tcp", &net.TCPAddr{IP: call.Loopback.AsSlice()})
	copyPort, copyErr := net.ListenTCP("tcp", &net.TCPAddr{IP: call.Loopback.AsSlice()})
	actor.Must(t, errors.Join(relayErr, copyErr))
	request := listenRequest{Token: string(auth.NewToken()), Wait: wait}
	ended := make(chan error, 1)
	go func() { ended <- request.serve(t.Context(), relayPort, copyPort) }()
	return &Listener{
		Address: relayPort.Addr().(*net.TCPAddr).AddrPort(), Token: request.Token,
		Copy: "http://" + copyPort.Addr().String() + request.copyPath(),
	}, ended
}

func TestAListenerServesOnlyTheHolderOfItsToken(t *testing.T) {
	l, ended := listen(t, time.Hour)
	silent, err := net.Dial("tcp", l.Address.String())
	actor.Must(t, err)
	defer func() { actor.Must(t, silent.Close()) }()

	// This client does not check the listener, so only the listener's own check can end the connection.
	config := auth.NewToken().ClientTLS(alpn)
	config.VerifyConnection = nil
	stranger, err := tls.Dial("tcp", l.Address.String(), config)
	actor.Must(t, err)
	if _, err := stranger.Read(make([]byte, 1)); !errors.Is(auth.Explain(err), auth.ErrWrongToken) {
		t.Errorf("a client with another token reads %v", err)
	}
	_ = stranger.Close() // the listener has closed it already

	r := &localRelay{Relay: New(time.Minute)}
	p, err := r.Start(t.Context(), r.open, Command{Program: "echo", Args: []string{"hello"}, Via: l})
	actor.Must(t, err)
	if said, err := io.ReadAll(p); string(said) != "hello\n" || err != nil {
		t.Errorf("the program said %q, %v", said, err)
	}
	actor.Must(t, errors.Join(p.Stop(time.Minute), <-ended))
}

func TestAListenerOffersItsProgramOnlyAtItsURL(t *testing.T) {
	l, _ := listen(t, time.Hour)
	for url, want := range map[string]int{l.Copy: http.StatusOK, l.Copy[:len(l.Copy)-1]: http.StatusNotFound} {
		response, err := http.Head(url)
		actor.Must(t, err)
		actor.Must(t, response.Body.Close())
		if response.StatusCode != want {
			t.Errorf("%s gives %s", url, response.Status)
		}
	}
}

func TestAListenerThatNobodyReachesEnds(t *testing.T) {
	_, ended := listen(t, time.Millisecond)
	actor.Must(t, <-ended)
}
