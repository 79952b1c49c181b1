package output

import (
	"errors"
	"syscall"
	"testing"

	"pgregory.net/rapid"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/objects"
)

func TestPartsKeepToS3sLimitsAndToTheMemory(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.Int64Range(0, 1<<rapid.IntRange(1, 47).Draw(t, "bits")).Draw(t, "size")
		unit := rapid.IntRange(0, 1<<20).Draw(t, "unit")
		memory := UploadMemory(0, unit) + rapid.Int64Range(0, 16<<30).Draw(t, "spare")
		part, buffers, err := planParts(size, memory, unit)
		if fits := UploadMemory(size, unit) <= memory && size <= objects.MaxParts*objects.MaxPart; !fits {
			if !errors.Is(err, syscall.EFBIG) {
				t.Fatalf("got %v", err)
			}
			return
		}
		if err != nil || part < objects.MinPart || part > objects.MaxPart || part*objects.MaxParts < size ||
			buffers < 2 || int64(buffers)*(part+int64(disk.AlignUp(unit))) > memory {
			t.Fatalf("%d buffers for parts of %d, %v", buffers, part, err)
		}
	})
}

func TestOutputInsideAnInputPrefixIsRefused(t *testing.T) {
	for out, inside := range map[string]bool{
		"s3://b/in": true, "S3://b/in/": true, "s3://b/in/x": true, "s3://b/input": false, "s3://b": false,
		"s3://c/in": false, t.TempDir(): false,
	} {
		if err := CheckApart(out, []string{"s3://b/in"}, nil); (err != nil) != inside {
			t.Errorf("%s: got %v", out, err)
		}
	}
}
