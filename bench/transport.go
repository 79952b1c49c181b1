package bench

import (
	"slices"

	"github.com/dsort/dsort/internal/engine/protocol"
	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/netshuffle"
)

// AutoTransport is the default of Options.Transport. It means QUIC, except between hosts whose links are faster than
// their cores can fill over QUIC, where it means TLS. Detail.Transport holds the one that a trial used.
const AutoTransport = netshuffle.Transport(protocol.AutoTransport)

// choices has what AutoTransport stands for, by the number of workers. Without a probe it is empty, and each trial's
// master chooses.
type choices map[int]hardware.Choice

// settle returns the transport that a job of so many workers is to be given.
func (all choices) settle(transport netshuffle.Transport, workers int) netshuffle.Transport {
	if choice, isKnown := all[workers]; isKnown && transport == AutoTransport {
		return netshuffle.Transport(choice.Transport)
	}
	return transport
}

// possibleTransports returns the transports that a list may come to.
func possibleTransports(asked []netshuffle.Transport) []netshuffle.Transport {
	if i := slices.Index(asked, AutoTransport); i >= 0 {
		return listOr(slices.Replace(slices.Clone(asked), i, i+1, netshuffle.QUIC, netshuffle.TLS))
	}
	return asked
}

// chooseTransport settles AutoTransport for a group that has been probed. It fails if the probe found that the only
// transport of the group's trials does not work.
func (g *group) chooseTransport() error {
	g.choices[len(g.workers)] = hardware.ChooseTransport(g.describe())
	if g.cluster.LeavesOut && g.broken[netshuffle.QUIC] != nil {
		g.choices[len(g.workers)] = hardware.Choice{
			Transport: string(netshuffle.TLS), Reason: "QUIC does not work here",
		}
	}
	var used []netshuffle.Transport
	for _, transport := range g.Sweep.Transport {
		used = listOr(append(used, g.choices.settle(transport, len(g.workers))))
	}
	if slices.Contains(used, netshuffle.QUIC) {
		g.warnOfSlowQUIC()
	}
	if len(used) > 1 {
		return nil
	}
	return g.broken[used[0]]
}

func (g *group) warnOfSlowQUIC() {
	if warning := slowQUIC(g.describe()); warning != "" {
		g.noteOnce(warning)
	}
}

// slowQUIC returns a warning if QUIC reaches under half of TCP's rate on a real link.
func slowQUIC(workers []resultfile.Worker) string {
	advice := hardware.SlowQUIC(hardware.TotalLimits(workers))
	if advice == "" || hardware.OnLoopback(workers) {
		return ""
	}
	return "warning: between these workers " + advice
}
