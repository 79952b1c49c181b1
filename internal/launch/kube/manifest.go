package kube

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strconv"
	"text/template"
	"time"

	"github.com/dsort/dsort/internal/launch/launcher"
)

const (
	// agentMemory is what a pod needs beside its worker: its first process, and agents.
	agentMemory = 96 << 20
	// failuresPerPod is more than a cluster allows an agent, so that dsort gives up first and can say why.
	failuresPerPod = 5
	container      = "dsort"
)

// awaitProgram holds a pod until the program has been copied there, and then becomes the program.
const awaitProgram = `trap "exit 143" TERM; until set -- dsort/bin/dsort-*; [ -x "$1" ]; do sleep 1 & wait; done; ` +
	`exec "$1" `

//go:embed job.yaml
var jobText string

// manifestValues fills jobText.
type manifestValues struct {
	Options
	Name, Home                 string
	Command                    []string
	Volumes                    []volume
	Pods, Failures             int
	Lease                      int64 // seconds
	MemoryRequest, MemoryLimit int64 // MiB
	// OwnsVolumes lets the pod have an fsGroup, which makes a new volume writable. The kubelet applies that group to
	// every file in every volume of the pod, so a pod that mounts the user's data must have none.
	OwnsVolumes bool
}

// Manifest returns the Job that a launcher would create for so many workers. It does not touch the cluster.
func (o *Options) Manifest(ctx context.Context, workers int, joinTimeout time.Duration) ([]byte, error) {
	return newJob(*o, launcher.Request{Workers: workers, JoinTimeout: joinTimeout}).render(ctx)
}

func (j *job) render(ctx context.Context) ([]byte, error) {
	volumes, volumesErr := j.options.volumes()
	custom, templateErr := j.options.readTemplate()
	if err := errors.Join(volumesErr, templateErr); err != nil {
		return nil, err
	}
	v := manifestValues{
		Options: j.options, Name: j.name, Home: home, Volumes: volumes, Lease: int64(j.lease().Seconds()),
		Pods: j.Workers, Failures: failuresPerPod * j.Workers,
		Command:     []string{"sh", "-c", awaitProgram + launcher.AgentArgument + " " + launcher.PodArgument},
		OwnsVolumes: len(j.options.mounts(claim)) == 0 && !custom.mountsUsersData(),
	}
	v.Image = j.options.image()
	if j.options.hasProgram() {
		v.Command = []string{programPath, launcher.AgentArgument, launcher.PodArgument}
	}
	// As on a host of its own, the worker has half. The rest is for the page cache, which counts against the limit.
	v.MemoryRequest = (v.Memory+agentMemory-1)>>20 + 1
	v.MemoryLimit = max((2*v.Memory-1)>>20+1, v.MemoryRequest)
	var text bytes.Buffer
	form := template.Must(template.New("job").Funcs(template.FuncMap{"quote": strconv.Quote}).Parse(jobText))
	if err := form.Execute(&text, v); err != nil || custom == nil {
		return text.Bytes(), err
	}
	merged, err := j.merge(ctx, text.Bytes(), custom)
	if err != nil {
		return nil, fmt.Errorf("--kube-template %s: %w", v.Template, err)
	}
	return merged, nil
}
