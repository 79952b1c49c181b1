package output

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/location"
)

// CheckApart refuses an output that is one of the inputs, by any name or mount, or lies inside one.
func CheckApart(out string, inputs []string, files []input.File) error {
	if err := formOf(out).checkApart(out, inputs); err != nil {
		return err
	}
	return CheckNotInput([]string{out}, files)
}

func (fileForm) checkApart(out string, inputs []string) error {
	path, err := location.Resolve(out)
	if err != nil {
		return err
	}
	for _, in := range slices.DeleteFunc(slices.Clone(inputs), location.IsObject) {
		if _, err := os.Stat(in); err != nil {
			return err
		}
		for at := path; ; at = filepath.Dir(at) {
			if disk.SameFile(at, in) {
				return insideError(out, in)
			}
			if at == filepath.Dir(at) {
				break
			}
		}
	}
	return nil
}

func insideError(out, in string) error {
	return fmt.Errorf("output %s is, or lies inside, input %s; write it somewhere else", out, in)
}

// CheckNotInput refuses to replace files that are also inputs.
func CheckNotInput(replaced []string, files []input.File) error {
	// The maps hold the outputs, since there may be far more inputs.
	type look struct{ size, modTime int64 }
	alike := map[look][]string{}
	inStore := map[location.Object]string{}
	for _, path := range replaced {
		if location.IsObject(path) {
			inStore[location.Normalised(location.ObjectAt(path))] = path
		} else if info, err := os.Stat(path); err == nil {
			key := look{info.Size(), info.ModTime().UnixNano()}
			alike[key] = append(alike[key], path)
		}
	}
	for _, file := range files {
		if file.IsObject() {
			if path, found := inStore[location.Normalised(location.ObjectAt(file.Path))]; found {
				return insideError(path, file.Path)
			}
			continue
		}
		for _, path := range alike[look{file.Size, file.ModTime}] {
			if disk.SameFile(path, file.Path) {
				return fmt.Errorf("output %s is the same file as input %s; write it somewhere else", path, file.Path)
			}
		}
	}
	return nil
}

func (objectForm) checkApart(out string, inputs []string) error {
	if err := location.CheckOutputPath(out); err != nil {
		return err
	}
	o := location.ObjectAt(out).AsDirectory()
	for _, in := range inputs {
		if !location.IsObject(in) {
			continue
		}
		dir := location.Normalised(location.ObjectAt(in))
		if dir.Bucket == o.Bucket && strings.HasPrefix(o.Key, dir.Key) {
			return insideError(out, in)
		}
	}
	return nil
}
