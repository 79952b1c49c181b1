package kube

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// pod is a pod that runs.
type pod struct {
	Name, Node string
	Index      int
	// Cores is the pod's limit, rounded up, or zero if it has none.
	Cores        int
	LimitsMemory bool
}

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
		Containers []struct {
			Name      string
			Resources struct{ Limits struct{ CPU, Memory string } }
		}
	}
	Status struct {
		cause
		Phase      string
		Conditions []struct {
			cause
			Type, Status string
		}
		InitContainerStatuses, ContainerStatuses []containerStatus
	}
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

func (p *podObject) describe() pod {
	running := pod{Name: p.Metadata.Name, Node: p.Spec.NodeName}
	// The Job always sets this annotation.
	running.Index, _ = strconv.Atoi(p.Metadata.Annotations["batch.kubernetes.io/job-completion-index"])
	for _, c := range p.Spec.Containers {
		if c.Name != container {
			continue
		}
		number, thousandths := strings.CutSuffix(c.Resources.Limits.CPU, "m")
		cores, _ := strconv.ParseFloat(number, 64) // no limit gives zero
		if thousandths {
			cores /= 1000
		}
		running.Cores = int(math.Ceil(cores))
		running.LimitsMemory = c.Resources.Limits.Memory != ""
	}
	return running
}

func (p *podObject) isRunning() bool {
	return p.ending() == "" && slices.ContainsFunc(p.Status.ContainerStatuses, func(c containerStatus) bool {
		return c.Name == container && c.State.Running != nil
	})
}

// ending says why the pod has ended, or is about to. It is empty otherwise.
func (p *podObject) ending() string {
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
	for _, c := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses) {
		if end := c.State.Terminated; end != nil && (c.Name == container || end.ExitCode != 0) {
			return fmt.Sprintf("%v (exit code %d)", end.cause, end.ExitCode)
		}
	}
	return ""
}

const deleted = "it was deleted"

// lasting are the reasons to wait that more waiting does not fix.
var lasting = []string{"ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "CreateContainerConfigError"}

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
			lasts = lasts || slices.Contains(lasting, wait.Reason)
		}
	}
	return why, lasts
}

// isRefusal reports whether an event says that the cluster will never take the Job's pods. A new namespace lacks its
// service account for a moment, and a quota may have room later.
func (e *event) isRefusal() bool {
	return e.Reason == "FailedCreate" && !strings.Contains(e.Message, `serviceaccount "default" not found`) &&
		!strings.Contains(e.Message, "exceeded quota")
}
