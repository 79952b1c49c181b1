package kube

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/template"

	"go.yaml.in/yaml/v3"
)

const (
	// agentMemory is what a pod needs beside its worker: its first process, and agents.
	agentMemory = 96 << 20
	// failuresPerPod is more than a launcher puts up with, so that the launcher is the one to give up.
	failuresPerPod = 5
	maxTemplate    = 1 << 20
	container      = "dsort"
)

// awaitProgram holds a pod until the launcher has copied the program there, and then becomes that.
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

func (j *Job) render() ([]byte, error) {
	v := manifestValues{
		Options: j.options, Name: j.Name, Home: home, Pods: j.Pods, Failures: failuresPerPod * j.Pods,
		Lease: int64(j.lease().Seconds()), Command: []string{"sh", "-c", awaitProgram + strings.Join(j.Hold, " ")},
	}
	// As on a host of its own, the worker has half. The rest is for the page cache, which counts against the limit.
	v.MemoryRequest = (v.Memory+agentMemory-1)>>20 + 1
	v.MemoryLimit, v.Image = max((2*v.Memory-1)>>20+1, v.MemoryRequest), j.options.image()
	if j.HasProgram() {
		v.Command = append([]string{Program}, j.Hold...)
	}
	var err error
	if v.Volumes, err = j.options.volumes(); err != nil {
		return nil, err
	}
	var pod *yaml.Node
	if v.Template != "" {
		if pod, err = readTemplate(v.Template); err != nil {
			return nil, fmt.Errorf("--kube-template %s: %w", v.Template, err)
		}
	}
	v.OwnsVolumes = len(j.options.mounts(claim)) == 0 && !mountsUsersData(pod)
	var text bytes.Buffer
	form := template.Must(template.New("job").Funcs(template.FuncMap{"quote": strconv.Quote}).Parse(jobText))
	if err := form.Execute(&text, v); err != nil || pod == nil {
		return text.Bytes(), err
	}
	return withTemplate(text.Bytes(), pod)
}

// harmlessVolumes are the types of volume that are made for the pod, and hostPath, to which no fsGroup is applied.
var harmlessVolumes = []string{"emptyDir", "ephemeral", "secret", "configMap", "projected", "downwardAPI", "hostPath"}

// mountsUsersData reports whether a template has a volume whose files an fsGroup could change for good.
func mountsUsersData(pod *yaml.Node) bool {
	volumes := field(field(pod, "spec"), "volumes")
	if volumes == nil {
		return false
	}
	return slices.ContainsFunc(volumes.Content, func(volume *yaml.Node) bool {
		return !slices.ContainsFunc(harmlessVolumes, func(kind string) bool {
			source := field(volume, kind)
			return source != nil && source.Tag != "!!null"
		})
	})
}

func withTemplate(manifest []byte, pod *yaml.Node) ([]byte, error) {
	var job yaml.Node
	if err := yaml.Unmarshal(manifest, &job); err != nil {
		return nil, err
	}
	merge(field(field(job.Content[0], "spec"), "template"), pod)
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(&job), encoder.Close())
	return text.Bytes(), err
}

// readTemplate returns a pod's metadata and spec. The file may have a Pod, an object with a pod's template in it, or
// only what goes under the spec.
func readTemplate(path string) (*yaml.Node, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(io.LimitReader(file, maxTemplate+1))
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, err
	} else if len(text) > maxTemplate {
		return nil, errors.New("it is over 1 MiB, which is the limit")
	}
	// The way through plain values resolves aliases, and refuses a key that is there twice.
	var values map[string]any
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var next map[string]any
		if err := decoder.Decode(&next); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("it is not a YAML or JSON object: %s",
				strings.Join(strings.Fields(err.Error()), " "))
		} else if len(next) > 0 && len(values) > 0 {
			return nil, errors.New("it has several documents; keep the one that describes the pod")
		} else if len(next) > 0 {
			values = next
		}
	}
	pod := &yaml.Node{}
	if err := pod.Encode(values); err != nil {
		return nil, err
	}
	return podIn(pod)
}

func podIn(object *yaml.Node) (*yaml.Node, error) {
	for _, inner := range []*yaml.Node{field(object, "template"), field(field(object, "spec"), "template")} {
		if inner != nil {
			return podIn(inner)
		}
	}
	remove(object, "apiVersion", "kind")
	remove(field(object, "metadata"), "name", "generateName", "namespace")
	if field(object, "spec") == nil && field(object, "metadata") == nil {
		key := &yaml.Node{Kind: yaml.ScalarNode, Value: "spec"}
		object = &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{key, object}}
	}
	for pair := range slices.Chunk(object.Content, 2) {
		if key := pair[0].Value; key != "spec" && key != "metadata" {
			return nil, fmt.Errorf("%q stands beside spec and metadata; put it under one of them", key)
		}
	}
	if containers := field(field(object, "spec"), "containers"); containers != nil {
		for _, c := range containers.Content {
			if c.Kind == yaml.MappingNode && field(c, "image") == nil { // it cannot be a container of its own
				remove(c, "name")
				c.Content = append(c.Content,
					&yaml.Node{Kind: yaml.ScalarNode, Value: "name"},
					&yaml.Node{Kind: yaml.ScalarNode, Value: container})
			}
		}
	}
	return object, nil
}

// field returns the value of a key in a mapping, or nil.
func field(mapping *yaml.Node, key string) *yaml.Node {
	if mapping != nil && mapping.Kind == yaml.MappingNode {
		for pair := range slices.Chunk(mapping.Content, 2) {
			if pair[0].Value == key {
				return pair[1]
			}
		}
	}
	return nil
}

func remove(mapping *yaml.Node, keys ...string) {
	if mapping == nil || mapping.Kind != yaml.MappingNode {
		return
	}
	var kept []*yaml.Node
	for pair := range slices.Chunk(mapping.Content, 2) {
		if !slices.Contains(keys, pair[0].Value) {
			kept = append(kept, pair...)
		}
	}
	mapping.Content = kept
}

// merge puts from into a node. Mappings merge by key, where null removes one, and lists of named things by name.
// Anything else is replaced.
func merge(into, from *yaml.Node) {
	isUnnamed := func(item *yaml.Node) bool { return field(item, "name") == nil }
	switch {
	case into.Kind == yaml.MappingNode && from.Kind == yaml.MappingNode:
		for pair := range slices.Chunk(from.Content, 2) {
			if own := field(into, pair[0].Value); pair[1].Tag == "!!null" {
				remove(into, pair[0].Value)
			} else if own != nil {
				merge(own, pair[1])
			} else {
				into.Content = append(into.Content, pair...)
			}
		}
	case into.Kind == yaml.SequenceNode && from.Kind == yaml.SequenceNode &&
		!slices.ContainsFunc(slices.Concat(into.Content, from.Content), isUnnamed):
		for _, item := range from.Content {
			isSame := func(own *yaml.Node) bool { return field(own, "name").Value == field(item, "name").Value }
			if i := slices.IndexFunc(into.Content, isSame); i >= 0 {
				merge(into.Content[i], item)
			} else {
				into.Content = append(into.Content, item)
			}
		}
	default:
		*into = *from
	}
}
