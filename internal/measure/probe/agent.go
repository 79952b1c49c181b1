package probe

import (
	"context"
	"time"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/launch/call"
)

const (
	measureMethod call.Method[measureRequest, measurement] = "measure"
	listenMethod  call.Method[listenRequest, string]       = "listen"
	greetMethod   call.Method[greetRequest, call.None]     = "greet"
	receiveMethod call.Method[time.Duration, reception]    = "receive"
	hangUpMethod  call.Method[call.None, call.None]        = "hang up"
	putMethod     call.Method[storeRequest, float64]       = "put"
	getMethod     call.Method[storeRequest, storeRate]     = "get"
)

// Agent is the probe's part on a worker's host. It takes one call at a time.
type Agent struct {
	// Disks notices a disk that stalls.
	Disks *disk.Disks
	// WillWrite is told a prefix before objects are written under it.
	WillWrite func(prefix string)

	link *link
}

// Handlers returns what answers a Group's calls.
func (a *Agent) Handlers() []call.Handler {
	return []call.Handler{
		measureMethod.Handler(a.measure),
		listenMethod.Handler(a.listen),
		greetMethod.Handler(a.greet),
		receiveMethod.Handler(a.receive),
		hangUpMethod.Handler(func(context.Context, call.None) (call.None, error) { return call.None{}, a.Close() }),
		putMethod.Handler(a.put),
		getMethod.Handler(get),
	}
}
