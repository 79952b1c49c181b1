package codec

import (
	"net/netip"
	"testing"
	"time"
)

type behaviour struct {
	ratio float64
	pace  Pace
}

type dataModel [methodCount]behaviour

var (
	records   = dataModel{Raw: {1, 0}, S2: {0.38, 3}, Zstd: {0.29, 10}, ColumnsS2: {0.18, 0.6}, ColumnsZstd: {0.17, 2}}
	noise     = dataModel{Raw: {1, 0}, S2: {1, 0.1}, Zstd: {1, 6}, ColumnsS2: {1, 0.7}, ColumnsZstd: {1, 8}}
	printable = dataModel{Raw: {1, 0}, S2: {1, 0.1}, Zstd: {0.8, 3}, ColumnsS2: {1, 0.7}, ColumnsZstd: {0.85, 4}}
)

// simulation sends replies of 1 MiB, one after another, on a clock of its own.
type simulation struct {
	*Chooser
	now      time.Duration
	peer     netip.Addr
	inMemory bool
}

// send returns the share of the bytes that went through each method.
func (s *simulation) send(replies int, data dataModel, link Pace) (share [methodCount]float64) {
	encode := func(method Method, size int) (int, time.Duration) {
		took := time.Duration(data[method].pace * Pace(size))
		s.now += took
		return int(data[method].ratio * float64(size)), took
	}
	for range replies {
		reply, wireBytes := s.Begin(s.now, s.peer, s.inMemory), 0
		for range 4 {
			for _, method := range s.Probes(MaxFrame) {
				size, took := encode(method, ProbeSize)
				s.Probed(method, ProbeSize, size, took)
			}
			method := s.Choose(&reply, MaxFrame)
			size, took := encode(method, MaxFrame)
			if method != Raw {
				s.Encoded(method, MaxFrame, size, took)
			}
			share[method] += 0.25 / float64(replies)
			wireBytes += size
			s.now += time.Duration(link * Pace(size))
		}
		s.End(reply, s.now, wireBytes)
	}
	return share
}

func auto() *simulation {
	return &simulation{Chooser: NewChooser(Policy{Raw: true, S2: true, Zstd: true, Stride: 100, Cores: 1})}
}

func TestAutoPicksTheFastestMethod(t *testing.T) {
	for name, c := range map[string]struct {
		data  dataModel
		link  Pace
		want  Method
		share float64
	}{
		"records at 25 Gbit/s":        {records, 0.32, Raw, 0.99},
		"records at 1 Gbit/s":         {records, 8, ColumnsS2, 0.98},
		"records at 10 Mbit/s":        {records, 800, ColumnsZstd, 0.99},
		"noise at 10 Mbit/s":          {noise, 800, Raw, 0.9999},
		"printable text at 1 Gbit/s":  {printable, 8, Raw, 0.99},
		"printable text at 40 Mbit/s": {printable, 200, Zstd, 0.99},
	} {
		if share := auto().send(1000, c.data, c.link); share[c.want] < c.share {
			t.Errorf("%s: shares %.3f; want %v", name, share, c.want)
		}
	}
}

func TestAutoFollowsChanges(t *testing.T) {
	s := auto()
	s.inMemory = true
	for i, step := range []struct {
		data dataModel
		link Pace
		want Method
	}{
		{records, 0.3, Raw}, {records, 8, ColumnsS2}, {noise, 8, Raw}, {records, 8, ColumnsS2}, {records, 0.3, Raw},
	} {
		if share := s.send(1000, step.data, step.link); share[step.want] < 0.85 {
			t.Errorf("step %d: shares %.3f; want %v", i, share, step.want)
		}
	}
}

func TestAForcedCodecPicksOnlyItsLayout(t *testing.T) {
	for policy, want := range map[Policy]Method{
		{S2: true}: S2, {S2: true, Stride: 100}: ColumnsS2,
		{Zstd: true, Stride: MaxStride + 1}: Zstd, {Raw: true, Stride: 100}: Raw,
	} {
		if share := (&simulation{Chooser: NewChooser(policy)}).send(256, records, 0.1); share[want] != 1 {
			t.Errorf("%+v: shares %.3f; want %v", policy, share, want)
		}
	}
}

func TestRepliesThatShareALinkDoNotSlowItsEstimate(t *testing.T) {
	c := NewChooser(Policy{Raw: true})
	first, second := c.Begin(0, netip.Addr{}, false), c.Begin(0, netip.Addr{}, false)
	c.End(first, 20*sampleBytes, sampleBytes)
	c.End(second, 20*sampleBytes, sampleBytes)
	if pace := first.link.pace(0); pace != 10 {
		t.Errorf("got %v ns for each byte; want 10", pace)
	}
}

func TestEachPeerGetsTheMethodThatSuitsItsLink(t *testing.T) {
	s := auto()
	near, far := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("192.0.2.2")
	var raw, coded float64
	const rounds = 500
	for range rounds {
		s.peer = near
		raw += s.send(1, records, 0.32)[Raw] / rounds
		s.peer = far
		coded += s.send(1, records, 800)[ColumnsZstd] / rounds
	}
	if raw < 0.97 || coded < 0.97 {
		t.Errorf("%.3f went raw at 25 Gbit/s, and %.3f through zstd at 10 Mbit/s", raw, coded)
	}
}
