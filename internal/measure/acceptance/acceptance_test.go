package acceptance_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/launch/hostlist"
	"github.com/dsort/dsort/internal/measure/acceptance"
	"github.com/dsort/dsort/internal/measure/migrate"
	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/internal/measure/resultfile/resulttest"
)

type workers = []resultfile.Worker

// always changes both probes.
func always(change func(workers)) func(*resultfile.File) {
	return func(f *resultfile.File) {
		change(f.Survey.Before)
		change(f.Survey.After)
	}
}

func slowDown(w resultfile.Worker, disk int, read, write float64) {
	w.Limits.Disks[disk].DiskRead *= read
	w.Limits.Disks[disk].DiskWrite *= write
}

func eachArrival(w resultfile.Worker, change func(*resultfile.Arrivals)) {
	for i := range w.Limits.Arrivals {
		change(&w.Limits.Arrivals[i])
	}
}

func slowPaths(w workers, isSlow func(from, to int) bool) {
	resulttest.EachPath(w, func(from, to int, p *resultfile.PathLimit) {
		if isSlow(from, to) {
			p.Rate /= 2
		}
	})
}

func summaries(a *resultfile.Acceptance) (all []string) {
	for _, f := range a.Findings {
		all = append(all, strings.Join(strings.Fields(
			fmt.Sprint(f.Kind, " ", hostlist.Fold(f.Hosts), " ", f.Device, " ", f.Direction)), " "))
	}
	return all
}

