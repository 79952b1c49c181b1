package protocol

// AutoTransport leaves the choice to the master, which makes it once it knows the job's hosts.
const AutoTransport Transport = "auto"

// OrFirst returns the transport, or else the one on which workers listen until the master has chosen.
func (t Transport) OrFirst() Transport {
	if t == AutoTransport || t == "" {
		return "quic"
	}
	return t
}
