package forecast

import (
	"bytes"
	"compress/gzip"
	"io"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/jobs/sizing"
	"github.com/dsort/dsort/internal/measure/calc"
	"github.com/dsort/dsort/internal/measure/migrate"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/measure/resultfile/resulttest"
)

// stored returns the trials as dsort plan reads them.
func stored(trials ...resultfile.Trial) resultfile.File {
	return migrate.Upgrade(resultfile.New(trials...))
}

// readPlanted returns the trials of a rig on which a cause was planted.
func readPlanted(t *testing.T, name string) []resultfile.Trial {
	t.Helper()
	packed, err := os.ReadFile("../verdict/testdata/" + name + ".json.gz")
	if err != nil {
		t.Fatal(err)
	}
	text, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		t.Fatal(err)
	}
	file, err := resultfile.Read("-", text)
	if err != nil {
		t.Fatal(err)
	}
	return file.Trials
}

func estimate(t *testing.T, target Target, trials ...resultfile.Trial) Estimate {
	t.Helper()
	e, err := From(stored(trials...), target)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func near(t *testing.T, name string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got/want-1) <= tolerance) {
		t.Errorf("%s: got %.4g, want %.4g", name, got, want)
	}
}

func TestScalesWithBytesForEachWorker(t *testing.T) {
	trial := resulttest.Trial(2)
	near(t, "itself", estimate(t, Target{Bytes: 2e9}, trial).Seconds, 10, 1e-9)

	// Each core spent 4 s merging 32 runs, and 1 s on the shuffle, in a stage that took 0.6 s longer.
	// The last 0.2 s of sync are fixed.
	merge := func(e Estimate) float64 { return 4 * (2 + math.Log2(float64(e.Runs))) / (2 + 5) }
	e := estimate(t, Target{Bytes: 20e9}, trial)
	near(t, "ten times: runs", float64(e.Runs), 270, 0.1)
	near(t, "ten times: sort", e.Sorting.Seconds, 40, 1e-9)
	near(t, "ten times: merge", e.Merging.Seconds, 10*(merge(e)+1+0.6), 1e-3)
	near(t, "ten times", e.Seconds, 0.4+40+10*(merge(e)+1+0.6), 1e-3)
	// With 20 workers 95% of the bytes cross, not 50%, so the shuffle's CPU time grows from 1 s to 1.9.
	// The link has 950 MB to carry, not 500.
	e = estimate(t, Target{Bytes: 20e9, Workers: 20}, trial)
	work := 4 + merge(e) + 1.9 + 0.6
	large, small := 950.0/1100, 500.0/1100
	waits := usuallyApart * (large*large*large/(work*work) - small*small*small/(9.6*9.6))
	near(t, "ten times the workers", e.Seconds, 0.4+work+waits, 1e-4)
}

// inMemory is a cold sort of 1 GB in one chunk, on a disk that reads 500 MB/s or writes 400.
func inMemory(probed bool) resultfile.Trial {
	t := resulttest.Trial(1)
	t.Settings.Memory = 4e9
	t.Settings.Transport = "none"
	t.Runs = 1
	t.Seconds = 4.5
	t.Phases = []resultfile.Phase{
		{Name: resultfile.Sort, Seconds: 2, Work: resultfile.Work{
			Bytes: 1e9, ReadBytes: 1e9, CPUSeconds: 0.6, TaskSeconds: 2, ReadWait: 1.8,
		}},
		{Name: resultfile.Merge, Start: 2, Seconds: 2.5, Work: resultfile.Work{
			Bytes: 1e9, WriteBytes: 1e9, CPUSeconds: 1, TaskSeconds: 5, WriteWait: 4.4,
		}},
	}
	for _, p := range t.Phases {
		resulttest.SetWork(&t, p.Name, p.Work)
	}
	t.Workers[0].Limits = nil
	if probed {
		t.Workers[0].Limits = &resultfile.Limits{
			DiskRates: resultfile.DiskRates{DiskRead: 500e6, DiskWrite: 400e6, DiskMixed: 444e6},
		}
	}
	return t
}

