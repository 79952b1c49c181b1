package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dsort/dsort/internal/parallel"
)

const (
	// Polls start quick, and slow down for the sake of the API server.
	quickPoll, slowPoll = 250 * time.Millisecond, 3 * time.Second
	// eventsAfter is longer than most pods take to run. Only events tell of a volume that cannot be had.
	eventsAfter = 2 * time.Second
	// statusLag is how long a node may take to tell why a pod has ended.
	statusLag = 15 * time.Second
)

// HopelessError says that a pod will not run, however long one waits.
type HopelessError struct{ Why string }

func (e *HopelessError) Error() string { return e.Why }

// AwaitAll returns the Job's first pods, by index, once all of them run.
func (j *Job) AwaitAll(ctx context.Context) ([]Pod, error) {
	patient, cancel := context.WithTimeout(ctx, j.Patience)
	defer cancel()
	return j.await(patient, j.Pods, j.selector(), func(all []podObject) error {
		for _, p := range all {
			// One that someone has deleted is replaced. Any other end would come again.
			if why := p.ending(); why != "" && why != deleted {
				return &HopelessError{fmt.Sprintf("pod %s: %s", p.Metadata.Name, why)}
			}
		}
		return nil
	})
}

// AwaitSuccessor returns a pod again if it still runs, and otherwise the one that takes its place.
func (j *Job) AwaitSuccessor(ctx context.Context, earlier Pod) (Pod, error) {
	selector := fmt.Sprint(j.selector(), ",batch.kubernetes.io/job-completion-index=", earlier.Index)
	pods, err := j.await(ctx, 1, selector, func(all []podObject) error {
		if why := endingOf(earlier, all); why != "" {
			j.noteOnce(why)
		}
		return nil
	})
	if err != nil {
		return earlier, err
	}
	return pods[0], nil
}

// WhyEnded gives Kubernetes' reason for a pod's end. It is empty if the pod still runs.
func (j *Job) WhyEnded(ctx context.Context, pod Pod) string {
	ctx, cancel := context.WithTimeout(ctx, statusLag)
	defer cancel()
	for {
		all, err := list[podObject](ctx, j, "pods", j.selector(), "--field-selector=metadata.name="+pod.Name)
		if why := endingOf(pod, all); err == nil && why != "" {
			return why
		}
		if !parallel.Pause(ctx, time.Second) {
			return ""
		}
	}
}

func endingOf(pod Pod, all []podObject) string {
	why := deleted
	if i := slices.IndexFunc(all, func(p podObject) bool { return p.Metadata.Name == pod.Name }); i >= 0 {
		if why = all[i].ending(); why == "" {
			return ""
		}
	}
	return fmt.Sprintf("pod %s: %s", pod.Name, why)
}

// await polls until so many of the selected pods run. check sees all of them each time.
func (j *Job) await(ctx context.Context, count int, selector string, check func([]podObject) error) ([]Pod, error) {
	var obstacle string
	for start, interval := time.Now(), quickPoll; ; interval = min(interval*5/4, slowPoll) {
		all, err := list[podObject](ctx, j, "pods", selector)
		if err == nil {
			err = check(all)
		}
		if running := runningOf(all); err == nil && len(running) == count {
			return running, nil
		}
		if err == nil {
			var why string
			why, err = j.findObstacle(ctx, all, time.Since(start) > eventsAfter)
			if obstacle = cmp.Or(why, obstacle); why != "" && err == nil {
				j.noteOnce(fmt.Sprintf("waiting up to %v for a pod: %s", j.Patience, why))
			}
		}
		if err == nil && parallel.Pause(ctx, interval) {
			continue
		}
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return nil, fmt.Errorf("a pod did not run within %v: %s; mend that, or raise --join-timeout",
				j.Patience, strings.TrimSuffix(cmp.Or(obstacle, "Kubernetes gives no reason"), "."))
		} else if err == nil {
			err = context.Cause(ctx)
		}
		return nil, err
	}
}

func runningOf(all []podObject) (running []Pod) {
	for _, p := range all {
		if p.isRunning() {
			running = append(running, p.describe())
		}
	}
	slices.SortFunc(running, func(a, b Pod) int { return a.Index - b.Index })
	return slices.CompactFunc(running, func(a, b Pod) bool { return a.Index == b.Index })
}

// findObstacle returns what Kubernetes says of the pods that do not run, and a *HopelessError if that will last.
func (j *Job) findObstacle(ctx context.Context, all []podObject, withEvents bool) (why string, _ error) {
	var waiting []string
	for _, p := range all {
		if p.isRunning() || p.ending() != "" {
			continue
		}
		obstacle, lasts := p.obstacle()
		if lasts {
			return obstacle, &HopelessError{fmt.Sprintf("pod %s: %s", p.Metadata.Name, obstacle)}
		}
		why, waiting = cmp.Or(why, obstacle), append(waiting, p.Metadata.Name)
	}
	if !withEvents {
		return why, nil
	}
	if len(waiting) == 0 && errors.Is(j.checkExists(ctx), errGone) {
		return "", &HopelessError{errGone.Error()}
	}
	events, _ := list[event](ctx, j, "events", "--field-selector=type=Warning") // the user may have no right to them
	for _, e := range events {
		name := e.InvolvedObject.Name
		// A claim's name starts with its pod's.
		isOfPod := slices.ContainsFunc(waiting, func(pod string) bool { return strings.HasPrefix(name, pod) })
		switch {
		case name == j.Name && e.isRefusal():
			return "", &HopelessError{"the cluster refuses the pods: " + e.String()}
		case name == j.Name || isOfPod && e.InvolvedObject.Kind != "Pod":
			why = e.String()
		case isOfPod:
			why = cmp.Or(why, e.String())
		}
	}
	return why, nil
}
