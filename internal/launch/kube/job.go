package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/dsort/dsort/internal/launch/launcher"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	// kubectlTimeout bounds one call of kubectl, which may have a login to renew.
	kubectlTimeout = time.Minute
	// maxPolls bounds the memory of the kubectl processes that ask after many lost pods. The lease and the Job's
	// deletion do not wait in line with them.
	maxPolls = 4
	// minLease leaves time for a few tries to renew the lease.
	minLease = 20 * time.Second
)

// job is the Kubernetes Job that holds a cluster's pods.
type job struct {
	launcher.Request
	options Options
	name    string
	// target has the flags that choose the context and the namespace. It always names the context, since the user may
	// switch to another while the Job runs.
	target  []string
	created time.Time
	// mayExist says that Kubernetes may have been told of the Job.
	mayExist bool
	noted    sync.Map
	// polling is held while kubectl asks after pods, and joining while a pod is being joined to a relay.
	polling, joining *semaphore.Weighted
	copies           copies
}

func newJob(options Options, request launcher.Request) *job {
	request.Workers = cmp.Or(request.Workers, DefaultPods)
	return &job{
		Request: request, options: options, name: fmt.Sprintf("dsort-%08x", rand.Uint32()),
		polling: semaphore.NewWeighted(maxPolls), joining: semaphore.NewWeighted(maxJoining),
	}
}

// lease is how long the pods outlast a process that has vanished.
func (j *job) lease() time.Duration { return max(j.JoinTimeout, minLease) }

// findCluster comes before every call of kubectl that talks to Kubernetes.
func (j *job) findCluster(ctx context.Context) error {
	if _, err := exec.LookPath("kubectl"); err != nil {
		return fmt.Errorf("--kube needs kubectl: %w", err)
	}
	name := j.options.Context
	if name == "" {
		current, _ := j.kubectl(ctx, nil, "config", "current-context") // inside a pod there is none
		name = strings.TrimSpace(string(current))
	}
	if name != "" {
		j.target = append(j.target, "--context="+name)
	}
	if j.options.Namespace != "" {
		j.target = append(j.target, "--namespace="+j.options.Namespace)
	}
	return nil
}

func (j *job) commandLine(args ...string) []string {
	return slices.Concat([]string{"kubectl"}, j.target, args)
}

// kubectl returns kubectl's output, or the last line of its stderr as the error.
func (j *job) kubectl(ctx context.Context, stdin []byte, args ...string) ([]byte, error) {
	limited, cancel := context.WithTimeout(ctx, kubectlTimeout)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(limited, "kubectl", slices.Concat(j.target, args)...)
	cmd.Stdin = bytes.NewReader(stdin)
	cmd.Stderr = &stderr
	cmd.WaitDelay = time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // so that nothing prompts, and Ctrl-C does not reach it
	stdout, err := cmd.Output()
	switch {
	case err == nil:
		return stdout, nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case limited.Err() != nil:
		return nil, fmt.Errorf("kubectl %s: no answer within %v", args[0], kubectlTimeout)
	}
	said := strings.TrimSpace(stderr.String())
	last := cmp.Or(said[strings.LastIndex(said, "\n")+1:], err.Error())
	return nil, &kubectlError{message: fmt.Sprintf("kubectl %s: %.2000s", args[0], last), stderr: said}
}

// list returns the objects that kubectl get finds.
func list[Object any](ctx context.Context, j *job, args ...string) ([]Object, error) {
	var found struct{ Items []Object }
	text, err := j.kubectl(ctx, nil, slices.Concat([]string{"get", "--output=json"}, args)...)
	if err == nil {
		err = json.Unmarshal(text, &found)
	}
	return found.Items, err
}

func (j *job) selector() string { return "--selector=app.kubernetes.io/instance=" + j.name }

// create tries until the join timeout. A try that has failed may have made the Job all the same.
func (j *job) create(ctx context.Context, manifest []byte) error {
	j.created = time.Now()
	for pause := quickPoll; ; pause = min(2*pause, slowPoll) {
		_, err := j.kubectl(ctx, manifest, "create", "--filename=-")
		switch {
		case err == nil || ctx.Err() != nil:
			j.mayExist = true
			return err
		case j.mayExist && strings.Contains(wordsOf(err), "(AlreadyExists)"):
			return nil
		case !isKnownToPass(wordsOf(err)):
			return errors.New(withAdvice(err.Error()))
		}
		j.mayExist = true
		if time.Since(j.created) >= j.JoinTimeout {
			return fmt.Errorf("%w; fix that, or raise --join-timeout", err)
		}
		j.noteOnce(fmt.Sprintf("trying for up to %v to create the Job: %v", j.JoinTimeout, err))
		if !parallel.Pause(ctx, pause) {
			return context.Cause(ctx)
		}
	}
}

// renewLease keeps putting the Job's deadline off, until ctx ends.
func (j *job) renewLease(ctx context.Context) {
	for pause := j.lease() / 4; parallel.Pause(ctx, pause); {
		// Round drops the monotonic clock, which stands still while a laptop sleeps. The cluster's clock does not.
		deadline := time.Since(j.created.Round(0)) + j.lease()
		patch := fmt.Sprintf(`--patch={"spec":{"activeDeadlineSeconds":%.0f}}`, deadline.Seconds())
		_, err := j.kubectl(ctx, nil, "patch", "job", j.name, "--type=merge", patch)
		pause = j.lease() / 4
		if err != nil && ctx.Err() == nil {
			pause = slowPoll
			j.noteOnce(fmt.Sprintf("warning: %v; if that lasts for %v, the cluster ends the Job", err, j.lease()))
		}
	}
}

// exec returns the command that runs a program in a pod, with its streams.
func (j *job) exec(p pod, program ...string) *exec.Cmd {
	args := []string{"exec", "--stdin", "--container=" + container, p.Name, "--"}
	return exec.Command("kubectl", slices.Concat(j.target, args, program)...)
}

// deleteArgs delete the Job, with its pods and their claims.
func (j *job) deleteArgs() []string {
	return []string{"delete", "job", j.name, "--cascade=foreground", "--ignore-not-found", "--wait=false"}
}

var errGone = errors.New("the Job has been deleted")

func (j *job) checkExists(ctx context.Context) error {
	found, err := j.kubectl(ctx, nil, "get", "job", j.name, "--ignore-not-found", "--output=name")
	if err == nil && len(bytes.TrimSpace(found)) == 0 {
		return errGone
	}
	return err
}

func (j *job) noteOnce(text string) {
	if _, said := j.noted.LoadOrStore(text, true); !said {
		j.Note(text)
	}
}