func TestEachFaultIsNamedOnceAtItsCause(t *testing.T) {
	for want, change := range map[string]func(*resultfile.File){
		"":                               func(*resultfile.File) {},
		"slow-disk node002 /data/b read": always(func(w workers) { slowDown(w[1], 1, 0.5, 1) }),
		"slow-disk node002": always(func(w workers) { // whose controller is slow
			for disk := range 2 {
				d := &w[1].Limits.Disks[disk]
				d.ReadAlone = d.DiskRead
				d.WriteAlone = d.DiskWrite
				slowDown(w[1], disk, 0.5, 0.5)
			}
			w[1].Limits.DiskRead /= 2
			w[1].Limits.DiskWrite /= 2
		}),
		"unlike-host node003 /data/a": always(func(w workers) { slowDown(w[2], 0, 3, 3) }),
		"missing-disk node003 /data/a": always(func(w workers) {
			slowDown(w[2], 0, 3, 3)
			w[2].Dirs[0].Mount = "/"
			w[2].Dirs[0].Size = 1e11
		}),
		"missing-disk node004 /data/b": always(func(w workers) {
			w[3].Dirs = w[3].Dirs[:1]
			w[3].Limits.Disks = w[3].Limits.Disks[:1]
		}),
		"missing-disk node[001-006]": always(func(w workers) {
			for i := range w {
				w[i].Limits.NoDevice = true
			}
		}),
		"slow-link node005 eth0 send": always(func(w workers) {
			slowPaths(w, func(from, _ int) bool { return from == 4 })
		}),
		"slow-link node001 eth0 receive": always(func(w workers) { // whose flows scatter
			resulttest.EachPath(w, func(from, to int, p *resultfile.PathLimit) {
				if to == 0 {
					p.Rate *= []float64{0.3, 0.2}[min(from-1, 1)]
				}
			})
		}),
		"slow-link node002 eth1 send": always(func(w workers) { // which takes only a fifth of the host's rate
			resulttest.EachPath(w, func(from, _ int, p *resultfile.PathLimit) {
				p.Networks = []resultfile.NetworkRate{{Via: "eth0", Rate: p.Rate / 2}, {Via: "eth1", Rate: p.Rate / 2}}
				if from == 1 {
					p.Networks[1].Rate -= p.Rate / 5
					p.Rate -= p.Rate / 5
				}
			})
		}),
		"slow-path node[001,004] eth0": always(func(w workers) {
			slowPaths(w, func(from, to int) bool { return from+to == 3 && from*to == 0 })
			// The probe has measured the path once more, alone.
			w[3].Limits.Paths = append(w[3].Limits.Paths,
				resultfile.PathLimit{From: w[0].Host.Address, Rate: 5e8, Round: 9})
		}),
		"uplink node[003-004]": always(func(w workers) { resulttest.ShareUplink(w, 2, 4, 500e6) }),
		"drift node[003-004]":  func(f *resultfile.File) { resulttest.ShareUplink(f.Survey.After, 2, 4, 500e6) },
		"packet-loss node002 eth0 receive": always(func(w workers) {
			eachArrival(w[1], func(a *resultfile.Arrivals) { a.Arrived -= 3 })
			slowPaths(w, func(_, to int) bool { return to == 1 })
		}),
		"mtu node002 eth0": always(func(w workers) {
			w[1].Host.MTU = 1500
			eachArrival(w[1], func(a *resultfile.Arrivals) { a.NoFullSize = true })
		}),
		"mtu node006 eth0 receive": always(func(w workers) {
			for _, peer := range w[:5] {
				w[5].Limits.Obstacles = append(w[5].Limits.Obstacles,
					resultfile.Obstacle{To: peer.Host.Address, Via: "eth0", FullSize: true})
			}
		}),
		"blocked-port node001 eth0 receive": always(func(w workers) {
			for _, peer := range w[1:] {
				peer.Limits.Obstacles = []resultfile.Obstacle{{To: w[0].Host.Address, Via: "eth0"}}
			}
		}),
		"blocked-port node003 eth0 receive": always(func(w workers) {
			eachArrival(w[2], func(a *resultfile.Arrivals) { a.Arrived = 0 })
		}),
		"slow-cpu node002":          always(func(w workers) { w[1].Host.CPUQuota = 4 }),
		"slow-cpu node003":          always(func(w workers) { w[2].Limits.Compute /= 2 }),
		"unlike-host node[001-002]": always(func(w workers) { w[0].Host.Kernel = "5.4"; w[1].Host.Kernel = "5.4" }),
		"unlike-host node006":       always(func(w workers) { w[5].Host.Memory -= 2e9; w[4].Host.Memory -= 1e6 }),
		"drift node002 /data/a":     func(f *resultfile.File) { slowDown(f.Survey.After[1], 0, 0.3, 0.3) },
		"drift node002 eth0 receive": func(f *resultfile.File) {
			slowPaths(f.Survey.After, func(_, to int) bool { return to == 1 })
		},
		"drift node004 /data/b": func(f *resultfile.File) { // and it has recovered by the closing probe
			for pass := range 2 {
				counted := &f.Trials[0].Workers[3].Passes[pass]
				counted.Disks[1].DeviceRead /= 4
				counted.Disks[1].DeviceWritten /= 4
			}
			f.Trials[0].Workers[3].Limits.Disks[1].DiskRead *= 3
			f.Trials[0].Workers[3].Limits.Disks[1].DiskWrite *= 3
		},
		"drift node001; drift node002; drift node003; drift node004; drift node005; drift " +
			"node006": func(f *resultfile.File) {
			for _, w := range f.Survey.After {
				w.Limits.Compute *= 0.3
			}
		},
		"drift node005":                  func(f *resultfile.File) { f.Survey.After[4].Limits.Memory /= 10 },
		"unlike-host node005":            always(func(w workers) { w[4].Host.Memory -= w[4].Host.Memory / 32 }),
		"slow-link node002 eth0 receive": always(func(w workers) { w[1].Limits.QUIC /= 20 }),
		"slow-disk node001 /data/a":      always(func(w workers) { w[0].Limits.Disks[0].DiskMixed /= 20 }),
		"slow-disk node003 /data/a read": always(func(w workers) { // which is in order alone
			w[2].Limits.Disks[0].ReadAlone = w[2].Limits.Disks[0].DiskRead
			slowDown(w[2], 0, 0.2, 1)
		}),
		"unlike-host node005 /data/a; unlike-host node006 /data/a": always(func(w workers) {
			for _, slow := range w[:4] {
				slowDown(slow, 0, 1, 0.2)
			}
		}),
		"packet-loss node004 eth0 send": func(f *resultfile.File) { f.Trials[0].Workers[3].LostPackets = 1e5 },
		"packet-loss node004 eth0": func(f *resultfile.File) {
			f.Survey.After[3].Limits.LinkErrors.CarrierChanges = 2
		},
		"packet-loss node005 eth0 receive": func(f *resultfile.File) {
			f.Survey.Before[0].Limits.LinkErrors.DamagedFrames = 1e6 // from before the test
			f.Survey.After[0].Limits.LinkErrors.DamagedFrames = 1e6
			f.Survey.After[4].Limits.LinkErrors.DamagedFrames = 500
		},
		"drift node003":               func(f *resultfile.File) { f.Survey.After[2].Limits.Compute /= 5 },
		"unlike-host node004 /data/a": always(func(w workers) { w[3].Dirs[0].Free /= 100 }),
		"unlike-host node[005-006]": always(func(w workers) { // since all the other links are slow
			slowPaths(w, func(from, to int) bool { return from < 4 || to < 4 })
			for _, slow := range w[:4] {
				slow.Limits.TCP /= 2
				slow.Limits.TCPSend /= 2
			}
		}),
		"uplink": always(func(w workers) { // which shows only when all send to all
			for i := range w {
				w[i].Limits.TCPEven /= 50
			}
		}),
		"unreachable node[007-008]": func(f *resultfile.File) {
			f.Survey.Absent = []resultfile.Absence{
				{Host: "node007", Reason: "no route"}, {Host: "node008", Reason: "no route"},
			}
		},
		"corruption node005 /data/a": func(f *resultfile.File) {
			f.Trials[0].Valid = new(false)
			f.Trials[0].Damage = []resultfile.Damage{{Worker: 4, Dir: "/data/a"}}
		},
		"corruption": func(f *resultfile.File) { f.Trials[0].Valid = new(false) },
		"corruption node002": func(f *resultfile.File) {
			f.Trials[0].Faults = []resultfile.Fault{{Kind: resultfile.FaultTask, Worker: new(1), DamagedAt: new(1)}}
		},
		"missing-disk node001 /data/b": func(f *resultfile.File) { // which the engine has written around
			f.Trials[0].Faults = []resultfile.Fault{
				{Kind: resultfile.FaultDisk, Worker: new(0), Detail: "write /data/b/.dsort-1/run: input/output error"},
			}
		},
	} {
		f := resulttest.Accepted(6)
		change(&f)
		a := migrate.Upgrade(f).Acceptance
		if got := strings.Join(summaries(a), "; "); got != want || a.Passed != (want == "") {
			t.Errorf("got %q, want %q; passed is %v, with the errors %q", got, want, a.Passed, a.Errors)
		}
	}
}

