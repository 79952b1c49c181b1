package input

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/objects"
	"github.com/dsort/dsort/internal/mem"
)

func makeFiles(t *testing.T, names ...string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for _, name := range names {
		check(t, os.MkdirAll(filepath.Dir(name), 0o777))
		check(t, os.WriteFile(name, nil, 0o666))
	}
}

func wantRefusal(t *testing.T, says string, paths ...string) {
	t.Helper()
	if _, err := ListInputs(paths); err == nil || !strings.Contains(err.Error(), says) {
		t.Errorf("listing %v: got %v, want %q", paths, err, says)
	}
}

func TestOnlyMarkersAreSkipped(t *testing.T) {
	makeFiles(t, "in/data", "in/.crc", "in/_SUCCESS", "in/_temporary/0/_x", "in/_partition.lst", "in/_committed_123",
		"file/sub/_data", "dir/_2024/data", "almost/_SUCCESS.dat")
	listing, err := ListInputs([]string{"in", "file/sub/_data"})
	check(t, err)
	if len(listing.Files) != 2 || listing.Skipped != 5 {
		t.Errorf("got %v, want two files and five skipped", listing)
	}
	wantRefusal(t, "file/sub/_data starts with _", "file")
	wantRefusal(t, "dir/_2024 starts with _", "dir")
	wantRefusal(t, "almost/_SUCCESS.dat starts with _", "almost")
}

func TestKilledHadoopJobIsRefused(t *testing.T) {
	makeFiles(t, "killed/day/part-0", "killed/day/_temporary/0/attempt/part-1", "synced/part-0",
		"synced/_temporary_$folder$", "emptied/part-0", "emptied/_temporary/0_$folder$")
	wantRefusal(t, "killed/day is incomplete: it has files in _temporary and no _SUCCESS", "killed")
	listing, err := ListInputs([]string{"synced", "emptied", "killed/day/part-0"})
	check(t, err)
	if len(listing.Files) != 3 || listing.Skipped != 2 {
		t.Errorf("got %v, want three files and two skipped", listing)
	}
}

// listingClient is a store that can only list its keys.
type listingClient struct {
	objects.Client
	keys []string
}

func (c listingClient) List(location.Object, string) (page []objects.Info, _ string, _ error) {
	for _, key := range c.keys {
		page = append(page, objects.Info{Key: key})
	}
	return page, "", nil
}

func TestKilledHadoopJobIsRefusedInAStore(t *testing.T) {
	list := func(keys ...string) {
		objects.UseClient(func(objects.Store) (objects.Client, error) { return listingClient{keys: keys}, nil })
	}
	list("in/_SUCCESS", "in/day/_temporary/0/part-1", "in/day/part-0")
	wantRefusal(t, "s3://b/in/day/ is incomplete: it has files in _temporary", "s3://b/in/")
	for _, keys := range [][]string{
		{"in/_SUCCESS", "in/_temporary/0/part-1", "in/part-0"},
		{"in/_temporary/", "in/_temporary/0_$folder$", "in/_temporary_$folder$", "in/part-0"},
	} {
		list(keys...)
		if listing, err := ListInputs([]string{"s3://b/in/"}); err != nil || len(listing.Files) != 1 {
			t.Errorf("%v: got %v, %v; want one object", keys, listing, err)
		}
	}
}

func TestUnfinishedOutputsAreRefused(t *testing.T) {
	makeFiles(t, "all/k/partition.000000", "all/k/mr-out-0", "all/k/input", "all/k/"+UnfinishedMarker+"-1f",
		"links/.keep")
	check(t, os.Symlink("../all/k/partition.000000", "links/data"))
	for _, path := range []string{"all", "all/k", "all/k/partition.000000", "all/k/mr-out-0", "links", "links/data"} {
		wantRefusal(t, "all/k is incomplete: the job that writes it did not finish", path)
	}
	_, err := ListInputs([]string{"all/k/input"})
	check(t, err)
	_, err = ListUnfinished(disk.FS{}, []string{"all/k/partition.000000"})
	check(t, err)
}

func TestListThatDoesNotFitNamesEnoughMemory(t *testing.T) {
	// Long paths make few files as large a list as many.
	deep := strings.Repeat(strings.Repeat("d", 200)+"/", 4)
	var l lister
	l.budget.Memory = mem.MinBudget
	for i := range 30_000 {
		check(t, l.addFile(File{Path: deep + strconv.Itoa(i), inode: uint64(i)}))
	}
	if kept := ListBytes(l.Files); kept > mem.MinBudget-mem.MinWork || len(l.Files) == l.count {
		t.Errorf("kept %d of %d files, in %d bytes", len(l.Files), l.count, kept)
	}
	_, err := l.list(nil)
	advice := regexp.MustCompile(`30,000 input files.* to (\d+)MB`).FindStringSubmatch(fmt.Sprint(err))
	if advice == nil {
		t.Fatalf("got %v, want the memory that is needed", err)
	}
	megabytes, err := strconv.ParseInt(advice[1], 10, 64)
	check(t, err)
	advised := mem.Budget{Memory: megabytes * 1e6, Lists: l.budget.Lists, Networked: true}
	check(t, CheckListFits(l.count, advised))
}

func TestListsSurviveTheirEncodings(t *testing.T) {
	long := strings.Repeat("d/", 200)
	files := Files{
		{Path: long + "a\xff", Size: 1 << 50, ModTime: -5, Device: 7, inode: 1 << 63, foreign: true},
		{Path: long + "b", Device: 7, inode: 3, foreign: true},
		{Path: "s3://bucket/key", Size: 100, ModTime: 1 << 62, Device: storeDevice, etag: `"1f"`, foreign: true},
	}
	for _, list := range []Files{files, slices.Repeat(files, maxSpeltOut)} {
		text, err := json.Marshal(list)
		check(t, err)
		var decoded Files
		check(t, json.Unmarshal(text, &decoded))
		if !slices.Equal(decoded, list) {
			t.Errorf("a list of %d files came back as %d, or changed", len(list), len(decoded))
		}
	}
	data, err := files.MarshalBinary()
	check(t, err)
	for size := range len(data) {
		if err := new(Files).UnmarshalBinary(data[:size]); err == nil {
			t.Errorf("a list that is cut at %d of %d bytes was accepted", size, len(data))
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOtherSchemesAreRefused(t *testing.T) { wantRefusal(t, "gs:// is not", "gs://b/in") }
