package verdict

import (
	"cmp"
	"slices"

	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

const (
	// contended is the load from which cores keep work waiting. Work comes in bursts, so disks and links then stand
	// idle for want of CPU time, well before the cores are busy throughout.
	contended = 0.5
	// QUIC can hold a job back only if its rate needs this share of the cores. On a slow link it may take far more,
	// since it wakes for each packet, but it would make do with less.
	hinderingLoad = 0.25
)

// transfers are the resources that move bytes at a rate which is known.
var transfers = []hardware.Resource{hardware.Disks, hardware.Links, hardware.Paths, hardware.Uplinks, hardware.Stores}

// explainStarved finds a job whose disks or links seem to be its limit, but were left with time to spare while the
// cores were busy. Other disks or links would not have made it faster.
func (j judge) explainStarved(top hardware.Resource) (finding, bool) {
	quicHinders := j.isQUICCostly() && j.QUICLoad() >= hinderingLoad
	switch {
	case top == hardware.Fetches:
		// Without a probe, nothing but a costly transport speaks against a slow link, which makes the same waits.
		if len(j.slowPeers) > 0 || j.Limits.TCP == 0 && !quicHinders {
			return finding{}, false
		}
	case !slices.Contains(transfers, top), len(j.culprits(top)) > 0, hardware.StandsOut*j.need(top) >= j.PassSeconds():
		return finding{}, false
	}
	var starved, busy float64
	cpu := slices.MaxFunc([]hardware.Resource{hardware.Cores, hardware.Quotas}, func(a, b hardware.Resource) int {
		return cmp.Compare(j.need(a), j.need(b))
	})
	for pass, p := range j.Passes {
		moving := calc.Max(transfers, func(r hardware.Resource) float64 { return j.load(r, pass) })
		if hardware.StandsOut*moving < 1 && j.load(cpu, pass) >= contended {
			starved += p.Seconds
			busy += j.needIn(cpu, pass)
		}
	}
	switch {
	case starved < limitedShare*j.Seconds:
		return finding{}, false
	case busy < nearLimit*starved && !quicHinders:
		return j.explainLoss(), true
	}
	f := j.explain(cpu, min(starved/j.Seconds, 1))
	if f.Cause != resultfile.CauseTransport {
		return f, true
	}
	// A cheaper transport saves the time in which all stood idle too, and not just the cores' own.
	if 1-calc.Max(transfers, j.need)/j.Seconds >= worthwhile {
		f.Advice = hardware.LeaveQUIC
	}
	if top == hardware.Fetches && j.Limits.TCP == 0 {
		f.probeHint = "dsort probe tells what the links could carry"
	}
	return f, true
}

// quicShare returns the share of the CPU time that went into QUIC, which is zero on another transport.
func (j judge) quicShare() float64 {
	if j.Settings.Transport != "quic" {
		return 0
	}
	return j.ShuffleShare() - j.CodecShare()
}

func (j judge) isQUICCostly() bool { return j.quicShare() >= costlyShare }
