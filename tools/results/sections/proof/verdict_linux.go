package proof

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/dsort/dsort/internal/measure/report/doc"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/tools/results/harness"
	"github.com/dsort/dsort/tools/results/rig"
)

// plant is a known cause, and what following the advice on it comes to.
type plant struct {
	name string
	rig.Arrangement
	want resultfile.Verdict // without a cause, any that names no culprit
	// advice is how the advice must start, if there is any. remedy follows it, and may read it for a value.
	advice string
	remedy func(advice string) rig.Arrangement
}

var (
	// On the healthy rig the disks and the links need about as long, so that either is the limit once it is halved.
	healthy = rig.Arrangement{Hosts: 3, Read: 8 * mb, Write: 8 * mb, Megabits: 48, BytesEach: 48 * mb, Flags: "--cold"}
	// On the fast one the machine's cores are the limit.
	fast = rig.Arrangement{Hosts: 3, BytesEach: 200 * mb, Flags: "--warm --no-sync"}
)

func plants() []plant {
	troubled := func(a rig.Arrangement, t rig.Trouble) rig.Arrangement {
		return a.With(func(a *rig.Arrangement) { a.Trouble = t })
	}
	flagged := func(a rig.Arrangement, flags string) rig.Arrangement {
		return a.With(func(a *rig.Arrangement) { a.Flags += " " + flags })
	}
	to := func(a rig.Arrangement) func(string) rig.Arrangement { return func(string) rig.Arrangement { return a } }
	on := func(cause resultfile.Cause, device string, workers ...int) resultfile.Verdict {
		return resultfile.Verdict{Cause: cause, Workers: workers, Device: device}
	}
	// A disk that writes as fast as it reads, and does both at once, takes runs for nothing.
	slowWrites := rig.Arrangement{Hosts: 3, Read: 40 * mb, Write: 6 * mb, BytesEach: 60 * mb, Flags: "--cold"}
	return []plant{
		{"nothing wrong", healthy, on("", ""), "", nil},
		{
			"all disks slow", healthy.With(func(a *rig.Arrangement) {
				a.Read = a.Read / 2
				a.Write = a.Write / 2
			}),
			on(resultfile.CauseDisk, ""), "faster disks", to(healthy),
		},
		{
			"one disk at half speed", troubled(healthy, rig.HalfDisk), on(resultfile.CauseDisk, "d1", 1),
			"fix or replace",
			to(healthy),
		},
		{
			"all links slow", healthy.With(func(a *rig.Arrangement) { a.Megabits /= 2 }),
			on(resultfile.CauseLink, ""), "a faster network", to(healthy),
		},
		{
			"one link at half speed", troubled(healthy, rig.HalfLink), on(resultfile.CauseLink, "eth0", 1),
			"check its cables", to(healthy),
		},
		{
			"one path slow", troubled(healthy, rig.SlowPath), on(resultfile.CauseLink, "eth0", 1, 2),
			"check its cables",
			to(healthy),
		},
		{
			"quota on all hosts", fast.With(func(a *rig.Arrangement) { a.Quota = rig.QuotaPercent }),
			on(resultfile.CauseCPU, ""), "raise it", to(fast),
		},
		{"quota on one host", troubled(fast, rig.QuotaOnOne), on(resultfile.CauseCPU, "", 1), "raise it", to(fast)},
		{
			"another program on one disk", troubled(healthy, rig.LoadedDisk), on(resultfile.CauseOthers, "d1", 1),
			"stop them", to(healthy),
		},
		{
			"one worker paused", troubled(healthy, rig.PausedWorker), on(resultfile.CauseOthers, "", 1),
			"stop what pauses",
			to(healthy),
		},
		{
			"uneven input", troubled(healthy, rig.DoubleInput), on(resultfile.CauseUneven, "", 1), "spread the files",
			to(healthy),
		},
		{
			"too little memory", flagged(slowWrites, "--memory 64MB"), on(resultfile.CauseMemory, ""), "use --memory",
			func(advice string) rig.Arrangement { return flagged(slowWrites, strings.TrimPrefix(advice, "use ")) },
		},
		{
			"a costly codec", flagged(fast, "--compress zstd"), on(resultfile.CauseCodec, ""), "use --compress none",
			to(flagged(fast, "--compress none")),
		},
	}
}

