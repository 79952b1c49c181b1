package acceptance

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/describe"
	"github.com/dsort/dsort/internal/measure/fabric"
	"github.com/dsort/dsort/internal/measure/hardware"
	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// These minimums and figures are of the whole cluster. The others have the names of hardware.Measures.
const (
	// Share is a sort's share of what its hardware allows.
	Share = "share"
	// Uplink is the rate that a group of hosts shares on its way to the others.
	Uplink = "uplink"
)

// Minimum is the least that is accepted of a figure: a rate in bytes per second, or a share of one.
type Minimum struct {
	Name  string
	Least float64
	// Text is the minimum as the user wrote it.
	Text string
}

// MinimumNames returns every name that a minimum can have.
func MinimumNames() []string {
	names := []string{Share, Uplink}
	for _, m := range hardware.Measures {
		names = append(names, m.Name)
	}
	return names
}

// alwaysShown are the measures that get a figure without a minimum.
var alwaysShown = []string{"disk_read", "disk_write", "tcp", "tcp_send", "tcp_even"}

// least returns the highest minimum of a name, or zero.
func (j *judge) least(name string) float64 {
	return calc.Max(calc.Filter(j.minimums, func(m Minimum) bool { return m.Name == name }),
		func(m Minimum) float64 { return m.Least })
}

// applyMinimums sets each figure against its minimum. A figure that was not measured is under every minimum.
func (j *judge) applyMinimums() {
	for _, m := range j.minimums {
		j.Requirements = append(j.Requirements, m.Text)
	}
	hosts := j.worstOfBothProbes()
	for _, m := range hardware.Measures {
		if j.least(m.Name) > 0 || slices.Contains(alwaysShown, m.Name) {
			j.applyToRate(m, hosts)
		}
	}
	j.applyToUplinks()
	j.applyToShares()
}

// worstOfBothProbes returns each host's limits, as low as either probe has found them.
func (j *judge) worstOfBothProbes() []hardware.HostLimits {
	hosts := hardware.LimitsByHost(j.file.FirstProbe())
	after := map[string]resultfile.Limits{}
	for _, h := range hardware.LimitsByHost(j.file.Surveyed().After) {
		after[h.Name] = h.Limits
	}
	for i := range hosts {
		l, later := &hosts[i].Limits, after[hosts[i].Name]
		l.DiskRead = min(l.DiskRead, cmp.Or(later.DiskRead, l.DiskRead))
		l.DiskWrite = min(l.DiskWrite, cmp.Or(later.DiskWrite, l.DiskWrite))
		if link, isKnown := j.laterLinks[hosts[i].Name]; isKnown {
			l.TCP = min(l.TCP, link.Receive)
			l.TCPSend = min(l.TCPSend, link.Send)
		}
	}
	return hosts
}

// unmet starts a finding. has says what there is in place of the minimum, and why may say how that came.
func (j *judge) unmet(name, who, has, why string) resultfile.Finding {
	f := resultfile.Finding{Kind: resultfile.UnderMinimum, Expected: j.least(name)}
	least := rateText(f.Expected)
	if name == Share {
		least = doc.Percent(f.Expected)
	}
	f.Reason = doc.Join("; ", fmt.Sprintf("%s: %s %s, and must be at least %s", who, name, has, least), why)
	return f
}

const notMeasured = "was not measured"

func (j *judge) applyToRate(m hardware.Measure, hosts []hardware.HostLimits) {
	figure := resultfile.Figure{Name: m.Name, Promised: j.least(m.Name)}
	var rates []float64
	var findings []resultfile.Finding
	for _, h := range hosts {
		rate := m.Of(h.Limits)
		f := j.unmet(m.Name, h.Name, "is "+rateText(rate), "")
		if why := m.WhyUnmeasured(h.Limits); why != "" {
			rate = 0
			f = j.unmet(m.Name, h.Name, notMeasured, why)
		} else if figure.WorstHost == "" || rate < figure.Worst {
			figure.Worst = rate
			figure.WorstHost = h.Name
		}
		rates = append(rates, rate)
		if rate < figure.Promised {
			f.Hosts = []string{h.Name}
			f.Measured = rate
			findings = append(findings, f)
		}
	}
	if len(hosts) == 0 && figure.Promised > 0 {
		findings = append(findings, j.unmet(m.Name, "all hosts", notMeasured, "the result has no probe"))
	}
	figure.Typical = calc.UsualRate(rates)
	j.addFigure(figure, findings)
}

func (j *judge) addFigure(figure resultfile.Figure, findings []resultfile.Finding) {
	figure.Unmet = figure.Unmet || len(findings) > 0
	if figure.Promised > 0 || figure.Typical > 0 {
		j.Figures = append(j.Figures, figure)
	}
	j.addAlike(findings)
}

// applyToUplinks adds no finding for an uplink that is too slow, since that has one of its own kind.
func (j *judge) applyToUplinks() {
	figure := resultfile.Figure{Name: Uplink, Promised: j.least(Uplink)}
	network := j.network
	if rates := calc.Sample(network.Uplinks, fabric.Uplink.Rate).Xs; len(rates) > 0 {
		figure.Worst = rates[0]
		figure.Typical = calc.UsualRate(rates)
		figure.Unmet = figure.Worst < figure.Promised
	}
	var findings []resultfile.Finding
	unmeasured := func(why string) { findings = append(findings, j.unmet(Uplink, "all hosts", notMeasured, why)) }
	// Where no uplink shows, the probe has still sent no more than this from one half of the hosts to the other.
	carried := float64(len(network.Nodes)/2) * network.Usual
	switch {
	case figure.Promised == 0:
	case len(network.Paths) == 0 || j.probed.Limits.NoLink:
		unmeasured("no path between two hosts was probed")
	case len(network.Congested) > 0:
		unmeasured("many paths are slow together, and racks are found only if their hosts' names are in a row")
	case len(network.Uplinks) == 0 && carried < figure.Promised:
		unmeasured("half of the hosts' links carry only " + rateText(carried))
	}
	j.addFigure(figure, findings)
}

func (j *judge) applyToShares() {
	figure := resultfile.Figure{Name: Share, Promised: j.least(Share)}
	var shares []float64
	var findings []resultfile.Finding
	for _, s := range j.file.Series() {
		t, who := s.Typical(), describe.Job(s.Setup)
		var f resultfile.Finding
		switch share := t.ShareOfBound(); {
		case math.IsNaN(share):
			f = j.unmet(Share, who, notMeasured, "the hardware's limit is not known")
		case t.Judged().InMemory:
			f = j.unmet(Share, who, notMeasured, "memory stood in for the disks")
		default:
			f = j.unmet(Share, who, "is "+doc.Number(100*share)+"%", "the bottleneck was "+t.Judged().Reason)
			f.Hosts = hostsOf(t, t.Judged().Workers...)
			f.Measured = share
			shares = append(shares, share)
		}
		if f.Measured < figure.Promised {
			findings = append(findings, f)
		}
	}
	if len(j.file.Series()) == 0 && figure.Promised > 0 {
		findings = append(findings, j.unmet(Share, "all hosts", notMeasured, "the result has no sort"))
	}
	if len(shares) > 0 {
		figure.Worst = slices.Min(shares)
		figure.Typical = calc.UsualRate(shares)
	}
	figure.Unmet = len(findings) > 0
	j.addFigure(figure, nil)
	for _, f := range findings {
		j.add(f)
	}
}
