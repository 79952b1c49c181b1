package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dsort/dsort/internal/launch/launcher"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	// Polls start quick, and slow down for the sake of the API server.
	quickPoll = 250 * time.Millisecond
	slowPoll  = 3 * time.Second
	// eventsAfter is longer than most pods take to run. After that the events are read too, since only they tell of
	// a volume that is not available.
	eventsAfter = 2 * time.Second
	// statusLag is how long a node may take to tell why a pod has ended.
	statusLag = 15 * time.Second
)

// hopeless returns the error for a pod that will not run, however long one waits. The cluster does not try again.
func hopeless(format string, args ...any) error {
	return &launcher.ReportedError{Message: fmt.Sprintf(format, args...)}
}

// awaitAll returns the Job's first pods, by index, once all of them run.
func (j *job) awaitAll(ctx context.Context) ([]pod, error) {
	limited, cancel := context.WithTimeout(ctx, j.JoinTimeout)
	defer cancel()
	return j.await(limited, j.Workers, j.selector(), func(all []podObject) error {
		for _, p := range all {
			// The Job replaces a pod that someone has deleted. Any other end would only happen again.
			if why := p.ending(); why != "" && why != deleted {
				return hopeless("pod %s: %s", p.Metadata.Name, why)
			}
		}
		return nil
	})
}

// awaitSuccessor returns a pod again if it still runs, and otherwise the one that takes its place.
func (j *job) awaitSuccessor(ctx context.Context, earlier pod) (pod, error) {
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

// whyEnded gives Kubernetes' reason for a pod's end. It is empty if the pod still runs.
func (j *job) whyEnded(ctx context.Context, target pod) string {
	ctx, cancel := context.WithTimeout(ctx, statusLag)
	defer cancel()
	for {
		all, err := list[podObject](ctx, j, "pods", j.selector(), "--field-selector=metadata.name="+target.Name)
		if why := endingOf(target, all); err == nil && why != "" {
			return why
		}
		if !parallel.Pause(ctx, time.Second) {
			return ""
		}
	}
}

func endingOf(target pod, all []podObject) string {
	why := deleted
	if i := slices.IndexFunc(all, func(p podObject) bool { return p.Metadata.Name == target.Name }); i >= 0 {
		if why = all[i].ending(); why == "" {
			return ""
		}
	}
	return fmt.Sprintf("pod %s: %s", target.Name, why)
}

// await polls until so many of the selected pods run. Each time, check sees all of the selected pods.
func (j *job) await(ctx context.Context, count int, selector string, check func([]podObject) error) ([]pod, error) {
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
				j.noteOnce(fmt.Sprintf("waiting up to %v for a pod: %s", j.JoinTimeout, why))
			}
		}
		if err == nil && parallel.Pause(ctx, interval) {
			continue
		}
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return nil, fmt.Errorf("a pod did not run within %v: %s; fix that, or raise --join-timeout",
				j.JoinTimeout, strings.TrimSuffix(cmp.Or(obstacle, "Kubernetes gives no reason"), "."))
		} else if err == nil {
			err = context.Cause(ctx)
		}
		return nil, err
	}
}

func runningOf(all []podObject) (running []pod) {
	for _, p := range all {
		if p.isRunning() {
			running = append(running, p.describe())
		}
	}
	slices.SortFunc(running, func(a, b pod) int { return a.Index - b.Index })
	return slices.CompactFunc(running, func(a, b pod) bool { return a.Index == b.Index })
}

// findObstacle returns what Kubernetes says of the pods that do not run, and an error if that will last.
func (j *job) findObstacle(ctx context.Context, all []podObject, withEvents bool) (why string, _ error) {
	var waiting []string
	for _, p := range all {
		if p.isRunning() || p.ending() != "" {
			continue
		}
		obstacle, lasts := p.obstacle()
		if lasts {
			return obstacle, hopeless("pod %s: %s", p.Metadata.Name, obstacle)
		}
		why = cmp.Or(why, obstacle)
		waiting = append(waiting, p.Metadata.Name)
	}
	if !withEvents {
		return why, nil
	}
	if len(waiting) == 0 && errors.Is(j.checkExists(ctx), errGone) {
		return "", hopeless("%v", errGone)
	}
	events, _ := list[event](ctx, j, "events", "--field-selector=type=Warning") // the user may have no right to them
	for _, e := range events {
		name := e.InvolvedObject.Name
		// A claim's name starts with its pod's.
		isOfPod := slices.ContainsFunc(waiting, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
		switch {
		case name == j.name && e.isRefusal():
			return "", hopeless("the cluster refuses the pods: %s", e.String())
		case name == j.name || isOfPod && e.InvolvedObject.Kind != "Pod":
			why = e.String()
		case isOfPod:
			why = cmp.Or(why, e.String())
		}
	}
	return why, nil
}
