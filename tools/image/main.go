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
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path"
	"runtime"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// user is not root, and has no name on any usual system.
const user = "65532:65532"

func main() {
	tag := flag.String("name", "", "the image's name and tag")
	output := flag.String("output", "", "the tar file")
	entrypoint := flag.String("entrypoint", "", "the program that a container runs")
	arch := flag.String("arch", runtime.GOARCH, "the architecture of the programs")
	flag.Parse()
	config := &v1.ConfigFile{OS: "linux", Architecture: *arch, RootFS: v1.RootFS{Type: "layers"}, Config: v1.Config{
		Entrypoint: strings.Fields(*entrypoint), User: user, WorkingDir: "/tmp",
		Env: []string{"PATH=/usr/bin:/bin", "HOME=/tmp"},
	}}
	if err := writeImage(*output, *tag, config, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func writeImage(output, tagText string, config *v1.ConfigFile, files []string) error {
	tag, tagErr := name.NewTag(tagText)
	archive, archiveErr := packFiles(files)
	image, imageErr := mutate.ConfigFile(empty.Image, config)
	if err := errors.Join(tagErr, archiveErr, imageErr); err != nil {
		return err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(archive)), nil
	})
	if err != nil {
		return err
	}
	if image, err = mutate.AppendLayers(image, layer); err != nil {
		return err
	}
	return tarball.WriteToFile(output, tag, image)
}

// packFiles returns a layer's tar file. It is written by hand because the library's own, crane.Layer, has no modes,
// links or directories.
func packFiles(files []string) ([]byte, error) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	err := w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: "tmp", Mode: 0o1777})
	dirs := map[string]bool{".": true, "tmp": true}
	var add func(header tar.Header, content []byte)
	add = func(header tar.Header, content []byte) {
		header.Name = strings.TrimPrefix(header.Name, "/")
		header.Size = int64(len(content))
		if dir := path.Dir(header.Name); !dirs[dir] {
			dirs[dir] = true
			add(tar.Header{Typeflag: tar.TypeDir, Name: dir, Mode: 0o755}, nil)
		}
		headerErr := w.WriteHeader(&header)
		_, contentErr := w.Write(content)
		err = errors.Join(err, headerErr, contentErr)
	}
	for _, file := range files {
		if place, source, isFile := strings.Cut(file, "="); isFile {
			content, err := os.ReadFile(source)
			if err != nil {
				return nil, err
			}
			add(tar.Header{Name: place, Mode: 0o755}, content)
		} else if place, target, isLink := strings.Cut(file, "@"); isLink {
			add(tar.Header{Typeflag: tar.TypeSymlink, Name: place, Linkname: target, Mode: 0o777}, nil)
		} else {
			return nil, fmt.Errorf("%q is neither PATH=FILE nor PATH@TARGET", file)
		}
	}
	err = errors.Join(err, w.Close())
	return archive.Bytes(), err
}
