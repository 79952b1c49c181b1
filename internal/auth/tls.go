package auth

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"math/big"
	"strings"
)

// The reasons for which a handshake is refused.
var (
	ErrWrongToken    = errors.New("wrong token: copy the master's token (`dsort token` prints it) to every host")
	ErrWrongProtocol = errors.New("wrong protocol: run the same version of dsort on every host, and check the port")
)

// The TLS alerts that stand for those reasons.
const (
	alertBadCertificate      tls.AlertError = 42
	alertProtocolVersion     tls.AlertError = 70
	alertCertificateRequired tls.AlertError = 116
	alertNoProtocol          tls.AlertError = 120
)

// ServerTLS admits only clients that hold t and speak protocol, an ALPN name.
func (t Token) ServerTLS(protocol string) *tls.Config {
	config := t.config(protocol)
	config.ClientAuth = tls.RequireAnyClientCert
	return config
}

// ClientTLS accepts only servers that hold t and speak protocol, an ALPN name.
func (t Token) ClientTLS(protocol string) *tls.Config {
	config := t.config(protocol)
	config.InsecureSkipVerify = true // the check of the pinned key replaces those of chains, names and dates
	return config
}

// config gives both ends the one key pair that follows from the token. Whoever
// connects sees its public half, and can test guesses at the token against it.
func (t Token) config(protocol string) *tls.Config {
	seed := t.Key("tls identity")
	private := ed25519.NewKeyFromSeed(seed[:])
	public := ed25519.PublicKey(private[ed25519.SeedSize:])
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		panic(err) // the template is constant, and any seed is a valid key
	}
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		NextProtos:             []string{protocol},
		Certificates:           []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		SessionTicketsDisabled: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if state.NegotiatedProtocol != protocol {
				return ErrWrongProtocol
			}
			if len(state.PeerCertificates) == 0 || !public.Equal(state.PeerCertificates[0].PublicKey) {
				return ErrWrongToken
			}
			return nil
		},
	}
}

// Explain turns a failed handshake, at either end and over TCP or QUIC, into
// ErrWrongToken or ErrWrongProtocol. Any other error is returned as it is.
func Explain(err error) error {
	if err == nil {
		return nil
	}
	// crypto/tls gives most of these failures no type that can be matched.
	says := func(phrase string) bool { return strings.Contains(err.Error(), phrase) }
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case errors.Is(err, ErrWrongProtocol), notTLS,
		says(alertNoProtocol.Error()), says(alertProtocolVersion.Error()),
		says("tls: client requested unsupported application protocols"),
		says("tls: client offered only unsupported versions"):
		return ErrWrongProtocol
	case errors.Is(err, ErrWrongToken),
		says(alertBadCertificate.Error()), says(alertCertificateRequired.Error()),
		says("tls: client didn't provide a certificate"):
		return ErrWrongToken
	}
	return err
}
