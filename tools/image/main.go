// Command image packs files into a container image, as a tar file that docker load, podman load and ctr images import
// read. It needs no base image, registry or daemon.
//
//	image --name dsort:1.0 --arch arm64 --entrypoint /usr/bin/dsort --output dsort.tar /usr/bin/dsort=bin/dsort
//
// An argument PATH=FILE puts an executable there, and PATH@TARGET a symbolic link.
package main

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path"
	"runtime"
	"strings"
)

// user is nobody's in particular, and not root.
const user = "65532:65532"

type config struct {
	Architecture string `json:"architecture"`
	OS           string `json:"os"`
	Config       struct {
		Entrypoint       []string `json:",omitempty"`
		Env              []string
		User, WorkingDir string
	} `json:"config"`
	RootFS struct {
		Type    string   `json:"type"`
		DiffIDs []string `json:"diff_ids"`
	} `json:"rootfs"`
}

type manifest struct {
	Config           string
	RepoTags, Layers []string
}

func main() {
	name := flag.String("name", "", "the image's name and tag")
	output := flag.String("output", "", "the tar file")
	entrypoint := flag.String("entrypoint", "", "the program that a container runs")
	c := config{OS: "linux"}
	flag.StringVar(&c.Architecture, "arch", runtime.GOARCH, "the architecture of the programs")
	flag.Parse()
	c.Config.Entrypoint, c.Config.User, c.Config.WorkingDir = strings.Fields(*entrypoint), user, "/tmp"
	c.Config.Env = []string{"PATH=/usr/bin:/bin", "HOME=/tmp"}
	image, err := pack(*name, c, flag.Args())
	if err == nil {
		err = os.WriteFile(*output, image, 0o666)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

// archive is a tar file in the making. It keeps its first error for the end.
type archive struct {
	bytes.Buffer
	writer *tar.Writer
	dirs   map[string]bool
	err    error
}

func newArchive() *archive {
	a := &archive{dirs: map[string]bool{".": true}}
	a.writer = tar.NewWriter(&a.Buffer)
	return a
}

func (a *archive) add(header tar.Header, content []byte) {
	header.Name, header.Size = strings.TrimPrefix(header.Name, "/"), int64(len(content))
	if dir := path.Dir(header.Name); !a.dirs[dir] {
		a.dirs[dir] = true
		a.add(tar.Header{Typeflag: tar.TypeDir, Name: dir, Mode: 0o755}, nil)
	}
	headerErr := a.writer.WriteHeader(&header)
	_, err := a.writer.Write(content)
	a.err = errors.Join(a.err, headerErr, err)
}

func (a *archive) finish() ([]byte, error) {
	err := errors.Join(a.err, a.writer.Close())
	return a.Bytes(), err
}

func packLayer(files []string) ([]byte, error) {
	layer := newArchive()
	layer.add(tar.Header{Typeflag: tar.TypeDir, Name: "tmp", Mode: 0o1777}, nil)
	for _, file := range files {
		if name, source, isFile := strings.Cut(file, "="); isFile {
			content, err := os.ReadFile(source)
			if err != nil {
				return nil, err
			}
			layer.add(tar.Header{Name: name, Mode: 0o755}, content)
		} else if name, target, isLink := strings.Cut(file, "@"); isLink {
			layer.add(tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target, Mode: 0o777}, nil)
		} else {
			return nil, fmt.Errorf("%q is neither PATH=FILE nor PATH@TARGET", file)
		}
	}
	return layer.finish()
}

func pack(name string, c config, files []string) ([]byte, error) {
	layer, err := packLayer(files)
	if err != nil {
		return nil, err
	}
	c.RootFS.Type, c.RootFS.DiffIDs = "layers", []string{fmt.Sprintf("sha256:%x", sha256.Sum256(layer))}
	configText, configErr := json.Marshal(c)
	m := manifest{fmt.Sprintf("%x.json", sha256.Sum256(configText)), []string{name}, []string{"layer.tar"}}
	manifestText, manifestErr := json.Marshal([]manifest{m})
	image := newArchive()
	image.err = errors.Join(configErr, manifestErr)
	image.add(tar.Header{Name: m.Layers[0], Mode: 0o644}, layer)
	image.add(tar.Header{Name: m.Config, Mode: 0o644}, configText)
	image.add(tar.Header{Name: "manifest.json", Mode: 0o644}, manifestText)
	return image.finish()
}
