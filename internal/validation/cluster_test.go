package validation

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/dsort/dsort/gensort"
)

func TestEachFileHasOneReader(t *testing.T) {
	file := func(name string, head uint32, local string) sighting {
		return sighting{Path: name, Look: appearance{Name: name, Size: 100, Head: head}, Local: local}
	}
	shared := []sighting{file("a", 1, ""), file("b", 1, "")}
	for _, c := range []struct {
		name    string
		hosts   [][]sighting
		readers []int
	}{
		{"dealt over hosts", [][]sighting{{file("b", 1, "x")}, {file("c", 2, "y"), file("a", 2, "z")}}, []int{1, 0, 1}},
		{"on a file server", [][]sighting{shared, shared}, []int{0, 1}},
		{"served by a host", [][]sighting{{file("a", 1, "x"), file("b", 1, "y")}, shared}, []int{0, 1}},
		{"on one kernel's disk", [][]sighting{{file("a", 1, "x")}, {file("a", 1, "x")}}, []int{0}},
		{"copied to a host", [][]sighting{{file("a", 1, "x")}, {file("a", 1, "y")}}, []int{0, 1}},
		{"written at one moment", [][]sighting{{file("a", 1, "")}, {file("a", 2, "")}}, []int{0, 1}},
		{"copied to a directory", [][]sighting{{file("a", 1, ""), file("a", 1, "")}}, []int{0, 0}},
		{"beside a host's own", [][]sighting{{file("a", 1, ""), file("b", 2, "x")}, shared[:1]}, []int{1, 0}},
	} {
		var listings []hostListing
		for _, files := range c.hosts {
			listings = append(listings, hostListing{Files: files})
		}
		var readers []int
		for _, file := range assignFiles(listings) {
			readers = append(readers, file.reader.agent)
		}
		if !slices.Equal(readers, c.readers) {
			t.Errorf("files %s: the readers are %v, want %v", c.name, readers, c.readers)
		}
	}
}

func TestUnorderedRecordIsPlacedInItsFile(t *testing.T) {
	for want, files := range map[Place][2]string{
		{"one", "0", 2}: {"acb", "a"},
		{"two", "1", 0}: {"abd", "cea"},
		{"two", "1", 1}: {"abc", "dc"},
	} {
		v := clusterValidation{hosts: []string{"one", "two"}, recordSize: gensort.RecordSize}
		for i, keys := range files {
			var summary gensort.Summary
			for _, key := range []byte(keys) {
				if err := summary.Add(bytes.Repeat([]byte{key}, gensort.RecordSize)); err != nil {
					t.Fatal(err)
				}
			}
			look := appearance{Size: int64(len(keys)) * gensort.RecordSize}
			if err := v.add(&clusterFile{look: look, reader: view{i, "01"[i : i+1]}}, summary); err != nil {
				t.Fatal(err)
			}
		}
		if got := v.result.Unordered; got == nil || *got != want {
			t.Errorf("%v: the first unordered record is at %v, want %v", files, got, want)
		}
	}
}

func TestFilesThatAreNamedOutOfOrderAreRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{"a", "z"} {
		if err := os.WriteFile(name, nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for paths, isRefused := range map[string]bool{"a z": false, "z a": true, "z* a*": false, ".": false} {
		if _, err := listHere(t.Context(), listRequest{Paths: strings.Fields(paths)}); (err != nil) != isRefused {
			t.Errorf("%s: got %v", paths, err)
		}
	}
}
