package output

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/scratch"
)

func TestBadOutputPathsAreRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	for path, says := range map[string]string{
		"gs://b/x": "gs:// is not", "hdfs:///x/": "hdfs:/// is not", "s3:/b/x": "s3:/ is not",
		"s3://b/a//x": "//, . or ..", "s3://b//": "//, . or ..",
		"s3a://b/./x": "//, . or ..", "s3://b/a/..": "//, . or ..",
	} {
		_, isDirErr := IsDirectory(disk.FS{}, path)
		for use, err := range map[string]error{
			"publish": Publish(disk.FS{}, path, DraftOptions{Parents: true}, func(io.Writer) error { return nil }),
			"fill":    FillDir(disk.FS{}, path, 0, Naming{}, func(Stage) error { return nil }),
			"job":     CheckApart(path, nil, nil),
			"look":    isDirErr,
		} {
			if err == nil || !strings.Contains(err.Error(), says) {
				t.Errorf("%s %s: got %v, want %q", use, path, err, says)
			}
		}
	}
	if _, err := scratch.ClaimShared([]string{"gs://b/tmp"}); err == nil {
		t.Error("gs://b/tmp was claimed")
	}
	if left, err := os.ReadDir("."); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
	for _, path := range []string{"./gs://x", "a:b/c", "s3://b", "s3://b/", "s3://b/..x/.y/"} {
		check(t, location.CheckOutputPath(path))
	}
}

func TestOutputIsApartFromAnInputThatAServerNormalises(t *testing.T) {
	if err := CheckApart("s3://b/a/in", []string{"s3a://b/a//in"}, nil); err == nil {
		t.Error("the output may replace the input")
	}
}
