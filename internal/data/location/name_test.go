package location

import "testing"

func TestHadoopsSchemesMeanS3(t *testing.T) {
	for _, path := range []string{"s3://b/k://x", "s3a://b/k://x", "S3N://b/k://x"} {
		if !IsObject(path) || ObjectAt(path) != (Object{Bucket: "b", Key: "k://x"}) {
			t.Errorf("%s is not the object k://x in bucket b", path)
		}
	}
}
