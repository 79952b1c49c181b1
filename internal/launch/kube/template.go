package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"go.yaml.in/yaml/v3"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/dsort/dsort/internal/launch/launcher"
	"github.com/dsort/dsort/internal/launch/process"
)

const maxTemplate = 1 << 20

// object is a mapping of a user's template.
type object map[string]any

// child returns the mapping at a key, or nil.
func (o object) child(key string) object {
	child, _ := o[key].(map[string]any)
	return child
}

// items returns the mappings in the list at a key.
func (o object) items(key string) (items []object) {
	list, _ := o[key].([]any)
	for _, item := range list {
		if mapping, ok := item.(map[string]any); ok {
			items = append(items, mapping)
		}
	}
	return items
}

// readTemplate returns the metadata and the spec that the user wants for each pod, or nil without a template.
func (o *Options) readTemplate() (object, error) {
	if o.Template == "" {
		return nil, nil
	}
	custom, err := readObject(o.Template)
	if err == nil {
		custom, err = podIn(custom)
	}
	if err != nil {
		return nil, fmt.Errorf("--kube-template %s: %w", o.Template, err)
	}
	return custom, nil
}

// readObject returns the one document in a file, with the values that kubectl would read from it.
func readObject(path string) (object, error) {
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
	// kubectl's own reader would silently drop a second document, or a key that is there twice.
	found := object{}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		var values map[string]any
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return found, nil
		}
		if err == nil {
			err = document.Decode(&values)
		}
		if err != nil {
			return nil, fmt.Errorf("it is not a YAML or JSON object: %s", process.OneLine(err.Error()))
		}
		if len(values) == 0 {
			continue
		}
		if len(found) > 0 {
			return nil, errors.New("it has several documents; keep the one that describes the pod")
		}
		text, err := yaml.Marshal(&document)
		if err := errors.Join(err, kubeyaml.Unmarshal(text, &found)); err != nil {
			return nil, err
		}
	}
}

// podIn returns a pod's metadata and spec, as a strategic merge patch. The object may be a Pod, an object with a pod's
// template in it, or only what goes under the spec.
func podIn(o object) (object, error) {
	for _, inner := range []object{o.child("template"), o.child("spec").child("template")} {
		if inner != nil {
			return podIn(inner)
		}
	}
	for _, key := range []string{"apiVersion", "kind", "status"} {
		delete(o, key)
	}
	for _, key := range []string{"name", "generateName", "namespace"} {
		delete(o.child("metadata"), key)
	}
	_, hasSpec := o["spec"]
	if _, hasMetadata := o["metadata"]; !hasSpec && !hasMetadata {
		o = object{"spec": map[string]any(o)}
	}
	for _, key := range slices.Sorted(maps.Keys(o)) {
		if key != "spec" && key != "metadata" {
			return nil, fmt.Errorf("%q stands beside spec and metadata; put it under one of them", key)
		}
	}
	// dsort finds its pods by this label, and counts on the Job to replace them.
	delete(o.child("metadata").child("labels"), "app.kubernetes.io/instance")
	delete(o.child("spec"), "restartPolicy")
	own := 0
	for _, c := range o.child("spec").items("containers") {
		if c["image"] == nil { // it cannot be a container of its own
			c["name"] = container
		}
		if c["name"] == container {
			own++
		}
	}
	if own > 1 {
		return nil, errors.New("several containers stand for dsort's own; give each other one an image")
	}
	return o, nil
}

// ownContainer returns what a template says of dsort's container, or nil. podIn has seen to it that there is no second.
func (o object) ownContainer() object {
	for _, c := range o.child("spec").items("containers") {
		if c["name"] == container {
			return c
		}
	}
	return nil
}

// names reports whether a template requests or limits a resource for dsort's container, or for the whole pod.
func (o object) names(r resource) bool {
	return slices.ContainsFunc([]object{o.child("spec"), o.ownContainer()}, func(holder object) bool {
		_, requests := holder.child("resources").child("requests")[string(r)]
		_, limits := holder.child("resources").child("limits")[string(r)]
		return requests || limits
	})
}

// displacesPreStop reports whether a template gives dsort's container another preStop hook, of which there can be only
// one, or moves the file that dsort's hook writes.
func (o object) displacesPreStop() bool {
	own := o.ownContainer()
	path, _ := own["terminationMessagePath"].(string)
	isMoved := path != "" && path != launcher.StopFile
	return isMoved || own.child("lifecycle").child("preStop") != nil
}

func (o object) hasVolume(name string) bool {
	return slices.ContainsFunc(o.child("spec").items("volumes"), func(v object) bool { return v["name"] == name })
}

// replaceVolumes has the template's type take the place of dsort's in the named volumes, since a volume has one type.
// kubectl would leave this directive in a volume that the template adds, and the cluster would refuse it.
func (o object) replaceVolumes(names []string) {
	for _, v := range o.child("spec").items("volumes") {
		if name, _ := v["name"].(string); slices.Contains(names, name) {
			v["$retainKeys"] = slices.Sorted(maps.Keys(v))
		}
	}
}

// harmlessVolumes are the types of volume that are made for the pod, and hostPath, to which no fsGroup is applied.
var harmlessVolumes = []string{"emptyDir", "ephemeral", "secret", "configMap", "projected", "downwardAPI", "hostPath"}

// mountsUsersData reports whether a template has a volume whose files an fsGroup could change for good.
func (o object) mountsUsersData() bool {
	return slices.ContainsFunc(o.child("spec").items("volumes"), func(volume object) bool {
		return !slices.ContainsFunc(harmlessVolumes, func(kind string) bool { return volume[kind] != nil })
	})
}

// merge has kubectl patch the pods of a manifest, which it does without a cluster.
func (j *job) merge(ctx context.Context, manifest []byte, custom object) (_ []byte, err error) {
	// A template may be too long for an argument, and may hold secrets.
	patch, err := os.CreateTemp("", "dsort-patch-")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.Remove(patch.Name())) }()
	err = json.NewEncoder(patch).Encode(object{"spec": object{"template": custom}})
	if err := errors.Join(err, patch.Close()); err != nil {
		return nil, err
	}
	return j.kubectl(ctx, manifest, "patch", "--local", "--filename=-", "--patch-file="+patch.Name(), "--output=yaml")
}
