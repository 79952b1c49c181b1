package bench

import (
	"context"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/launch/cluster"
	"github.com/dsort/dsort/internal/launch/launcher"
	"github.com/dsort/dsort/internal/measure/probe"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/netshuffle"
)

func planned(o Options, hosts int) *Options {
	b := &benchmark{Options: o.withDefaults(), cluster: &cluster.Cluster{Machines: make([]*launcher.Machine, hosts)}}
	b.settleWorkers()
	return &b.Options
}

func TestDefaults(t *testing.T) {
	for name, test := range map[string]struct {
		options  Options
		want     dataset
		compress netshuffle.Compression
	}{
		"bare":    {Options{}, dataset{0, gensort.Binary, 1e9, 2, 100}, "auto"},
		"hosts":   {Options{Hosts: []string{"a", "b", "c"}}, dataset{0, gensort.Binary, 1e9, 3, 100}, "auto"},
		"rules":   {Options{Rules: true}, dataset{0, gensort.Binary, 1e9, 2, 100}, "none"},
		"input":   {Options{Inputs: []string{"in"}}, dataset{0, existingData, 0, 2, 100}, "auto"},
		"repeats": {Options{Sweep: Sweep{Size: []int64{1099, 1000}}}, dataset{0, gensort.Binary, 1000, 2, 100}, "auto"},
	} {
		want := configuration{test.want, AutoTransport, test.compress, 0, 0, Sorter{}}
		if got := sweep(planned(test.options, 3), nil); len(got) != 1 || got[0].configuration != want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestSweepIsInterleavedAndFreesInputsLate(t *testing.T) {
	transports := []netshuffle.Transport{netshuffle.QUIC, netshuffle.TCP}
	o := planned(Options{Sweep: Sweep{Workers: []int{4, 2}, Transport: transports}, Trials: 2}, 1)
	var got []string
	for _, s := range sweep(o, nil) {
		got = append(got, fmt.Sprint(strings.Trim(s.named(o.Sweep, ""), " ()"), " #", s.id, s.spent))
	}
	want := []string{
		"4 workers, QUIC #0 []", "4 workers, TCP #0 []", "2 workers, QUIC #1 []", "2 workers, TCP #1 []",
		"4 workers, QUIC #0 []", "4 workers, TCP #0 []", "2 workers, QUIC #1 [0]", "2 workers, TCP #1 []",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestRoomNeeded(t *testing.T) {
	const gb = 1e9
	two := Sweep{Size: []int64{gb, 2 * gb}}
	for name, test := range map[string]struct {
		options     Options
		hosts, host int
		memory      int64
		data, runs  int64
	}{
		"runs in memory":   {Options{}, 1, 0, 4 * gb, 2 * gb, 0},
		"runs on disk":     {Options{}, 1, 0, gb / 10, 2 * gb, gb},
		"in memory on TCP": {Options{Transport: netshuffle.TCP}, 1, 0, 4 * gb, 2 * gb, 0},
		"one pass":         {Options{Workers: 1, Transport: netshuffle.TCP}, 1, 0, 1.5 * gb, 2 * gb, 0},
		"inputs in turn":   {Options{Sweep: two}, 1, 0, 40 * gb, 4 * gb, 0},
		"inputs together":  {Options{Sweep: two, Trials: 2}, 1, 0, 40 * gb, 5 * gb, 0},
		"inputs kept":      {Options{Sweep: two, Keep: true}, 1, 0, 40 * gb, 5 * gb, 0},
		"a host with two":  {Options{Workers: 4}, 3, 0, 4 * gb, gb, 0},
		"a host with one":  {Options{Workers: 4}, 3, 2, 4 * gb, gb / 2, 0},
		"a host with none": {Options{}, 3, 2, 4 * gb, 0, 0},
	} {
		c := &cluster.Cluster{Site: cluster.Site{Memory: test.memory, Threads: 2}}
		for range test.hosts {
			c.Machines = append(c.Machines, nil)
			c.Agents = append(c.Agents, &cluster.Agent{Host: &launcher.Machine{}})
		}
		got := roomNeeded(sweep(planned(test.options, test.hosts), nil), func(workers int) (int, mem.Budget) {
			return c.Share(test.host, workers)
		})
		if got.data != test.data || got.runs != test.runs {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestCheck(t *testing.T) {
	in := []string{"in"}
	for want, o := range map[string]Options{
		"drop NoSync":         {Rules: true, NoSync: true},
		"drop Compress":       {Rules: true, Sweep: Sweep{Compress: netshuffle.AllCompressions()}},
		"drop Size":           {Inputs: in, Size: 100},
		"needs Inputs, the":   {LocalInput: true},
		"choose another kind": {RecordSize: 50, Data: gensort.TeraGen},
		"record size 0":       {Sweep: Sweep{RecordSize: []int{100, 0}}},
		"drop the lists":      {Within: 1, Sweep: Sweep{Threads: []int{1, 2}}},
		"drop Trials":         {Duration: 1, Trials: 2},
		"does not fit":        {Inputs: in, RecordSize: 5},
		"give one of them":    {Hosts: []string{"a"}, Slurm: true},
		"a worker on each":    {Hosts: []string{"a", "b"}, Workers: 1, Inputs: in, LocalInput: true},
		"Workers 0":           {Sweep: Sweep{Workers: []int{2, 0}}},
		"Workers 5000":        {Workers: 5000},
		"shorten the lists":   {Trials: math.MaxInt, Sweep: Sweep{Transport: netshuffle.AllTransports()}},
		"not a price":         {PricePerHour: math.NaN()},
		"path is empty":       {Dirs: []string{""}},
		"at least 64MB":       {Memory: 1},
	} {
		if err := o.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if err := (&Options{Rules: true, Cold: true, Compress: netshuffle.None}).Check(); err != nil {
		t.Errorf("flags that agree with the rules: %v", err)
	}
}

func TestWorkersGetTheirOwnLimits(t *testing.T) {
	g := &group{benchmark: &benchmark{cluster: &cluster.Cluster{}, files: map[*cluster.Agent]*agentFiles{}}}
	for i, name := range []string{"b", "a"} {
		a := &cluster.Agent{Host: &launcher.Machine{Name: name}}
		a.Data = call.Claim{Paths: []string{"/d"}, Scratch: []string{"/d/" + name}}
		a.OnNetworks = []netip.Addr{netip.AddrFrom4([4]byte{10, 0, 0, byte(8 + i)})}
		g.workers = append(g.workers, &cluster.Worker{Agent: a, InJob: call.Share{Index: i, Of: 2}})
		g.files[a] = &agentFiles{}
		g.probed = append(g.probed, probe.Worker{Limits: resultfile.Limits{TCP: float64(i)}})
	}
	for _, names := range [][]string{{"10.0.0.9:/d/a/out", "[fd00::1]:/d/b/out"}, {"10.0.0.9:4000", "10.0.0.8:4000"}} {
		w := []resultfile.Worker{{Name: names[0]}, {Name: names[1]}, {Name: "10.0.0.7:1"}}
		g.annotate(w)
		if w[0].Name != "a:/d" || w[0].Limits.TCP == 0 || w[1].Name != "b:/d" || w[1].Limits.TCP != 0 ||
			w[2].Limits != nil {
			t.Errorf("%q became %+v", names, w)
		}
	}
}

func TestSlowQUICDrawsAWarningOnRealLinksOnly(t *testing.T) {
	for _, test := range []struct {
		quic           float64
		loopback, want bool
	}{{49e6, false, true}, {50e6, false, false}, {10e6, true, false}, {0, false, false}} {
		workers := []resultfile.Worker{{
			Host: resultfile.Host{Loopback: test.loopback}, Limits: &resultfile.Limits{QUIC: test.quic, TCP: 100e6},
		}}
		if got := slowQUIC(workers); strings.Contains(got, "--transport tcp") != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}

func TestAutoRunsOnlyWhereItsChoiceIsNotListed(t *testing.T) {
	o := planned(Options{Sweep: Sweep{
		Workers: []int{2, 4}, Transport: []netshuffle.Transport{netshuffle.QUIC, AutoTransport},
	}}, 4)
	b := &benchmark{Options: *o, choices: choices{2: {Transport: "quic"}, 4: {Transport: "tls", Reason: "why"}}}
	var got []string
	for _, c := range configurations(o.Sweep, b.choices) {
		trial := b.unstarted(c, context.Canceled)
		got = append(got, fmt.Sprint(c.workers, " ", trial.Settings.Transport, " ", trial.TransportReason))
	}
	if want := []string{"2 quic ", "4 quic ", "4 tls why"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestConfigurationsThatAreTheSameJobRunOnce(t *testing.T) {
	o := planned(Options{Memory: 64e6, Sweep: Sweep{
		Workers: []int{1, 2}, Transport: netshuffle.AllTransports(), Threads: []int{1, 1000, 2000},
		Size: []int64{1000, 1001},
	}}, 1)
	if got := configurations(o.Sweep, nil); len(got) != (1+3)*2 {
		t.Errorf("got %+v", got)
	}
}