func TestOutgrowingMemoryDoublesTheDiskTraffic(t *testing.T) {
	for _, probed := range []bool{true, false} {
		e := estimate(t, Target{Bytes: 10e9}, inMemory(probed))
		near(t, "two passes", e.Seconds, 2*(20+25), 0.07)
		if e.Passes() != 2 || e.Bottleneck != resultfile.CauseDisk || len(e.Caveats) > 0 {
			t.Errorf("got %+v", e)
		}
		near(t, "with room", estimate(t, Target{Bytes: 10e9, Memory: 16e9}, inMemory(probed)).Seconds, 20+25, 1e-9)
	}
}

func TestOverrides(t *testing.T) {
	trial := resulttest.Trial(2)
	e := estimate(t, Target{Bytes: 2e9, DiskRate: 20e6}, trial)
	near(t, "4 GB through a slow disk", e.Seconds, 200, 0.02)
	if e.Bottleneck != resultfile.CauseDisk {
		t.Errorf("a slow disk: %s", e.Bottleneck)
	}
	e = estimate(t, Target{Bytes: 2e9, LinkRate: 5e6}, trial)
	near(t, "500 MB through a slow link", e.Seconds, 100/0.94, 0.02)
	if e.Bottleneck != resultfile.CauseLink {
		t.Errorf("a slow link: %s", e.Bottleneck)
	}
	e = estimate(t, Target{Bytes: 2e9, DiskRate: 9e9, LinkRate: 9e9}, trial)
	near(t, "faster, but bound by the CPU", e.Seconds, 10, 0.02)
}

func TestPasses(t *testing.T) {
	setup := func(bytes, memory int64, workers int, transport string) resultfile.Setup {
		return resultfile.Setup{Bytes: bytes, Settings: resultfile.Settings{
			Memory: memory, Workers: workers, Threads: 2, Transport: transport, RecordSize: 100,
		}}
	}
	planned := func(s resultfile.Setup) sizing.Setup {
		sort, isPossible := sizing.SetupOf(s, 1)
		if !isPossible {
			t.Fatalf("%+v is impossible", s)
		}
		return sort
	}
	huge := setup(100e12, 1e9, 512, "quic")
	for s, want := range map[resultfile.Setup]int{
		setup(1e9, 2e9, 1, "none"): 1, setup(2e9, 2e9, 1, "none"): 2,
		setup(1e9, 2e9, 2, "quic"): 1, setup(1e9, 2e9, 2, "tcp"): 1, setup(4e9, 2e9, 2, "tcp"): 2, huge: 3,
	} {
		if got := planned(s).Outline().Passes(); got != want {
			t.Errorf("%+v: %d passes, want %d", s, got, want)
		}
	}
	huge.Memory = planned(huge).LeastMemory(sizing.Outline.MergesOnce)
	enough := planned(huge).Outline().Passes()
	huge.Memory -= 1e6
	if less := planned(huge).Outline().Passes(); enough != 2 || less != 3 {
		t.Errorf("%d passes with the least memory for one merge, and %d with less", enough, less)
	}
}

func expectRefusal(t *testing.T, target Target, trials []resultfile.Trial, phrases ...string) {
	t.Helper()
	e, err := From(stored(trials...), target)
	if err == nil {
		t.Fatalf("estimated %v s, want a refusal with %q", e.Seconds, phrases)
	}
	for _, phrase := range phrases {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("no %q in %q", phrase, err)
		}
	}
}

func TestNamesAllThatWasNotMeasured(t *testing.T) {
	warm := inMemory(false)
	warm.Settings.Cold = false
	warm.Workers[0].DiskReadBytes = 0
	warm.Workers[0].Host.Loopback = true
	expectRefusal(t, Target{Bytes: 1e12, Workers: 4}, []resultfile.Trial{warm},
		"--disk-rate", "--link-rate", "shuffle was not measured")
}

