package output

import (
	"errors"
	"io"
	"io/fs"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/objects"
)

// Draft is a file or an object on its way to a name. Every output gets its name through one, and until then whatever
// has that name is untouched.
type Draft interface {
	disk.Output
	// Expect says, before the first write, how many bytes are to come.
	Expect(size int64) error
	// Finish comes after the last write. It is the slow half of Publish, which calls it if nobody else has.
	Finish() error
	// Publish gives the output its name. Unless it may replace another, it fails with an ExistsError if there is one.
	Publish(replace bool) error
	// Discard must be called in the end. It removes the output, unless that was published.
	Discard() error

	// fill lets a function write the whole output, from start to end.
	fill(write func(io.Writer) error) error
	// stamp describes the output after Finish, or after Publish.
	stamp(place Stamp) (Stamp, error)
}

// DraftOptions says how a draft gets its name. An object has no use for the options that speak of a file.
type DraftOptions struct {
	// Replace lets the file start although another has its name. It then gets the permissions of that other file.
	Replace bool
	// SpareReadOnly refuses to replace a file that could not be written in place.
	SpareReadOnly bool
	// Sync makes the file and its name durable.
	Sync bool
	// Parents makes the directories that are missing, and removes them if the file is discarded.
	Parents bool
	// Size, if known, is refused at once if it does not fit, and reserved otherwise.
	Size int64
	// Mode and Audience have the meanings that they have in disk.Permissions.
	Mode     fs.FileMode
	Audience disk.Audience
	// Staging is a scratch directory on the same file system, where the file waits. Without one, the
	// file waits beside its final place, under no name if the file system can do that.
	Staging string
	// Lasting gives the file a fixed name in Staging, and reopens the file that an earlier process has left there.
	Lasting bool
	// Memory is for the parts of an object. An object whose smallest parts do not fit takes more.
	Memory int64
	// StagingKey is the path that Finish gives to an object, so that it can be read before Publish. That may be the
	// object's own path. Discard removes the object from there.
	StagingKey string
	// Stage is set for an output that is a part of what FillDir writes.
	Stage Stage
}

// ExistsError says that a name is taken by a file that may not be replaced.
type ExistsError struct{ Path string }

func (e *ExistsError) Error() string {
	return e.Path + " exists already; choose another name, or use --force to replace it"
}

func (e *ExistsError) Unwrap() error { return fs.ErrExist }

// NewDraft starts the output at a path.
func NewDraft(d disk.FS, path string, options DraftOptions) (Draft, error) {
	return formOf(path).newDraft(d, path, options)
}

// Publish calls write, and gives its bytes the name path only once they are all written. If a store spoils
// the upload of an object, Publish calls write again.
func Publish(d disk.FS, path string, options DraftOptions, write func(io.Writer) error) error {
	if err := location.CheckOutputPath(path); err != nil {
		return err
	}
	return objects.AgainAfterConflict(func() error {
		draft, err := NewDraft(d, path, options)
		if err != nil {
			return err
		}
		if err = draft.fill(write); err == nil {
			err = draft.Publish(options.Replace)
		}
		return errors.Join(err, draft.Discard())
	})
}

// WriteFile publishes data at path.
func WriteFile(d disk.FS, path string, data []byte, options DraftOptions) error {
	return Publish(d, path, options, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}
