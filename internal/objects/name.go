package objects

import "strings"

// Scheme starts the path of an object.
const Scheme = "s3://"

// Name is a key in a bucket, or the start of some. A key is taken as it is written, with no escapes.
type Name struct{ Bucket, Key string }

// IsPath reports whether a path starts with Scheme, or with one of Hadoop's names for it, in any letter case.
func IsPath(path string) bool {
	for _, scheme := range [...]string{Scheme, "s3a://", "s3n://"} {
		if strings.EqualFold(path[:min(len(path), len(scheme))], scheme) {
			return true
		}
	}
	return false
}

// At returns the name in a path for which IsPath holds.
func At(path string) Name {
	_, rest, _ := strings.Cut(path, "://")
	bucket, key, _ := strings.Cut(rest, "/")
	return Name{bucket, key}
}

func (n Name) String() string { return Scheme + n.Bucket + "/" + n.Key }

// WithKey returns another name in the same bucket.
func (n Name) WithKey(key string) Name { return Name{n.Bucket, key} }

// AsDirectory returns the prefix of all that lies under the name.
func (n Name) AsDirectory() Name {
	if n.Key != "" && !strings.HasSuffix(n.Key, "/") {
		n.Key += "/"
	}
	return n
}
