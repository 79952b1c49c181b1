package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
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
	// maxFalseStarts is how many pods of one index may end before any of them has run.
	maxFalseStarts = 3
)

// podName matches the name of a pod of the Job, with whatever an event has joined to it.
var podName = regexp.MustCompile(`dsort-[0-9a-f]{8}-\d+-[^\s"]+`)

// hopeless returns the error for a pod that will not run, however long one waits. The cluster does not try again.
func hopeless(format string, args ...any) error {
	return &launcher.ReportedError{Message: fmt.Sprintf(format, args...)}
}

// start is how far the pod of one index has got.
type start struct {
	pod
	runs bool
	// These are the latest that Kubernetes has said about why the pod does not run. A claim's event says more.
	obstacle, claimEvent string
	// failure is set once the pod is given up.
	failure error
}

// awaitAll returns the Job's first pods, by index, once all of them run. If the request leaves machines out, it is
// enough that one runs when the others are given up.
func (j *job) awaitAll(ctx context.Context) ([]start, error) {
	limited, cancel := context.WithTimeout(ctx, j.JoinTimeout)
	defer cancel()
	starts := make([]start, j.Workers)
	for i := range starts {
		starts[i].Index = i
	}
	err := j.await(limited, starts, j.selector(), false)
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case j.LeavesOut && slices.ContainsFunc(starts, func(s start) bool { return s.runs }):
		return starts, nil
	}
	return starts, err
}

// awaitSuccessor returns a pod again if it still runs, and otherwise the one that takes its place.
func (j *job) awaitSuccessor(ctx context.Context, earlier pod) (pod, error) {
	starts := []start{{pod: earlier}}
	selector := fmt.Sprint(j.selector(), ",", indexKey, "=", earlier.Index)
	if err := j.await(ctx, starts, selector, true); err != nil {
		return earlier, err
	}
	return starts[0].pod, nil
}

// whyEnded gives Kubernetes' reason for a pod's end. It is empty if the pod still runs.
func (j *job) whyEnded(ctx context.Context, target pod) string {
	ctx, cancel := context.WithTimeout(ctx, statusLag)
	defer cancel()
	for j.polling.Acquire(ctx, 1) == nil {
		all, err := list[podObject](ctx, j, "pods", j.selector(), "--field-selector=metadata.name="+target.Name)
		j.polling.Release(1)
		if why := endingOf(target, all); err == nil && why != "" {
			return why
		}
		parallel.Pause(ctx, time.Second)
	}
	return ""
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

// await polls until each of the starts runs or has failed, and returns the first failure. hasRun says that their pods
// have run before, so that the end of one is no sign that the next will end too.
func (j *job) await(ctx context.Context, starts []start, selector string, hasRun bool) error {
	var fault error // of all pods alike
	for begun, interval := time.Now(), quickPoll; ; interval = min(interval*5/4, slowPoll) {
		err := j.poll(ctx, starts, selector, hasRun, time.Since(begun) > eventsAfter)
		if ctx.Err() == nil {
			fault = err
		}
		if fault != nil && !mayPass(fault) {
			return giveUp(starts, func(start) error { return fault })
		}
		failed := slices.IndexFunc(starts, func(s start) bool { return s.failure != nil })
		waiting := slices.IndexFunc(starts, start.waits)
		switch {
		case failed >= 0 && (waiting < 0 || !j.LeavesOut):
			return starts[failed].failure
		case waiting < 0:
			return nil
		case fault != nil:
			j.noteOnce(fmt.Sprintf("waiting up to %v for the cluster: %v", j.JoinTimeout, fault))
		case starts[waiting].why() != "":
			// Without the names, all the pods that wait for one reason share a note.
			why := podName.ReplaceAllString(starts[waiting].why(), j.name+"-*")
			j.noteOnce(fmt.Sprintf("waiting up to %v for a pod: %s", j.JoinTimeout, withAdvice(why)))
		}
		if !parallel.Pause(ctx, interval) {
			break
		}
	}
	return giveUp(starts, func(s start) error {
		if !errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return context.Cause(ctx)
		}
		why := cmp.Or(s.why(), "Kubernetes gives no reason")
		if fault != nil {
			why = fault.Error()
		}
		return hopeless("a pod did not run within %v: %s; fix that, or raise --join-timeout",
			j.JoinTimeout, withAdvice(strings.TrimSuffix(why, ".")))
	})
}