func TestADirectoryInMemoryIsNoSlowDiskAndHidesNone(t *testing.T) {
	const inMemory = 2 // beside two disks
	addDirInMemory := always(func(all workers) {
		for i := range all {
			w := &all[i]
			d := resultfile.DiskLimits{Path: "/shm", ID: fmt.Sprint("shm", i)}
			for range 10 {
				d.Add(w.Limits.DiskRates)
			}
			w.Dirs = append(w.Dirs,
				resultfile.Dir{Path: d.Path, Given: d.Path, Mount: d.Path, FileSystem: "tmpfs", ID: d.ID})
			w.Limits.Disks = append(w.Limits.Disks, d)
			w.Limits.NoDevice = true
		}
	})
	for name, c := range map[string]struct {
		change func(*resultfile.File)
		want   string
	}{
		"slow":            {always(func(w workers) { slowDown(w[1], inMemory, 0.3, 0.3) }), ""},
		"fast":            {always(func(w workers) { slowDown(w[1], inMemory, 3, 3) }), ""},
		"slow when mixed": {always(func(w workers) { w[1].Limits.Disks[inMemory].DiskMixed /= 20 }), ""},
		"slow later":      {func(f *resultfile.File) { slowDown(f.Survey.After[1], inMemory, 0.3, 0.3) }, ""},
		"a slow disk":     {always(func(w workers) { slowDown(w[1], 1, 0.5, 1) }), "slow-disk node002 /data/b read"},
		"a slow controller": {always(func(w workers) {
			for disk := range inMemory {
				w[1].Limits.Disks[disk].ReadAlone = w[1].Limits.Disks[disk].DiskRead
				slowDown(w[1], disk, 0.5, 1)
			}
		}), "slow-disk node002 read"},
	} {
		f := resulttest.Accepted(6)
		f.Survey.IsAcceptance = false
		addDirInMemory(&f)
		c.change(&f)
		a := acceptance.Judge(f, nil)
		got := strings.Join(summaries(a), "; ")
		if got != c.want || a.Passed != (got == "") || !strings.Contains(strings.Join(a.Warnings, ""), "in memory") {
			t.Errorf("%s: got %q, with the warnings %q", name, got, a.Warnings)
		}
	}
}

