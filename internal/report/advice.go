package report

import (
	"fmt"

	"github.com/dsort/dsort/internal/report/doc"
	"github.com/dsort/dsort/internal/resultfile"
)

// LeaveQUIC is the advice wherever QUIC is the limit.
const LeaveQUIC = "use --transport tls, or on a trusted network --transport tcp"

// explain puts a verdict into one sentence, with what would help given the trial's settings.
func explain(t *resultfile.Trial, v Verdict) string {
	what, help := diagnose(t, v)
	return fmt.Sprintf("%s took %s of the time; %s.", what, doc.Percent(v.Share), help)
}

func diagnose(t *resultfile.Trial, v Verdict) (what, help string) {
	worker := "one worker"
	if v.Worker >= 0 {
		worker = fmt.Sprintf("worker %d (%s)", v.Worker, t.Workers[v.Worker].Name)
	}
	switch v.Cause {
	case DiskRead:
		return "waiting for the disk, mostly for reads,", diskAdvice(t)
	case DiskWrite:
		if t.Phase(resultfile.Sync).WriteWait > t.Phase(resultfile.Merge).WriteWait+t.Phase(resultfile.Sort).WriteWait {
			return "waiting for the disk, mostly for fsync,",
				"use faster disks, or --no-sync if the output need not survive a crash"
		}
		return "waiting for the disk, mostly for writes,", diskAdvice(t)
	case Link:
		return "waiting for the network link", linkAdvice(t)
	case QUICCPU:
		return "QUIC's CPU cost", LeaveQUIC
	case Codec:
		if t.Settings.Compress == "zstd" {
			return "the codec", "try --compress s2 or --compress none"
		}
		return "the codec", "try --compress none"
	case SlowWorker:
		return "waiting for slow " + worker, "check its disk, its --threads and what else runs on its host"
	case UnevenInput:
		if t.Settings.Shared {
			return "waiting for " + worker + ", which got more of the work,",
				"a lower --memory makes smaller tasks, which spread better"
		}
		return "uneven input, with the most on " + worker + ",",
			"spread the files evenly over the workers' -I, or use shared storage with --input"
	case BusyHost:
		return "waiting for a free core",
			"stop other programs on the workers' hosts, or lower --threads to the cores that are free"
	case Overhead:
		if t.Settings.Data == "" || t.Settings.Data == "input" {
			return "start-up and coordination", "a larger input would measure the job itself"
		}
		return "start-up and coordination", "a larger input (--size) would measure the job itself"
	}
	return "work on the CPU", cpuAdvice(t)
}

func diskAdvice(t *resultfile.Trial) string {
	if t.Phase(resultfile.Sort).WriteBytes+t.Phase(resultfile.Map).WriteBytes > 0 {
		return "put the runs on other disks with --tmp, or raise --memory until they need no disk"
	}
	return "use faster disks, or put the input and the output on different ones"
}

func linkAdvice(t *resultfile.Trial) string {
	if t.Settings.Compress == "none" && !t.Settings.Rules {
		return "try --compress auto, or pick a faster network with --network"
	}
	return "pick a faster network with --network, or add hosts"
}

func cpuAdvice(t *resultfile.Trial) string {
	var cores float64
	seen := map[string]bool{}
	for _, w := range t.Workers {
		if !seen[w.Host.Name] {
			seen[w.Host.Name] = true
			cores += float64(w.Host.Cores)
		}
	}
	if used := Cores(t); used < cores {
		return fmt.Sprintf("raise --threads, as the job may use only %.0f of %.0f cores", used, cores)
	}
	return "only more cores, or --workers on more hosts, would help"
}