func (s start) why() string { return cmp.Or(s.claimEvent, s.obstacle) }
func (s start) waits() bool { return !s.runs && s.failure == nil }

// giveUp fails the starts that still wait, and returns the first such failure.
func giveUp(starts []start, why func(start) error) (first error) {
	for i := range starts {
		if starts[i].waits() {
			starts[i].failure = why(starts[i])
			if first == nil {
				first = starts[i].failure
			}
		}
	}
	return first
}

// poll brings the starts up to date. Its error is about the cluster or the Job, and not about one pod.
func (j *job) poll(ctx context.Context, starts []start, selector string, hasRun, withEvents bool) error {
	if err := j.polling.Acquire(ctx, 1); err != nil {
		return err
	}
	defer j.polling.Release(1)
	all, err := list[podObject](ctx, j, "pods", selector)
	if err != nil {
		return err
	}
	byIndex := map[int][]podObject{}
	for _, p := range all {
		byIndex[p.index()] = append(byIndex[p.index()], p)
	}
	for i := range starts {
		s := &starts[i]
		if hasRun {
			if why := endingOf(s.pod, all); why != "" {
				j.noteOnce(why)
			}
		}
		if s.failure == nil {
			s.update(byIndex[s.Index], hasRun)
		}
		if s.waits() {
			if err := j.deleteHeld(ctx, byIndex[s.Index]); err != nil {
				return err
			}
		}
	}
	if !withEvents || !slices.ContainsFunc(starts, start.waits) {
		return nil
	}
	if errors.Is(j.checkExists(ctx), errGone) {
		return hopeless("%v", errGone)
	}
	events, _ := list[event](ctx, j, "events", "--field-selector=type=Warning") // the user may have no right to them
	return j.explain(starts, events)
}

// update takes in all the pods that the index has had.
func (s *start) update(pods []podObject, hasRun bool) {
	if i := slices.IndexFunc(pods, func(p podObject) bool { return p.isRunning() }); i >= 0 {
		*s = start{pod: pods[i].describe(), runs: true}
		return
	}
	s.runs = false
	ended := 0
	for _, p := range pods {
		why, lasts := p.obstacle()
		if ending := p.ending(); ending != "" {
			// The Job replaces the pod. That helps if the cluster has ended it, but a failure of its own would recur.
			ended++
			why = ending
			lasts = !hasRun && (p.hasFailedByItself() || ended == maxFalseStarts)
		} else if !hasRun {
			s.pod = p.describe()
		}
		if lasts {
			s.failure = hopeless("pod %s: %s", p.Metadata.Name, why)
			return
		}
		if !hasRun || p.ending() == "" {
			s.obstacle = cmp.Or(why, s.obstacle)
		}
	}
}

// deleteHeld deletes the pods that only a sidecar keeps alive. The Job replaces a pod once all its containers have
// ended, which those would never do.
func (j *job) deleteHeld(ctx context.Context, pods []podObject) error {
	for _, p := range pods {
		if !p.isHeldBySidecar() {
			continue
		}
		_, err := j.kubectl(ctx, nil, "delete", "pod", p.Metadata.Name, "--ignore-not-found", "--wait=false")
		if err != nil && !mayPass(err) {
			return hopeless("a sidecar keeps pod %s from being replaced; allow the verb delete on pods: %v",
				p.Metadata.Name, err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// explain adds what only events tell to the starts that wait. It returns an error if the cluster refuses all pods.
func (j *job) explain(starts []start, events []event) error {
	for _, e := range events {
		name := e.InvolvedObject.Name
		if name == j.name && e.Reason == "FailedCreate" && isRefusal(e.Message) {
			return hopeless("the cluster refuses the pods: %s", withAdvice(e.String()))
		}
		for i := range starts {
			s := &starts[i]
			isOfPod := s.Name != "" && strings.HasPrefix(name, s.Name) // a claim's name starts with its pod's
			switch {
			case !s.waits():
			case e.Reason == "FailedPreStopHook": // the earlier pod's end does not hold up its successor
			case name == j.name && (s.Name == "" || s.obstacle == ""):
				s.obstacle = e.String()
			case isOfPod && e.InvolvedObject.Kind != "Pod":
				s.claimEvent = e.String()
			case isOfPod:
				s.obstacle = cmp.Or(s.obstacle, e.String())
			}
		}
	}
	return nil
}
