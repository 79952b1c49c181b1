package objects

import "strings"

// Scheme starts the path of an object.
const Scheme = "s3://"

// Name is a key in a bucket, or the start of some. A key is taken as it is written, with no escapes.
type Name struct{ Bucket, Key string }

// At returns the name in a path that starts with Scheme, in any letter case.
func At(path string) Name {
	bucket, key, _ := strings.Cut(path[len(Scheme):], "/")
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
