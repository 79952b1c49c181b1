package sink

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"strings"
	"sync"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/output"
)

// ObjectOptions describes a sink that is one object.
type ObjectOptions struct {
	FS disk.FS
	// Disks counts the requests that come after the first checks.
	Disks *disk.Disks
	Name  string
	// Job names the hidden prefix beside the object.
	Job   string
	Force bool
	// ReadBack says that the job reads the object before the commit, to validate it.
	ReadBack bool
}

// object takes a single partition, since the ends of several would not be the ends of its parts.
//
// An object cannot be read before it has a key, so Finish gives a key to an object that is to be read back. That is its
// final key if the key is free. Otherwise it is a hidden key, since the earlier object must stay until the commit.
type object struct {
	ObjectOptions
	key      string // that the upload gets
	replaces bool

	mu sync.Mutex
	// upload belongs to the first attempt that has written all the records.
	upload               *output.Upload
	published, committed bool
}

// NewObject refuses, before any work, a key that is taken or that the store could not write.
func NewObject(options ObjectOptions) (Sink, error) {
	s := &object{ObjectOptions: options, key: options.Name}
	last := strings.LastIndexByte(s.Name, '/')
	hidden := output.Lasting{Parent: s.Name[:last], Name: s.Name[last+1:], Job: s.Job}
	_, err := s.FS.Store().Head(location.ObjectAt(s.Name))
	s.replaces = err == nil
	if s.replaces && !s.Force {
		return nil, &output.ExistsError{Path: s.Name}
	}
	if s.replaces && s.ReadBack {
		s.key = location.Join(hidden.Path(), "unvalidated")
	}
	// The probe's failure comes first, since a store does not say why it refuses a HEAD.
	if probeErr := hidden.Probe(s.FS, s.key != s.Name); probeErr != nil {
		return nil, probeErr
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	// A job that was killed may have left hidden objects and unfinished uploads.
	hidden.RemoveOthers(s.FS)
	err = output.AbortUploads(s.FS, s.Name)
	s.FS.Disks = s.Disks
	return s, err
}

func (s *object) Describe() Description {
	return Description{InOrder: true, ToStore: true, SlowFinish: true, Path: s.key}
}

func (*object) Open(int64) error { return nil }

func (s *object) Write(ctx context.Context, options disk.WriterOptions, records io.Reader, size int64) (int64, error) {
	upload := output.NewUpload(s.FS, s.key, size)
	written, err := Copy(ctx, upload, options, records)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil || s.upload != nil { // an earlier attempt's upload has the same bytes
		return written, errors.Join(err, upload.Discard())
	}
	s.upload = upload
	return written, nil
}

func (s *object) Finish() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.published && (!s.replaces || s.ReadBack) {
		err = s.upload.Publish(false)
		s.published = err == nil
	}
	return err
}

// Commit replaces an earlier object in one request, so that an interruption leaves one of the two objects whole.
func (s *object) Commit() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.key != s.Name:
		err = s.FS.Store().Move(location.ObjectAt(s.key), location.ObjectAt(s.Name), true)
	case s.replaces:
		err = s.upload.Publish(true)
	}
	s.committed = err == nil
	return err
}

func (s *object) Discard() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.upload == nil || s.committed {
		return nil
	}
	return errors.Join(s.upload.Discard(), s.upload.Retract())
}
