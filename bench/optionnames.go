package bench

import (
	"github.com/dsort/dsort/internal/optionname"
	"github.com/dsort/dsort/internal/progress"
)

// optionNames has the field of Options for each flag that an error or a note may name.
var optionNames = optionname.Map{
	"--size": "Size", "--data": "Data", "--workers": "Workers", "--trials": "Trials", "--warmup": "Warmup",
	"--transport": "Transport", "--compress": "Compress", "--network": "Networks",
	"--hosts": "Hosts", "--slurm": "Slurm", "--remote-binary": "RemoteBinaries",
	"--kube": "Kube", "--kube-context": "Kube.Context", "--kube-namespace": "Kube.Namespace",
	"--kube-template": "Kube.Template", "--kube-volume": "Kube.Volumes", "--image": "Kube.Image",
	"--dir": "Dirs", "--tmp": "Tmp", "--store": "Store", "--memory": "Memory", "--threads": "Threads",
	"--cold": "Cold", "--warm": "Warm", "--no-sync": "NoSync", "--rules": "Rules", "--no-probe": "NoProbe",
	"--input": "Inputs", "--local-input": "LocalInput", "--raw": "Raw", "--record-size": "RecordSize",
	"--sorter": "Sorter", "--keep": "Keep", "--minute": "Within", "--duration": "Duration",
	"--price-per-hour": "PricePerHour", "--power-command": "PowerCommand",
	"--join-timeout": "JoinTimeout", "--worker-timeout": "WorkerTimeout", "--stall-timeout": "StallTimeout",
	"--force": "",
}

// libraryDisplay names options in its notes, for a program that has no flags of dsort's.
type libraryDisplay struct{ progress.Display }

func (d libraryDisplay) Note(text string) { d.Display.Note(optionNames.Rename(text)) }
