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

	"github.com/dsort/dsort/internal/parallel"
)

const (
	// callPatience bounds one run of kubectl, which may have a login to renew.
	callPatience = time.Minute
	// leastLease leaves time for a few tries to renew it.
	leastLease = 20 * time.Second
)

// Run is what a launcher asks of its pods.
type Run struct {
	Pods int
	// Hold is the arguments with which the program is a pod's first process.
	Hold []string
	// Patience is how long a pod may take to run, and how long the pods outlast a launcher that has vanished.
	Patience time.Duration
	// Note hears what Kubernetes says of pods that wait or have ended. It is called from any goroutine.
	Note func(text string)
}

// Job is the pods of one run.
type Job struct {
	Run
	Name     string
	Manifest []byte

	options Options
	// kubectl is the start of every command line. It names the context, which the user may change meanwhile.
	kubectl []string
	created time.Time
	// mayExist says that the cluster may have been told of the Job.
	mayExist bool
	noted    sync.Map
}

// NewJob describes a Job, and does not touch the cluster.
func NewJob(options Options, run Run) (_ *Job, err error) {
	j := &Job{Run: run, Name: fmt.Sprintf("dsort-%08x", rand.Uint32()), options: options}
	j.Manifest, err = j.render()
	return j, err
}

// HasProgram reports whether the image is dsort's own, which has no shell and needs no copy of the program.
func (j *Job) HasProgram() bool { return ownImage.MatchString(j.options.image()) }

func (j *Job) lease() time.Duration { return max(j.Patience, leastLease) }

// FindCluster comes before every other call that needs kubectl.
func (j *Job) FindCluster(ctx context.Context) error {
	program, err := exec.LookPath("kubectl")
	if err != nil {
		return fmt.Errorf("--kube needs kubectl: %w", err)
	}
	j.kubectl = []string{program}
	name := j.options.Context
	if name == "" {
		current, _ := j.call(ctx, nil, "config", "current-context") // inside a pod there is none
		name = strings.TrimSpace(string(current))
	}
	if name != "" {
		j.kubectl = append(j.kubectl, "--context="+name)
	}
	if j.options.Namespace != "" {
		j.kubectl = append(j.kubectl, "--namespace="+j.options.Namespace)
	}
	return nil
}

// call runs kubectl, and returns its output, or its last words as the error.
func (j *Job) call(ctx context.Context, stdin []byte, args ...string) ([]byte, error) {
	patient, cancel := context.WithTimeout(ctx, callPatience)
	defer cancel()
	cmd := exec.CommandContext(patient, j.kubectl[0], slices.Concat(j.kubectl[1:], args)...)
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr, cmd.WaitDelay = bytes.NewReader(stdin), &stderr, time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // so that nothing prompts, and Ctrl-C does not reach it
	stdout, err := cmd.Output()
	switch {
	case err == nil:
		return stdout, nil
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case patient.Err() != nil:
		return nil, fmt.Errorf("kubectl %s: no answer within %v", args[0], callPatience)
	}
	said := strings.TrimSpace(stderr.String())
	return nil, fmt.Errorf("kubectl %s: %.2000s", args[0], cmp.Or(said[strings.LastIndex(said, "\n")+1:], err.Error()))
}

// list returns the objects that kubectl get finds.
func list[Object any](ctx context.Context, j *Job, args ...string) ([]Object, error) {
	var found struct{ Items []Object }
	text, err := j.call(ctx, nil, slices.Concat([]string{"get", "--output=json"}, args)...)
	if err == nil {
		err = json.Unmarshal(text, &found)
	}
	return found.Items, err
}

func (j *Job) selector() string { return "--selector=app.kubernetes.io/instance=" + j.Name }

// Create gives the Job to the cluster.
func (j *Job) Create(ctx context.Context) error {
	j.created = time.Now()
	_, err := j.call(ctx, j.Manifest, "create", "--filename=-")
	j.mayExist = err == nil || ctx.Err() != nil
	return err
}

// KeepAlive renews the Job's lease until ctx ends.
func (j *Job) KeepAlive(ctx context.Context) {
	for parallel.Pause(ctx, j.lease()/4) {
		// The cluster's clock goes on while a laptop sleeps, and the monotonic one does not.
		deadline := time.Since(j.created.Round(0)) + j.lease()
		patch := fmt.Sprintf(`--patch={"spec":{"activeDeadlineSeconds":%.0f}}`, deadline.Seconds())
		if _, err := j.call(ctx, nil, "patch", "job", j.Name, "--type=merge", patch); err != nil && ctx.Err() == nil {
			j.noteOnce(fmt.Sprintf("warning: %v; if that lasts for %v, the cluster ends the run", err, j.lease()))
		}
	}
}

// Exec returns the command that runs a program in a pod, with its streams.
func (j *Job) Exec(pod Pod, program ...string) *exec.Cmd {
	args := []string{"exec", "--stdin", "--container=" + container, pod.Name, "--"}
	return exec.Command(j.kubectl[0], slices.Concat(j.kubectl[1:], args, program)...)
}

func (j *Job) removeArgs() []string {
	return []string{"delete", "job", j.Name, "--cascade=foreground", "--ignore-not-found", "--wait=false"}
}

// RemoveCommand returns the command line that does what Remove does.
func (j *Job) RemoveCommand() []string { return slices.Concat(j.kubectl, j.removeArgs()) }

// Remove has the cluster delete the Job, with its pods and their claims.
func (j *Job) Remove(ctx context.Context) error {
	if !j.mayExist {
		return nil
	}
	if _, err := j.call(ctx, nil, j.removeArgs()...); err != nil {
		return fmt.Errorf("cannot delete the Job %s, which goes by itself within %v: %w", j.Name, j.lease(), err)
	}
	return nil
}

// AwaitRemoval returns when the Job is gone, which is after its pods, or when that cannot be told.
func (j *Job) AwaitRemoval(ctx context.Context) {
	for j.mayExist && j.checkExists(ctx) == nil && parallel.Pause(ctx, quickPoll) {
	}
}

var errGone = errors.New("the Job has been deleted")

func (j *Job) checkExists(ctx context.Context) error {
	found, err := j.call(ctx, nil, "get", "job", j.Name, "--ignore-not-found", "--output=name")
	if err == nil && len(bytes.TrimSpace(found)) == 0 {
		return errGone
	}
	return err
}

func (j *Job) noteOnce(text string) {
	if _, said := j.noted.LoadOrStore(text, true); !said {
		j.Note(text)
	}
}
