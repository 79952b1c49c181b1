package kube

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/dsort/dsort/internal/data/disk"
)

const (
	// DefaultImage has the C library too, for a build that is not static.
	DefaultImage = "docker.io/library/busybox:1.37-glibc"
	// programPath is where dsort's own image has the program.
	programPath = "/usr/bin/dsort"
	// home is each pod's working directory, and holds its copy of the program.
	home = "/dsort"

	maxVolumes = 256
)

// Options describes the pods. Zero values mean the defaults.
type Options struct {
	Context, Namespace string
	Image              string
	Volumes            []string // as --kube-volume takes them
	Template           string   // a file
	// Memory and Threads are those of each pod's worker.
	Memory  int64
	Threads int
	// Needs are the files of each pod's worker, as far as they are known before the pods exist.
	Needs []disk.Need
}

// Check refuses volumes and a template that cannot be used.
func (o *Options) Check() error {
	if _, err := o.volumes(); err != nil {
		return err
	}
	_, err := o.readTemplate()
	return err
}

func (o *Options) image() string { return cmp.Or(o.Image, DefaultImage) }

// ownImage matches the image of a release, in any registry.
var ownImage = regexp.MustCompile(`(^|/)dsort(:[^/]*|@[^/]*)?$`)

// hasProgram reports whether the image is dsort's own, which has no shell and needs no copy of the program.
func (o *Options) hasProgram() bool { return ownImage.MatchString(o.image()) }

type volumeKind string

const (
	emptyDir  volumeKind = "emptydir"
	hostPath  volumeKind = "hostpath"
	fromClass volumeKind = "class"
	claim     volumeKind = "claim"
)

// volume is a disk of each pod.
type volume struct {
	Name string
	Kind volumeKind
	// Source is the host's path, the storage class or the claim.
	Source string
	Size   int64
	Mount  string
}

var objectName = regexp.MustCompile(`^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$`)

func parseVolume(text string, index int) (v volume, err error) {
	kind, rest, _ := strings.Cut(strings.TrimSpace(text), ":")
	v = volume{Kind: volumeKind(strings.ToLower(kind)), Source: rest, Mount: fmt.Sprint("/scratch/", index)}
	v.Name = fmt.Sprint("volume-", index)
	size := ""
	switch v.Kind {
	case emptyDir:
		size = rest
	case hostPath:
		if v.Mount = path.Clean(rest); !path.IsAbs(rest) || v.Mount == "/" {
			return v, errors.New("give the absolute path of a directory, like hostPath:/mnt/nvme0")
		}
	case fromClass:
		if v.Source, size, _ = strings.Cut(rest, ":"); size == "" || !objectName.MatchString(v.Source) {
			return v, errors.New("give the storage class and a size, like class:gp3:500GB")
		}
	case claim:
		if v.Mount = "/mnt/" + rest; !objectName.MatchString(rest) {
			return v, errors.New("give the name of a claim that all pods can mount, like claim:books")
		}
	default:
		return v, errors.New("write emptyDir, emptyDir:SIZE, hostPath:DIR, class:NAME:SIZE or claim:NAME")
	}
	if size != "" {
		bytes, err := humanize.ParseBytes(size)
		if v.Size = int64(bytes); err != nil || v.Size <= 0 || strings.Trim(size, "0123456789.") == "" ||
			strings.Contains(size, ",") {
			return v, fmt.Errorf("%q is not a size; write it like 500GB or 1Ti", size)
		}
	}
	return v, nil
}

// volumes returns a pod's volumes. It adds an emptyDir unless the pod has another disk of its own.
func (o *Options) volumes() (all []volume, _ error) {
	if len(o.Volumes) > maxVolumes {
		return nil, fmt.Errorf("over %d of --kube-volume, which is the limit", maxVolumes)
	}
	for i, text := range append(slices.Clone(o.Volumes), string(emptyDir)) {
		v, err := parseVolume(text, i)
		switch {
		case err != nil:
			return nil, fmt.Errorf("--kube-volume %q: %w", text, err)
		case i == len(o.Volumes) && slices.ContainsFunc(all, func(v volume) bool { return v.Kind != claim }):
		case slices.ContainsFunc(all, func(other volume) bool { return other.Mount == v.Mount }):
			return nil, fmt.Errorf("--kube-volume %q is named twice", text)
		default:
			all = append(all, v)
		}
	}
	return all, nil
}

func (o *Options) mounts(kinds ...volumeKind) (dirs []string) {
	volumes, _ := o.volumes() // Check reports that
	for _, v := range volumes {
		if slices.Contains(kinds, v.Kind) {
			dirs = append(dirs, v.Mount)
		}
	}
	return dirs
}

// Disks returns the directories of a pod's volumes, but for the claims that all pods share.
func (o *Options) Disks() []string { return o.mounts(emptyDir, hostPath, fromClass) }

// scratch returns those of Disks that are certainly no other pod's, or else the pod's temporary directory.
func (o *Options) scratch() []string {
	if dirs := o.mounts(emptyDir, fromClass); len(dirs) > 0 {
		return dirs
	}
	return []string{"/tmp"}
}

// GoesWithPod reports whether the files at a path are known to go when the pods do.
func (o *Options) GoesWithPod(dir string) bool {
	return !path.IsAbs(dir) || slices.ContainsFunc(append(o.scratch(), home, "/tmp"), func(mount string) bool {
		return strings.HasPrefix(path.Clean(dir)+"/", mount+"/")
	})
}

// accessAdvice is for a user whose pods are denied a file or a directory.
func (o *Options) accessAdvice() string {
	advice := "pods run as user 65532, and dsort changes no owner or mode in your volumes; give that user access, " +
		"or set securityContext.runAsUser or supplementalGroups in a --kube-template"
	if len(o.mounts(claim)) > 0 && len(o.mounts(fromClass)) > 0 {
		advice += ". Beside a claim, a class: volume keeps the owner that its class gives it; use emptyDir in its place"
	}
	return advice
}
