package bench

import "github.com/dsort/dsort/internal/optionname"

// optionNames has the field of Options for each flag that an error of the engine may name.
var optionNames = optionname.Map{
	"--size": "Size", "--data": "Data", "--workers": "Workers", "--trials": "Trials", "--warmup": "Warmup",
	"--transport": "Transport", "--compress": "Compress", "--network": "Network",
	"--hosts": "Hosts", "--slurm": "Slurm", "--remote-binary": "RemoteBinaries",
	"--kube": "Kube", "--kube-context": "Kube.Context", "--kube-namespace": "Kube.Namespace",
	"--kube-template": "Kube.Template", "--kube-volume": "Kube.Volumes", "--image": "Kube.Image",
	"--dir": "Dirs", "--tmp": "Tmp", "--store": "Store", "--memory": "Memory", "--threads": "Threads",
	"--cold": "Cold", "--warm": "Warm", "--no-sync": "NoSync", "--rules": "Rules", "--no-probe": "NoProbe",
	"--input": "Inputs", "--local-input": "LocalInput", "--raw": "Raw", "--record-size": "RecordSize",
	"--keep": "Keep", "--minute": "Within", "--duration": "Duration",
	"--price-per-hour": "PricePerHour", "--power-command": "PowerCommand",
	"--join-timeout": "JoinTimeout", "--worker-timeout": "WorkerTimeout", "--stall-timeout": "StallTimeout",
	"--force": "",
}
