package storage

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/objects"
)

func TestHadoopsSchemesMeanS3(t *testing.T) {
	for _, path := range []string{"s3://b/k://x", "s3a://b/k://x", "S3N://b/k://x"} {
		if !IsObject(path) || objects.At(path) != (objects.Name{Bucket: "b", Key: "k://x"}) {
			t.Errorf("%s is not the object k://x in bucket b", path)
		}
	}
}

func TestBadOutputPathsAreRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	for path, says := range map[string]string{
		"gs://b/x": "gs:// is not", "hdfs:///x/": "hdfs:/// is not", "s3:/b/x": "s3:/ is not",
		"s3://b/a//x": "//, . or ..", "s3://b//": "//, . or ..",
		"s3a://b/./x": "//, . or ..", "s3://b/a/..": "//, . or ..",
	} {
		_, isDirErr := FS{}.IsDirectory(path)
		for use, err := range map[string]error{
			"publish": FS{}.Publish(path, DraftOptions{Parents: true}, func(io.Writer) error { return nil }),
			"fill":    FS{}.FillDir(path, 0, func(string) error { return nil }),
			"job":     CheckApart(path, nil, nil),
			"look":    isDirErr,
		} {
			if err == nil || !strings.Contains(err.Error(), says) {
				t.Errorf("%s %s: got %v, want %q", use, path, err, says)
			}
		}
	}
	if _, err := ClaimShared([]string{"gs://b/tmp"}); err == nil {
		t.Error("gs://b/tmp was claimed")
	}
	wantRefusal(t, "gs:// is not", "gs://b/in")
	if left, err := os.ReadDir("."); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
	for _, path := range []string{"./gs://x", "a:b/c", "s3://b", "s3://b/", "s3://b/..x/.y/"} {
		check(t, CheckOutputPath(path))
	}
}

func TestOutputIsApartFromAnInputThatAServerNormalises(t *testing.T) {
	if err := CheckApart("s3://b/a/in", []string{"s3a://b/a//in"}, nil); err == nil {
		t.Error("the output may replace the input")
	}
}
