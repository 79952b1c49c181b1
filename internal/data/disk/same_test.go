package disk

import (
	"os"
	"path/filepath"
	"testing"
)

func TestSameFileGoesByTheFileAndNotItsName(t *testing.T) {
	dir := t.TempDir()
	link := filepath.Join(dir, "link")
	if err := os.Symlink(".", link); err != nil {
		t.Fatal(err)
	}
	if !SameFile(dir, link) || SameFile(dir, filepath.Dir(dir)) || SameFile(dir, filepath.Join(dir, "absent")) {
		t.Error("only the link leads to the directory")
	}
}

func TestTwoViewsOfADirectoryLookAlikeThoughItChanges(t *testing.T) {
	for _, c := range []struct {
		changed []int64 // as seen by each look in turn
		want    bool
	}{
		{[]int64{1, 1, 1}, true}, {[]int64{1, 2, 2}, true}, {[]int64{1, 2, 3, 4, 4, 5}, true},
		{[]int64{1, 2, 1}, false}, {[]int64{1, 9, 3, 3, 9, 3}, false},
	} {
		looks := 0
		stat := func(string) (attributes, error) {
			looks++
			return attributes{changed: c.changed[looks-1]}, nil
		}
		if got := lookAlike(stat, "a", "b"); got != c.want {
			t.Errorf("%v: got %v", c.changed, got)
		}
	}
}
