package kube

import (
	"cmp"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/dsort/dsort/internal/data/disk"
)

// pod is what the launcher needs to know of a pod.
type pod struct {
	Name, Node string
	Index      int
	IP         netip.Addr
	// Cores is the pod's limit, rounded up, or zero if it has none.
	Cores        int
	LimitsMemory bool
	// MemoryRequest is zero if the pod has none.
	MemoryRequest int64
	Quotas        []disk.Quota
}

// indexKey is both an annotation and a label of each pod of the Job.
const indexKey = "batch.kubernetes.io/job-completion-index"

// cause is the reason that Kubernetes gives for a status.
type cause struct{ Reason, Message string }

func (c cause) String() string {
	return strings.TrimSuffix(c.Reason+": "+strings.Join(strings.Fields(c.Message), " "), ": ")
}

// podObject has the fields of a Pod that tell its state.
type podObject struct {
	Metadata struct {
		Name, DeletionTimestamp string
		Annotations             map[string]string
	}
	Spec struct {
		NodeName   string
		Containers []containerSpec
		Volumes    []struct {
			Name     string
			EmptyDir *struct {
				Medium    string
				SizeLimit quantity
			}
		}
	}
	Status struct {
		cause
		Phase      string
		PodIP      netip.Addr
		Conditions []struct {
			cause
			Type, Status string
		}
		InitContainerStatuses, ContainerStatuses []containerStatus
	}
}

type containerSpec struct {
	Name         string
	Resources    resources
	VolumeMounts []struct{ Name, MountPath string }
}

type containerStatus struct {
	Name  string
	State struct {
		Waiting    *cause
		Running    *struct{}
		Terminated *struct {
			cause
			ExitCode int
		}
	}
}

type event struct {
	cause
	InvolvedObject struct{ Kind, Name string }
}

func (p *podObject) index() int {
	index, _ := strconv.Atoi(p.Metadata.Annotations[indexKey]) // the Job always sets it
	return index
}

func (p *podObject) ownContainer() containerSpec {
	for _, c := range p.Spec.Containers {
		if c.Name == container {
			return c
		}
	}
	return containerSpec{}
}

func (p *podObject) describe() pod {
	own := p.ownContainer().Resources
	return pod{
		Name: p.Metadata.Name, Node: p.Spec.NodeName, Index: p.index(), IP: p.Status.PodIP, Quotas: p.quotas(),
		Cores:        int(math.Ceil(own.Limits[cpu].value())),
		LimitsMemory: own.Limits[memory] != "", MemoryRequest: int64(own.Requests[memory].value()),
	}
}

func (p *podObject) isRunning() bool {
	return p.ending() == "" && slices.ContainsFunc(p.Status.ContainerStatuses, func(c containerStatus) bool {
		return c.Name == container && c.State.Running != nil
	})
}

// ending says why the pod has ended, or is about to. It is empty otherwise. The end of a sidecar does not count.
func (p *podObject) ending() string {
	if why := p.disruption(); why != "" {
		return why
	}
	failed := p.Status.Phase == "Failed"
	for _, c := range slices.Concat(p.Status.ContainerStatuses, p.Status.InitContainerStatuses) {
		if end := c.State.Terminated; end != nil && (c.Name == container || failed && end.ExitCode != 0) {
			return fmt.Sprintf("%v (exit code %d)", end.cause, end.ExitCode)
		}
	}
	return ""
}

// disruption says why the cluster has ended the pod, if it has.
func (p *podObject) disruption() string {
	if p.Status.Phase == "Failed" && p.Status.Reason != "" {
		return p.Status.String()
	}
	for _, c := range p.Status.Conditions {
		if c.Type == "DisruptionTarget" && c.Status == "True" {
			return c.String()
		}
	}
	if p.Metadata.DeletionTimestamp != "" {
		return deleted
	}
	return ""
}

// hasFailedByItself reports whether dsort's container has ended without the cluster's doing.
func (p *podObject) hasFailedByItself() bool {
	return p.disruption() == "" && slices.ContainsFunc(p.Status.ContainerStatuses, func(c containerStatus) bool {
		return c.Name == container && c.State.Terminated != nil
	})
}

func (p *podObject) isHeldBySidecar() bool {
	return p.hasFailedByItself() && slices.ContainsFunc(p.Status.ContainerStatuses, func(c containerStatus) bool {
		return c.State.Terminated == nil
	})
}

const deleted = "it was deleted"

// lasts reports whether more waiting does not fix a container's reason to wait.
func (c cause) lasts() bool {
	switch c.Reason {
	case "InvalidImageName", "ErrImageNeverPull":
		return true
	case "ErrImagePull", "ImagePullBackOff":
		return noSuchImage.MatchString(c.Message)
	case "CreateContainerConfigError":
		return !isKnownToPass(c.Message)
	}
	return false
}

// obstacle says what keeps the pod from running, if Kubernetes has told, and whether it will last.
func (p *podObject) obstacle() (why string, lasts bool) {
	for _, c := range p.Status.Conditions {
		if c.Type == "PodScheduled" && c.Status == "False" {
			return c.String(), false
		}
	}
	for _, c := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		if wait := c.State.Waiting; wait != nil && wait.Message != "" {
			why = cmp.Or(why, wait.String())
			lasts = lasts || wait.lasts()
		}
	}
	return why, lasts
}