func TestDisksThatAllCollapseAreOneFinding(t *testing.T) {
	f := resulttest.Accepted(20)
	for _, w := range f.Survey.After {
		slowDown(w, 0, 1, 0.3)
	}
	if got := summaries(acceptance.Judge(f, nil)); !slices.Equal(got, []string{"drift node[001-020] /data/a write"}) {
		t.Errorf("got %q", got)
	}
}

func TestDisksWhoseCachesFillPassIfTheyKeepThePromise(t *testing.T) {
	f := resulttest.Accepted(4)
	for _, w := range f.Survey.After {
		slowDown(w, 0, 1, 0.5)
	}
	if a := acceptance.Judge(f, []acceptance.Minimum{atLeast("disk_write", 1e6)}); !a.Passed || len(a.Warnings) != 1 {
		t.Errorf("got %+v", a)
	}
}

func TestABurnInThatSlowsDownEarlyFailsBesideOtherFindings(t *testing.T) {
	slowLink := &resultfile.Verdict{Cause: resultfile.CauseLink, Workers: []int{3}, Device: "eth0"}
	for want, verdict := range map[string]*resultfile.Verdict{
		"drift node004 eth0": slowLink, "drift": {Cause: resultfile.CauseDsort},
	} {
		f := resulttest.Accepted(4)
		f.Survey.Absent = []resultfile.Absence{{Host: "node005", Reason: "no route"}}
		f.Trials[0].BurnIn = 3600
		slow := f.Trials[0]
		slow.Seconds *= 3
		slow.Verdict = verdict
		f.Trials = append(f.Trials, slices.Repeat([]resultfile.Trial{slow}, 11)...)
		if got := summaries(acceptance.Judge(f, nil)); !slices.Equal(got, []string{"unreachable node005", want}) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAnUplinkPassesOnlyIfItIsAsPromised(t *testing.T) {
	f := resulttest.Accepted(40)
	always(func(w workers) { resulttest.ShareUplink(w, 0, 20, 25e9/8) })(&f)
	for least, want := range map[float64]string{
		0:         "node[001-020] and node[021-040] share 25 Gbit/s, where their links would carry 176 Gbit/s",
		100e9 / 8: "node[001-020] and node[021-040] share 25 Gbit/s, where 100 Gbit/s is promised",
		20e9 / 8:  "",
	} {
		var got string
		for _, finding := range acceptance.Judge(f, []acceptance.Minimum{atLeast(acceptance.Uplink, least)}).Findings {
			got += finding.Reason
		}
		if got != want {
			t.Errorf("with %v: got %q", least, got)
		}
	}
}

func TestAPassNeedsEveryStep(t *testing.T) {
	for name, change := range map[string]func(*resultfile.File){
		"no closing probe": func(f *resultfile.File) { f.Survey.After = nil },
		"a slow link on a busy host": always(func(w workers) {
			resulttest.EachPath(w, func(from, _ int, p *resultfile.PathLimit) {
				if from == 2 {
					p.Rate /= 2
					p.CPUBound = true
				}
			})
		}),
		"no sort": func(f *resultfile.File) { f.Trials = nil },
		"a failed sort": func(f *resultfile.File) {
			f.Trials[0].Valid = nil
			f.Trials[0].Error = new("the master has failed")
		},
		"a warm sort":       func(f *resultfile.File) { f.Trials[0].Settings.Cold = false },
		"an interruption":   func(f *resultfile.File) { f.Unfinished = true },
		"a shorter burn-in": func(f *resultfile.File) { f.Trials[0].BurnInCutShort = true },
	} {
		f := resulttest.Accepted(4)
		change(&f)
		if a := acceptance.Judge(f, nil); a.Passed || len(a.Errors) != 1 {
			t.Errorf("%s: got %+v", name, a)
		}
	}
}

func TestAbsurdFilesAreJudgedWithoutACrash(t *testing.T) {
	for seed := range uint64(200) {
		f := resulttest.AbsurdAcceptance(seed)
		if a := acceptance.Judge(f, []acceptance.Minimum{atLeast("tcp", 1e30)}); a.Passed {
			t.Errorf("seed %d has passed", seed)
		}
	}
}

func TestAMinimumOfTheNetworkNeedsEvidence(t *testing.T) {
	f := resulttest.Accepted(6)
	link := f.Survey.Before[0].Limits.TCP
	passes := func(name string, least float64) bool {
		return acceptance.Judge(f, []acceptance.Minimum{atLeast(name, least)}).Passed
	}
	if !passes(acceptance.Uplink, 2*link) || passes(acceptance.Uplink, 4*link) {
		t.Error("three links can show an uplink of twice their rate, and not one of four times")
	}
	if !passes("tcp", 0.9*link) {
		t.Error("links that keep their rate have failed")
	}
	resulttest.EachPath(f.Survey.After, func(_, _ int, p *resultfile.PathLimit) { p.Rate *= 0.65 })
	if passes("tcp", 0.9*link) {
		t.Error("links that end under the minimum have passed")
	}
}

func TestAnUplinkIsNotNamedAgainFromItsOtherSide(t *testing.T) {
	f := resulttest.Accepted(6)
	always(func(w workers) { resulttest.ShareUplink(w, 0, 3, 500e6) })(&f)
	// A stray slow flow within one half makes each probe name the other half.
	for i, probe := range []workers{f.Survey.Before, f.Survey.After} {
		slowPaths(probe, func(from, to int) bool { return from == 3*i && to == 3*i+1 })
		probe[3*i+1].Limits.Paths = append(probe[3*i+1].Limits.Paths,
			resultfile.PathLimit{From: probe[3*i].Host.Address, Rate: probe[0].Limits.TCP, Round: 9})
	}
	if got := summaries(acceptance.Judge(f, nil)); !slices.Equal(got, []string{"uplink node[004-006]"}) {
		t.Errorf("got %q", got)
	}
}

func TestAPromisedUplinkThatSlowsFailsFromEitherSide(t *testing.T) {
	f := resulttest.Accepted(6)
	for i, probe := range []workers{f.Survey.Before, f.Survey.After} {
		resulttest.ShareUplink(probe, 0, 3, []float64{800e6, 400e6}[i])
		slowPaths(probe, func(from, to int) bool { return from == 3*i && to == 3*i+1 })
		probe[3*i+1].Limits.Paths = append(probe[3*i+1].Limits.Paths,
			resultfile.PathLimit{From: probe[3*i].Host.Address, Rate: probe[0].Limits.TCP, Round: 9})
	}
	got := summaries(acceptance.Judge(f, []acceptance.Minimum{atLeast(acceptance.Uplink, 700e6)}))
	if len(got) != 1 || !strings.HasPrefix(got[0], "drift node[") {
		t.Errorf("got %q", got)
	}
}
