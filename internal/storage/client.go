package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
)

const objectScheme = "s3://"

// IsObject reports whether a path names an object, or a prefix, in a store.
func IsObject(path string) bool {
	return len(path) >= len(objectScheme) && strings.EqualFold(path[:len(objectScheme)], objectScheme)
}

// Object is a key in a bucket, or the start of some. A key is taken as it is written, with no escapes.
type Object struct{ Bucket, Key string }

func objectAt(path string) Object {
	bucket, key, _ := strings.Cut(path[len(objectScheme):], "/")
	return Object{bucket, key}
}

func (o Object) String() string { return objectScheme + o.Bucket + "/" + o.Key }

// asDirectory returns the prefix of all that lies under the object.
func (o Object) asDirectory() Object {
	if o.Key != "" && !strings.HasSuffix(o.Key, "/") {
		o.Key += "/"
	}
	return o
}

// Tag tells an object that dsort has written from all others. It is stored with it.
type Tag int64

// ObjectInfo describes an object. A listing has no tags.
type ObjectInfo struct {
	Key, ETag string
	Size      int64
	Tag       Tag
}

// UploadID names a multipart upload.
type UploadID struct {
	Object
	ID string
}

// Body is what a request sends.
type Body struct {
	io.Reader
	Size   int64
	CRC32C uint32
}

// Part is one that has been uploaded. They are numbered from 1.
type Part struct {
	Number int
	ETag   string
	CRC32C uint32
}

// ObjectClient talks to a store. Each call is one request, which is not tried again. An error is a *TransientError if
// another try may succeed, and otherwise may wrap fs.ErrNotExist, fs.ErrPermission or ErrCondition.
type ObjectClient interface {
	// List returns a page of the objects that start with a prefix, and the token of the next if there is one.
	List(ctx context.Context, prefix Object, token string) (page []ObjectInfo, next string, _ error)
	Head(context.Context, Object) (ObjectInfo, error)
	// Get reads a range, on the condition that the object has the ETag.
	Get(ctx context.Context, o Object, etag string, offset, length int64) (io.ReadCloser, error)
	// With exclusive, Put and Complete have the condition that no object has the key.
	Put(ctx context.Context, o Object, tag Tag, body Body, exclusive bool) error
	Delete(context.Context, Object) error

	Begin(context.Context, Object, Tag) (UploadID, error)
	PutPart(ctx context.Context, id UploadID, number int, body Body) (etag string, _ error)
	Complete(ctx context.Context, id UploadID, parts []Part, exclusive bool) error
	Abort(context.Context, UploadID) error
	// Uploads returns a page of the unfinished uploads under a prefix, of those after one.
	Uploads(ctx context.Context, prefix Object, after UploadID) (page []UploadID, more bool, _ error)
}

// ErrCondition says that a request's condition does not hold.
var ErrCondition = errors.New("the object is not the one that was expected")

// TransientError is a failure that may pass.
type TransientError struct {
	Err error
	// Answered says that the store has said so itself, and so can be reached.
	Answered bool
}

func (e *TransientError) Error() string { return e.Err.Error() }
func (e *TransientError) Unwrap() error { return e.Err }

// objectClient is replaced in a program that links a client.
var objectClient = func() (ObjectClient, error) {
	return nil, fmt.Errorf("this program cannot use %s paths; it must import dsort's package s3", objectScheme)
}

// UseObjectClient sets what returns the client. It is for the init function of that client's package.
func UseObjectClient(client func() (ObjectClient, error)) { objectClient = client }

// NotInStoreError refuses an object's path where only a file system will do.
type NotInStoreError struct{ Path string }

func (e *NotInStoreError) Error() string {
	return e.Path + " cannot be in a store: only a job's input and its shared output can; give a local path"
}
