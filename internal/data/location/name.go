package location

import "strings"

// Scheme starts the path of an object.
const Scheme = "s3://"

// Object is a key in a bucket, or a prefix of keys. A key is taken as it is written, with no escapes.
type Object struct{ Bucket, Key string }

// IsObject reports whether a path starts with Scheme, or with one of Hadoop's names for it, in any letter case.
func IsObject(path string) bool {
	for _, scheme := range [...]string{Scheme, "s3a://", "s3n://"} {
		if strings.EqualFold(path[:min(len(path), len(scheme))], scheme) {
			return true
		}
	}
	return false
}

// ObjectAt returns the name in a path for which IsObject holds.
func ObjectAt(path string) Object {
	_, rest, _ := strings.Cut(path, "://")
	bucket, key, _ := strings.Cut(rest, "/")
	return Object{bucket, key}
}

func (n Object) String() string { return Scheme + n.Bucket + "/" + n.Key }

// WithKey returns another name in the same bucket.
func (n Object) WithKey(key string) Object { return Object{n.Bucket, key} }

// AsDirectory returns the prefix of all that lies under the name.
func (n Object) AsDirectory() Object {
	if n.Key != "" && !strings.HasSuffix(n.Key, "/") {
		n.Key += "/"
	}
	return n
}