func TestMemoryIsNotTakenForADisk(t *testing.T) {
	for name, change := range map[string]func(*resultfile.Worker){
		"warm without a probe": func(w *resultfile.Worker) { w.Limits = nil },
		"probed on tmpfs":      func(w *resultfile.Worker) { w.Limits.NoDevice = true },
	} {
		t.Run(name, func(t *testing.T) {
			trial := resulttest.Measured(2)
			trial.Settings.Cold = false
			resulttest.EachWorker(&trial, func(w *resultfile.Worker) { w.DiskReadBytes = 0 })
			// A probe of real disks is enough, although the sort itself was warm.
			near(t, "probed", estimate(t, Target{Bytes: 1e12}, trial).Rates.DiskRead, 260e6, 1e-9)
			resulttest.EachWorker(&trial, change)
			expectRefusal(t, Target{Bytes: 1e12}, []resultfile.Trial{trial}, "--disk-rate")
			near(t, "given", estimate(t, Target{Bytes: 1e12, DiskRate: 5e6}, trial).Rates.DiskRead, 5e6, 1e-9)
		})
	}
}

func TestLoopbackIsNotTakenForALink(t *testing.T) {
	trial := resulttest.Trial(2)
	resulttest.EachWorker(&trial, func(w *resultfile.Worker) { w.Host.Loopback = true })
	expectRefusal(t, Target{Bytes: 1e12, Workers: 64}, []resultfile.Trial{trial}, "--link-rate")
	if e := estimate(t, Target{Bytes: 1e12, Workers: 64, LinkRate: 1e6}, trial); e.Bottleneck != resultfile.CauseLink {
		t.Errorf("with a slow link, the bottleneck is %q", e.Bottleneck)
	}
	if e := estimate(t, Target{Bytes: 1e12}, trial); !strings.Contains(strings.Join(e.Caveats, ""), "on one host") {
		t.Errorf("with the same workers, the caveats are %q", e.Caveats)
	}
}

func TestNeverStartsFromATrialThatOtherProgramsDisturbed(t *testing.T) {
	quiet := readPlanted(t, "nothing-wrong")[0]
	for _, name := range []string{"another-program-on-one-disk", "one-worker-paused"} {
		disturbed := readPlanted(t, name)
		expectRefusal(t, Target{Bytes: 1e12}, disturbed, "other programs", "measure again")
		if from := estimate(t, Target{Bytes: 1e12}, append(disturbed, quiet)...).From; from.Seconds != quiet.Seconds {
			t.Errorf("%s: started from %v s, not from the quiet trial", name, from.Seconds)
		}
	}
}

func TestStartsFromTheClosestGoodSort(t *testing.T) {
	trials := append(resulttest.Repeats(30, 10, 20), resulttest.Trial(1), resulttest.Trial(8))
	trials[4].Valid = new(false)
	if from := estimate(t, Target{Bytes: 1e12, Workers: 8}, trials...).From; from.Seconds != 20 {
		t.Errorf("started from %+v", from.Settings)
	}
	if from := estimate(t, Target{Bytes: 1e12, Workers: 1}, trials...).From; from.Settings.Workers != 1 {
		t.Errorf("started from %+v", from.Settings)
	}
	if _, err := From(stored(trials[4]), Target{Bytes: 1e12}); err == nil {
		t.Error("planned from an invalid sort")
	}
}

func TestPlansOneRigFromAnother(t *testing.T) {
	median := func(name string) float64 {
		return calc.Sample(readPlanted(t, name), func(t resultfile.Trial) float64 { return t.Seconds }).Quantile(0.5)
	}
	for _, c := range []struct {
		from, to string
		target   Target
	}{
		{"nothing-wrong", "all-disks-slow", Target{DiskRate: 8e6}},
		{"nothing-wrong", "all-links-slow", Target{LinkRate: 3e6}},
		{"all-disks-slow", "nothing-wrong", Target{DiskRate: 16e6}},
		{"all-links-slow", "nothing-wrong", Target{LinkRate: 6e6}},
	} {
		trials := readPlanted(t, c.from)
		c.target.Bytes = trials[0].Bytes
		near(t, c.from+" to "+c.to, estimate(t, c.target, trials...).Seconds, median(c.to), 0.1)
	}
}

