package probe

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

const (
	describeMethod call.Method[Share, resultfile.Host]      = "describe host"
	measureMethod  call.Method[measureRequest, measurement] = "measure"

	openMethod    call.Method[openRequest, opened]                       = "open"
	connectMethod call.Method[[][]netip.AddrPort, []resultfile.Obstacle] = "connect"
	sendMethod    call.Method[sendRequest, call.None]                    = "send"
	countMethod   call.Method[countRequest, []resultfile.Arrivals]       = "count"
	floodMethod   call.Method[floodRequest, reception]                   = "flood"

	listenMethod  call.Method[listenRequest, string]   = "listen"
	greetMethod   call.Method[greetRequest, call.None] = "greet"
	receiveMethod call.Method[time.Duration, float64]  = "receive"
	hangUpMethod  call.Method[call.None, call.None]    = "hang up"

	putMethod call.Method[storeRequest, float64]   = "put"
	getMethod call.Method[storeRequest, storeRate] = "get"
)

// Agent is the probe's part on a worker's host. It takes one call at a time.
type Agent struct {
	// Disks notices a disk that stalls.
	Disks *disk.Disks
	// WillWrite is told a prefix before objects are written under it.
	WillWrite func(prefix string)

	sockets *sockets
	link    *link
}

// Handlers returns what answers a Group's calls.
func (a *Agent) Handlers() []call.Handler {
	return []call.Handler{
		describeMethod.Handler(describeHost),
		measureMethod.Handler(a.measure),
		openMethod.Handler(a.open),
		connectMethod.Handler(a.connect),
		sendMethod.Handler(a.send),
		countMethod.Handler(a.count),
		floodMethod.Handler(a.flood),
		listenMethod.Handler(a.listen),
		greetMethod.Handler(a.greet),
		receiveMethod.Handler(a.receive),
		hangUpMethod.Handler(func(context.Context, call.None) (call.None, error) { return call.None{}, a.Close() }),
		putMethod.Handler(a.put),
		getMethod.Handler(get),
	}
}

var errRestarted = errors.New("the agent has been started again since the probe began")

// Close stops the agent's fetching and serving, if it does any.
func (a *Agent) Close() error {
	err := errors.Join(a.sockets.close(), a.link.close())
	a.sockets = nil
	a.link = nil
	return err
}
