package benchmark

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/agent"
	"github.com/dsort/dsort/internal/launch"
	"github.com/dsort/dsort/internal/mem"
	"github.com/dsort/dsort/internal/record"
	"github.com/dsort/dsort/internal/resultfile"
	"github.com/dsort/dsort/netshuffle"
)

func planned(o Options, hosts int) *Options {
	o = o.withDefaults()
	o.Workers = o.workerCounts(hosts)
	return &o
}

func TestDefaults(t *testing.T) {
	for name, test := range map[string]struct {
		options Options
		want    combination
	}{
		"bare":    {Options{}, combination{dataset{0, gensort.Binary, 1e9, 2}, "quic", "auto"}},
		"hosts":   {Options{Site: Site{Hosts: []string{"a", "b", "c"}}}, combination{dataset{0, gensort.Binary, 1e9, 3}, "quic", "auto"}},
		"rules":   {Options{Rules: true}, combination{dataset{0, gensort.Binary, 1e9, 2}, "quic", "none"}},
		"input":   {Options{Inputs: []string{"in"}}, combination{dataset{0, existingData, 0, 2}, "quic", "auto"}},
		"repeats": {Options{Sizes: []int64{1099, 1000}}, combination{dataset{0, gensort.Binary, 1000, 2}, "quic", "auto"}},
	} {
		if got := sweep(planned(test.options, 3)); len(got) != 1 || got[0].combination != test.want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestSweepIsInterleavedAndFreesInputsLate(t *testing.T) {
	o := planned(Options{Site: Site{Workers: []int{4, 2}}, Transports: Transports, Trials: 2}, 1)
	var got []string
	for _, s := range sweep(o) {
		got = append(got, fmt.Sprint(s.describe(o), " #", s.id, s.spent))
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
	tcp := []netshuffle.Transport{netshuffle.TCP}
	for name, test := range map[string]struct {
		options     Options
		hosts, host int
		memory      int64
		data, runs  int64
	}{
		"runs in memory":      {Options{}, 1, 0, 4 * gb, 2 * gb, 0},
		"runs on disk":        {Options{}, 1, 0, gb / 10, 2 * gb, gb},
		"sendfile wants disk": {Options{Transports: tcp}, 1, 0, 4 * gb, 2 * gb, gb},
		"one pass":            {Options{Site: Site{Workers: []int{1}}, Transports: tcp}, 1, 0, 1.5 * gb, 2 * gb, 0},
		"inputs in turn":      {Options{Sizes: []int64{gb, 2 * gb}}, 1, 0, 40 * gb, 4 * gb, 0},
		"inputs together":     {Options{Sizes: []int64{gb, 2 * gb}, Trials: 2}, 1, 0, 40 * gb, 5 * gb, 0},
		"inputs kept":         {Options{Sizes: []int64{gb, 2 * gb}, Keep: true}, 1, 0, 40 * gb, 5 * gb, 0},
		"a host with two":     {Options{Site: Site{Workers: []int{4}}}, 3, 0, 4 * gb, gb, 0},
		"a host with one":     {Options{Site: Site{Workers: []int{4}}}, 3, 2, 4 * gb, gb / 2, 0},
		"a host with none":    {Options{}, 3, 2, 4 * gb, 0, 0},
	} {
		got := roomNeeded(sweep(planned(test.options, test.hosts)), test.hosts, test.host, func(int) mem.Budget {
			return mem.Budget{Memory: test.memory, Threads: 2}
		})
		if got.DataBytes != test.data || got.RunBytes != test.runs {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestCheck(t *testing.T) {
	in := []string{"in"}
	for want, o := range map[string]Options{
		"drop --no-sync":       {Rules: true, NoSync: true},
		"drop --compress":      {Rules: true, Compress: []netshuffle.Compression{netshuffle.None, netshuffle.Auto}},
		"drop --size":          {Inputs: in, Sizes: []int64{100}},
		"needs --input, the":   {LocalInput: true},
		"layout needs --input": {Layout: record.Layout{Size: 50, KeySize: 10}},
		"does not fit":         {Inputs: in, Layout: record.Layout{Size: 5, KeySize: 10}},
		"give one of them":     {Site: Site{Hosts: []string{"a"}, Slurm: true}},
		"a worker on each":     {Site: Site{Hosts: []string{"a", "b"}, Workers: []int{2, 1}}, Inputs: in, LocalInput: true},
		"--workers 0":          {Site: Site{Workers: []int{2, 0}}},
		"--workers 5000":       {Site: Site{Workers: []int{5000}}},
		"shorten the lists":    {Trials: math.MaxInt, Transports: Transports},
		"not a price":          {PricePerHour: math.NaN()},
		"path is empty":        {Site: Site{Dirs: []string{""}}},
		"at least 64MB":        {Site: Site{Memory: 1}},
	} {
		if err := o.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if err := (&Options{Rules: true, Cold: true, Compress: []netshuffle.Compression{netshuffle.None}}).Check(); err != nil {
		t.Errorf("flags that agree with the rules: %v", err)
	}
}

// twoHosts has a worker on a, one on b, and another on a. Slurm has granted part of a.
func twoHosts() *crew {
	c := &crew{Site: Site{Slurm: true}, hosts: []*launch.Host{{Name: "a", Cores: 4, Memory: 8e9}, {Name: "b"}}}
	for i, output := range []string{"/d/z", "/d/m", "/d/c"} {
		ip := netip.AddrFrom4([4]byte{10, 0, 0, byte(9 - i%2)})
		c.members = append(c.members, &member{
			host: c.hosts[i%2], hostIndex: i % 2, offer: mem.Budget{Memory: 32e9, Threads: 16},
			dirs: []string{"/d"}, output: output, route: agent.Route{From: ip, Shuffle: ip},
		})
	}
	return c
}

func TestTeamIsInKeyOrderAndFollowsTheAllocation(t *testing.T) {
	var got []string
	for _, s := range twoHosts().team(3).seats {
		got = append(got, fmt.Sprint(s.output, s.inJob, s.onHost, s.budget.Memory/1e9, s.budget.Threads))
	}
	if want := []string{"/d/m{0 3} {0 1} 32 16", "/d/c{1 3} {0 2} 2 4", "/d/z{2 3} {1 2} 2 4"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestWorkersGetTheirOwnLimits(t *testing.T) {
	team := twoHosts().team(3)
	for i, s := range team.seats {
		s.limits = &resultfile.Limits{TCP: float64(i)}
	}
	for _, names := range [][]string{{"10.0.0.9:/d/z", "[fd00::1]:/d/m"}, {"10.0.0.9:4000", "10.0.0.8:4000"}} {
		workers := []resultfile.Worker{{Name: names[0]}, {Name: names[1]}, {Name: "10.0.0.7:1"}}
		team.introduce(workers)
		if workers[0].Name != "a:/d" || workers[0].Limits.TCP == 0 || workers[1].Name != "b:/d" || workers[1].Limits.TCP != 0 || workers[2].Limits != nil {
			t.Errorf("%q became %+v", names, workers)
		}
	}
}

func TestFailingHostsAreListedTogether(t *testing.T) {
	c := twoHosts()
	c.members = append(c.members, &member{host: &launch.Host{Name: "c"}, failure: errors.New("no\x1b route")})
	for _, m := range c.members[:3] {
		m.failure = errors.New("disk full")
	}
	if got := c.failures().Error(); !strings.HasPrefix(got, "a, b: disk full\nc: no") || strings.Contains(got, "\x1b") {
		t.Errorf("got %q", got)
	}
}

func TestHostsTakeANetworkThatAllCanUse(t *testing.T) {
	a, b := agent.Route{Master: netip.MustParseAddr("10.0.0.1")}, agent.Route{Master: netip.MustParseAddr("10.1.0.1")}
	for _, test := range []struct {
		offers [][]agent.Route
		want   []agent.Route
	}{
		{[][]agent.Route{{a, b}, {b, a}}, []agent.Route{a, a}},
		{[][]agent.Route{{a, b}, {b}}, []agent.Route{b, b}},
		{[][]agent.Route{{a}, {b}}, []agent.Route{a, b}},
	} {
		if got := chooseRoutes(test.offers); !slices.Equal(got, test.want) {
			t.Errorf("of %v it chose %v", test.offers, got)
		}
	}
}

func TestSlowQUICDrawsAWarningOnRealLinksOnly(t *testing.T) {
	for _, test := range []struct {
		quic           float64
		loopback, want bool
	}{{49e6, false, true}, {50e6, false, false}, {10e6, true, false}, {0, false, false}} {
		workers := []resultfile.Worker{{Host: resultfile.Host{Loopback: test.loopback}, Limits: &resultfile.Limits{QUIC: test.quic, TCP: 100e6}}}
		if got := slowQUIC(workers); strings.Contains(got, "--transport tcp") != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}