func TestCopiesForASlowLinkLoadTheDisks(t *testing.T) {
	firstPass := func(memory int64, link float64) float64 {
		target := Target{Bytes: 200e9, Memory: memory, DiskRate: 100e6, LinkRate: link}
		return estimate(t, target, resulttest.Measured(2)).Sorting.Disk
	}
	// In a pass as long as the first, the engine expects the link to bring all that it can.
	const share, incoming, link = 100e9, 50e9, 10e6
	alone := firstPass(1e9, 1e9)
	near(t, "runs on disk", firstPass(1e9, link), alone*(share+incoming-0.94*link*alone)/share, 0.01)
	near(t, "runs in memory", firstPass(1e12, link), firstPass(1e12, 1e9), 1e-9)
}

func TestNeverStartsFromATrialWithFaults(t *testing.T) {
	trials := resulttest.Repeats(10, 30, 30)
	for i := range trials[1:] {
		trials[1+i].Faults = []resultfile.Fault{{Kind: resultfile.FaultMaster, At: 5, Outage: 20}}
	}
	if from := estimate(t, Target{Bytes: 2e9}, trials...).From; from.Seconds != 10 {
		t.Errorf("started from %v s", from.Seconds)
	}
	expectRefusal(t, Target{Bytes: 2e9}, trials[1:], "had faults")
}

func TestHostsOfOneNameAreStillApart(t *testing.T) {
	plan := func(change func(*resultfile.Worker)) Estimate {
		trial := resulttest.Measured(4)
		resulttest.EachWorker(&trial, func(w *resultfile.Worker) {
			w.Limits.TCP = 0
			w.Limits.QUIC = 0
		})
		resulttest.EachWorker(&trial, change)
		return estimate(t, Target{Bytes: 1e12, Workers: 8}, trial)
	}
	want, got := plan(func(*resultfile.Worker) {}), plan(func(w *resultfile.Worker) { w.Host.Name = "localhost" })
	if got.Sorting != want.Sorting || got.Rates != want.Rates || len(got.Caveats) != len(want.Caveats) {
		t.Errorf("got %+v, %+v and %q; want %+v, %+v and %q",
			got.Sorting, got.Rates, got.Caveats, want.Sorting, want.Rates, want.Caveats)
	}
}

func TestPlanOfAbsurdValues(t *testing.T) {
	for seed := range uint64(300) {
		target := Target{
			Bytes: []int64{1, 1e12, math.MaxInt64}[seed%3], Workers: []int{0, 1, 7, MaxWorkers}[seed%4],
		}
		if e, err := From(migrate.Upgrade(resulttest.Absurd(seed)), target); err == nil {
			if err := e.WriteText(io.Discard); err != nil || !(e.Seconds > 0) {
				t.Errorf("seed %d: %v s, %v", seed, e.Seconds, err)
			}
		}
	}
}

func TestMoreHostsSendMoreThroughAnUplink(t *testing.T) {
	trial := resulttest.Measured(4)
	for _, w := range trial.Workers[:2] {
		w.Limits.Uplink = &resultfile.Uplink{Group: 1, Rate: 1000e6}
	}
	// A rack of two sends half of its bytes out among 4 hosts, and 19 in 20 among 40.
	near(t, "4 hosts", estimate(t, Target{Bytes: 4e9}, trial).Link, 1, 1e-9)
	near(t, "40 hosts", estimate(t, Target{Bytes: 40e9, Workers: 40}, trial).Link, 1.9, 1e-9)
}
