package kube

import (
	"cmp"
	"fmt"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/dsort/dsort/internal/data/disk"
)

const (
	// DefaultMemory is a worker's memory if nobody has chosen it. A pod must ask for its memory before it has a node,
	// so the default cannot be a share of the node's.
	DefaultMemory = 2 << 30
	// defaultCPU fits beside the system's own pods on the smallest nodes. A pod without a limit uses all idle cores.
	defaultCPU = "500m"
	// agentMemory is what a pod needs beside its worker: its first process, and agents.
	agentMemory = 96 << 20
	// programStorage is for the pod's copy of the program, which counts as ephemeral storage too.
	programStorage = 256 << 20
	// evictionShare is the kubelet's default for imagefs.available, which on a node with one disk is that of the pods'
	// volumes too. With less of that disk free, the kubelet evicts pods.
	evictionShare = 0.15
)

// resource is the name of something that a container requests.
type resource string

const (
	cpu       resource = "cpu"
	memory    resource = "memory"
	ephemeral resource = "ephemeral-storage"
)

// resources is the field of a container by that name.
type resources struct{ Requests, Limits map[resource]quantity }

// quantity is a number as Kubernetes writes it, such as 500m, 2Gi or 1e9.
type quantity string

// value returns zero for a quantity that is not there.
func (q quantity) value() float64 {
	digits := strings.TrimRight(string(q), "mkKMGTPEi")
	number, _ := strconv.ParseFloat(digits, 64) // the API server has checked it
	suffix, isBinary := strings.CutSuffix(string(q)[len(digits):], "i")
	switch suffix {
	case "":
		return number
	case "m":
		return number / 1000
	}
	power := float64(strings.Index("KMGTPE", strings.ToUpper(suffix)) + 1)
	if isBinary {
		return number * math.Pow(1024, power)
	}
	return number * math.Pow(1000, power)
}

// resources returns what a pod asks for. A default yields to a template that names the same resource, since a limit
// there also stands for the request.
func (o *Options) resources(volumes []volume, custom object) resources {
	r := resources{Requests: map[resource]quantity{}, Limits: map[resource]quantity{}}
	if o.Threads > 0 {
		r.Requests[cpu] = quantity(strconv.Itoa(o.Threads))
		r.Limits[cpu] = r.Requests[cpu]
	} else if !custom.names(cpu) {
		r.Requests[cpu] = defaultCPU
	}
	if o.Memory > 0 || !custom.names(memory) {
		// As on a host of its own, the worker has half. The rest is for the page cache, which counts against the limit.
		worker := cmp.Or(o.Memory, DefaultMemory)
		request := (worker+agentMemory-1)>>20 + 1
		r.Requests[memory] = quantity(fmt.Sprint(request, "Mi"))
		r.Limits[memory] = quantity(fmt.Sprint(max((2*worker-1)>>20+1, request), "Mi"))
	}
	var onNode int64
	for _, v := range volumes {
		if v.Kind == emptyDir && !custom.hasVolume(v.Name) {
			onNode += cmp.Or(v.Size, o.needUnder(v.Mount))
		}
	}
	if onNode > 0 && !custom.names(ephemeral) {
		r.Requests[ephemeral] = quantity(fmt.Sprint(onNode + programStorage))
	}
	return r
}

// needUnder returns the part of Needs that goes into a directory.
func (o *Options) needUnder(top string) (bytes int64) {
	for _, need := range o.Needs {
		for _, dir := range need.Dirs {
			if disk.IsWithin(path.Clean(dir), top) {
				bytes += need.Bytes / int64(len(need.Dirs))
			}
		}
	}
	return bytes
}

// sharedBy returns the quotas of a pod on a node that has so many of the Job's pods.
func sharedBy(pods int, quotas []disk.Quota) []disk.Quota {
	quotas = slices.Clone(quotas)
	for i := range quotas {
		if quotas[i].KeepFree > 0 {
			quotas[i].Sharers = pods
		}
	}
	return quotas
}

// quotas returns the bounds past which the kubelet evicts a pod. They come from the pod as it was admitted, and so
// include what a template or a LimitRange has set.
func (p *podObject) quotas() (quotas []disk.Quota) {
	own := p.ownContainer()
	var onNode []string
	for _, v := range p.Spec.Volumes {
		// A volume in memory is a file system of its own, which states its size.
		if v.EmptyDir == nil || v.EmptyDir.Medium != "" {
			continue
		}
		var dirs []string
		for _, mount := range own.VolumeMounts {
			if mount.Name == v.Name {
				dirs = append(dirs, mount.MountPath)
			}
		}
		onNode = append(onNode, dirs...)
		if limit := v.EmptyDir.SizeLimit.value(); limit > 0 {
			quotas = append(quotas, disk.Quota{Dirs: dirs, Bytes: int64(limit),
				Reason: "Kubernetes evicts a pod that exceeds the size of its emptyDir"})
		}
	}
	if limit := own.Resources.Limits[ephemeral].value(); limit > 0 {
		quotas = append(quotas, disk.Quota{Dirs: onNode, Bytes: int64(limit),
			Reason: "Kubernetes evicts a pod that exceeds its limit of ephemeral-storage"})
	}
	return append(quotas, disk.Quota{Dirs: onNode, KeepFree: evictionShare,
		Reason: "Kubernetes evicts pods once under 15% of the node's disk is free"})
}
