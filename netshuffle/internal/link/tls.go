package link

// ListenTLS returns an Endpoint whose links are TLS over TCP.
func ListenTLS(config Config) (Endpoint, error) {
	config.Protocol += "+tls" // so that a node on plain TCP is told that it differs
	return listenTCP(config, true)
}
