package objects

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/dsort/dsort/internal/data/location"
)

// Tag tells an object that dsort has written from all others. It is stored with it.
type Tag int64

// Info describes an object. A listing has no tags.
type Info struct {
	Key, ETag string
	Size      int64
	Tag       Tag
}

// UploadID names a multipart upload.
type UploadID struct {
	location.Object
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
	CRC32C *uint32 // nil for a part that was copied
}

// PartSource says where the parts of an upload come from.
type PartSource int

const (
	// Sent parts come from this process, each with its CRC-32C.
	Sent PartSource = iota
	// Copied parts come from another object. They have no checksum, since several stores compute none for a copy.
	Copied
)

// Client talks to a store. Each call is one request, which is not tried again. An error is a *TransientError if
// another try may succeed, and otherwise may wrap fs.ErrNotExist, fs.ErrPermission or ErrCondition.
type Client interface {
	// List returns a page of the objects that start with a prefix, and the token of the next if there is one.
	List(ctx context.Context, prefix location.Object, token string) (page []Info, next string, _ error)
	Head(context.Context, location.Object) (Info, error)
	// Get reads a range, on the condition that the object has the ETag.
	Get(ctx context.Context, o location.Object, etag string, offset, length int64) (io.ReadCloser, error)
	// With exclusive, Put and Complete have the condition that no object has the key.
	Put(ctx context.Context, o location.Object, tag Tag, body Body, exclusive bool) error
	Delete(context.Context, location.Object) error

	Begin(context.Context, location.Object, Tag, PartSource) (UploadID, error)
	PutPart(ctx context.Context, id UploadID, number int, body Body) (etag string, _ error)
	// CopyPart makes a part of a range of another object in the bucket.
	CopyPart(ctx context.Context, id UploadID, number int, from Info, offset, length int64) (etag string, _ error)
	Complete(ctx context.Context, id UploadID, parts []Part, exclusive bool) error
	Abort(context.Context, UploadID) error
	// Uploads returns a page of the unfinished uploads under a prefix, of those after one.
	Uploads(ctx context.Context, prefix location.Object, after UploadID) (page []UploadID, more bool, _ error)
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

// connect is replaced in a program that links a client.
var connect = func() (Client, error) {
	return nil, fmt.Errorf("this program cannot use %s paths; it must import dsort's package s3", location.Scheme)
}

// UseClient sets what returns the client. It is for the init function of that client's package.
func UseClient(client func() (Client, error)) { connect = client }
