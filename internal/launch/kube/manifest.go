package kube

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"strconv"
	"text/template"

	"github.com/dsort/dsort/internal/launch/launcher"
)

const (
	// maxFailures is out of reach, so that dsort gives up first and can say why.
	maxFailures = 1_000_000
	container   = "dsort"
)

// awaitProgram holds a pod until the program has been copied there, and then becomes the program.
const awaitProgram = `trap "exit 143" TERM; ` +
	`read -r mark 2>/dev/null <` + launcher.StopFile + ` && [ "$mark" = "` + launcher.StopMark + `" ] && exit 143; ` +
	`until set -- dsort/bin/dsort-*; [ -x "$1" ]; do sleep 1 & wait; done; exec "$1" `

//go:embed job.yaml
var jobText string

// manifestValues fills jobText.
type manifestValues struct {
	Options
	Name, Home     string
	Command        []string
	PreStop        []string
	Volumes        []volume
	Pods, Failures int
	Lease          int64 // seconds
	Resources      resources
	Architectures  []string
	// OwnsVolumes lets the pod have an fsGroup, which makes a new volume writable. The kubelet applies that group to
	// every file in every volume of the pod, so a pod that mounts the user's data must have none.
	OwnsVolumes bool
}

// Manifest returns the Job that a launcher would create for a request. It does not touch the cluster.
func (o *Options) Manifest(ctx context.Context, request launcher.Request) ([]byte, error) {
	return newJob(*o, request).render(ctx)
}

// architectures returns those of the nodes that can run the program. It is empty if the image brings the program.
func (j *job) architectures() ([]string, error) {
	if j.options.hasProgram() {
		return nil, nil
	}
	return j.Installer.Architectures("linux")
}

func (j *job) render(ctx context.Context) ([]byte, error) {
	volumes, volumesErr := j.options.volumes()
	custom, templateErr := j.options.readTemplate()
	if err := errors.Join(volumesErr, templateErr); err != nil {
		return nil, err
	}
	v := manifestValues{
		Options: j.options, Name: j.name, Home: home, Volumes: volumes, Lease: int64(j.lease().Seconds()),
		Pods: j.Workers, Failures: maxFailures, Resources: j.options.resources(volumes, custom),
		Command:     []string{"sh", "-c", awaitProgram + launcher.AgentArgument + " " + launcher.PodArgument},
		PreStop:     []string{"sh", "-c", "echo " + launcher.StopMark + " >" + launcher.StopFile},
		OwnsVolumes: len(j.options.mounts(claim)) == 0 && !custom.mountsUsersData(),
	}
	v.Image = j.options.image()
	if j.options.hasProgram() {
		v.Command = []string{programPath, launcher.AgentArgument, launcher.PodArgument}
		v.PreStop = []string{programPath, launcher.AgentArgument, launcher.PreStopArgument}
	}
	if custom.displacesPreStop() {
		v.PreStop = nil
	}
	v.Architectures, _ = j.architectures() // Open reports that, and a dry run needs no build
	var text bytes.Buffer
	form := template.Must(template.New("job").Funcs(template.FuncMap{"quote": strconv.Quote}).Parse(jobText))
	if err := form.Execute(&text, v); err != nil || custom == nil {
		return text.Bytes(), err
	}
	names := []string{"home", "tmp"}
	for _, volume := range volumes {
		names = append(names, volume.Name)
	}
	custom.replaceVolumes(names)
	merged, err := j.merge(ctx, text.Bytes(), custom)
	if err != nil {
		return nil, fmt.Errorf("--kube-template %s: %w", v.Template, err)
	}
	return merged, nil
}