// isFound reports whether a verdict names the plant's cause and place.
func (p plant) isFound(v *resultfile.Verdict, work string) bool {
	return v != nil && (p.want.Cause == "" || v.Cause == p.want.Cause) && slices.Equal(v.Workers, p.want.Workers) &&
		strings.TrimPrefix(v.Device, work+"/") == p.want.Device
}

// verdictSheet collects the verdicts on all plants.
type verdictSheet struct {
	*harness.Lab
	sheet   *harness.Sheet
	table   doc.Table
	results map[rig.Arrangement]resultfile.File

	wrong, unfollowed int
	leastGain         float64 // in percent
}

func measureVerdict(l *harness.Lab, s *harness.Sheet) error {
	if !l.FindPeer(s, rig.Iproute) || !l.FindPeer(s, rig.Fio) || !l.FindPeer(s, rig.OpenSSH) {
		return errors.New("the rig cannot be built and checked")
	}
	s.Intro = fmt.Sprintf("Each cause is planted on a rig like that of the bound, and `dsort bench` is asked for its "+
		"verdict. The healthy rig has %d hosts, each\nwith %d disks of %d MB/s, a link of %d Mbit/s and %s of input. "+
		"Quotas (%d%% of a core) and the codec are planted on hosts whose disks\nand links have no limit, "+
		"and too little memory on disks that read faster than they write. A slow path has a fifth of a link's rate.\n"+
		"Where the verdict gives advice, the job runs again with the advice followed.",
		healthy.Hosts, rig.DisksEach, healthy.Read/mb, healthy.Megabits, doc.Bytes(l.Size(healthy.BytesEach)),
		rig.QuotaPercent)
	v := &verdictSheet{
		Lab: l, sheet: s, results: map[rig.Arrangement]resultfile.File{}, leastGain: math.Inf(1),
		table: harness.NewTable("Planted", "Right", "Median, s", "Of the limit", "Advice followed, s"),
	}
	for _, p := range plants() {
		if err := v.try(p); err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
	}
	s.AtMost("Verdicts with the wrong cause or place", float64(v.wrong), 0, "")
	s.AtMost("Advice that could not be followed", float64(v.unfollowed), 0, "")
	s.AtLeast("Least time saved by following advice", v.leastGain, 10, "%")
	s.Tables = doc.Doc{v.table}
	return nil
}

func (v *verdictSheet) run(name string, a rig.Arrangement) (_ resultfile.File, err error) {
	if _, done := v.results[a]; !done {
		v.results[a], err = rig.RunBenchmark(v.Lab, v.sheet, name, a, "tcp,quic", min(v.Rounds, rig.Rounds))
	}
	return v.results[a], err
}

func (v *verdictSheet) try(p plant) error {
	file, err := v.run(p.name, p.Arrangement)
	if err != nil {
		return err
	}
	for i, series := range file.Series() {
		right := 0
		advice := ""
		after := ""
		for _, t := range series.Good {
			found := t.Judged()
			fmt.Fprintf(os.Stderr, "  %s %.1f s: %s; %s\n", series.Transport, t.Seconds, found.Reason, found.Advice)
			if p.isFound(t.Verdict, v.Work) {
				right++
			}
			if found.Advice != "" && (p.remedy == nil || !strings.HasPrefix(found.Advice, p.advice)) {
				v.unfollowed++
			} else {
				advice = cmp.Or(advice, found.Advice)
			}
		}
		typical := series.Typical()
		if advice != "" {
			remedied, err := v.run(p.name+", advice followed", p.remedy(advice))
			if err != nil {
				return err
			}
			seconds := remedied.Series()[i].Typical().Seconds
			v.leastGain = min(v.leastGain, 100*(1-seconds/typical.Seconds))
			after = doc.Number(seconds)
		}
		v.wrong += len(series.Good) - right
		v.table.Add("", p.name+", "+strings.ToUpper(series.Transport), fmt.Sprintf("%d of %d", right, len(series.Good)),
			doc.Number(typical.Seconds), doc.Percent(typical.BoundSeconds/typical.Seconds), after)
	}
	return v.SaveResult(p.name, file)
}
