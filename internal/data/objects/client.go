package objects

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"

	"github.com/dsort/dsort/internal/data/location"
)

// Tag tells an object that dsort has written from all others. It is stored in the object's metadata.
type Tag int64

// NewTag returns a tag that no object has yet. It is never zero, which is the tag of other programs' objects.
func NewTag() Tag { return Tag(rand.Int64() | 1) }

// VersionID names a version of an object. It is empty unless the bucket was versioned when the object was written.
type VersionID string

// Marker is where a listing of uploads or versions goes on. Only the store knows what it means. The zero value stands
// for both the start and the end.
type Marker struct{ Key, ID string }

// Info describes an object. A listing has no tags, and only a listing of versions has those.
type Info struct {
	Key, ETag string
	Size      int64
	Tag       Tag
	Version   VersionID
}

// UploadID names a multipart upload.
type UploadID struct {
	location.Object
	ID string
}

// Body is the data that a request sends. Nothing reads the data once the request has returned.
type Body struct {
	Data   []byte
	CRC32C uint32
}

func newBody(data []byte) Body {
	return Body{data, crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli))}
}

// Part is an uploaded part of an object. Parts are numbered from 1.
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

// Client makes one request, by one call. It keeps to its Store: it tries the request again until the StallTimeout has
// passed without progress, and counts each attempt. An error may wrap fs.ErrNotExist, fs.ErrPermission,
// errors.ErrUnsupported, ErrCondition or ErrConflict. Listings need not be in order.
type Client interface {
	// List returns a page of the objects that start with a prefix, and the token of the next if there is one.
	List(prefix location.Object, token string) (page []Info, next string, _ error)
	Head(location.Object) (Info, error)
	// Get reads a range, on the condition that the object has the ETag. The body has at least one byte.
	Get(o location.Object, etag string, offset, length int64) (io.ReadCloser, error)
	// With exclusive, Put and Complete have the condition that no object has the key.
	Put(o location.Object, tag Tag, body Body, exclusive bool) error
	// Delete deletes a version for good or, without one, removes the object from view.
	Delete(location.Object, VersionID) error
	// DeleteBatch does the same for many keys, and returns those that the store has not deleted.
	DeleteBatch(bucket string, batch []Info) (left []Info, _ error)
	// Versions returns a page of the versions and the delete markers under a prefix.
	Versions(prefix location.Object, from Marker) (page []Info, next Marker, _ error)

	Begin(location.Object, Tag, PartSource) (UploadID, error)
	PutPart(id UploadID, number int, body Body) (etag string, _ error)
	// CopyPart makes a part of a range of another object in the bucket.
	CopyPart(id UploadID, number int, from Info, offset, length int64) (etag string, _ error)
	Complete(id UploadID, parts []Part, exclusive bool) error
	Abort(UploadID) error
	// Uploads returns a page of the unfinished uploads under a prefix.
	Uploads(prefix location.Object, from Marker) (page []UploadID, next Marker, _ error)
}

// ErrCondition says that a request's condition does not hold.
var ErrCondition = errors.New("the object is not the one that was expected")

// ErrConflict says that another request for the key has spoilt an upload. Only a new upload can succeed.
var ErrConflict = errors.New("the object must be written again")

// connect is replaced in a program that links a client.
var connect = func(Store) (Client, error) {
	return nil, fmt.Errorf("this program cannot use %s paths; it must import dsort's package s3", location.Scheme)
}

// UseClient sets the function that returns a client for each request. The client's package calls it from init.
func UseClient(newClient func(Store) (Client, error)) { connect = newClient }
