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
	"github.com/dsort/dsort/internal/data/objects"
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
type object struct {
	ObjectOptions
	// stagingKey is where the object is between Write and Commit. That is its own key if the key is free. An earlier
	// object must stay until the commit, so its successor gets a hidden key, or none unless it is to be read back.
	stagingKey string

	mu sync.Mutex
	// draft belongs to the first attempt that has written all the records.
	draft output.Draft
}

// NewObject refuses, before any work, a key that is taken or that the store could not write.
func NewObject(options ObjectOptions) (Sink, error) {
	s := &object{ObjectOptions: options}
	last := strings.LastIndexByte(s.Name, '/')
	hidden := output.Lasting{Parent: s.Name[:last], Name: s.Name[last+1:], Job: s.Job}
	_, err := s.FS.Store().Head(location.ObjectAt(s.Name))
	switch {
	case err != nil:
		s.stagingKey = s.Name
	case !s.Force:
		return nil, &output.ExistsError{Path: s.Name}
	case s.ReadBack:
		s.stagingKey = location.Join(hidden.Path(), "unvalidated")
	}
	// The probe's failure comes first, since a store does not say why it refuses a HEAD.
	if probeErr := hidden.Probe(s.FS, err == nil && s.ReadBack); probeErr != nil {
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
	return Description{InOrder: true, ToStore: true, Path: s.stagingKey}
}

func (*object) Open(int64) error { return nil }

func (s *object) Write(ctx context.Context, options disk.WriterOptions, records io.Reader, size int64) (int64, error) {
	draft, err := output.NewDraft(s.FS, s.Name, output.DraftOptions{StagingKey: s.stagingKey})
	if err == nil {
		err = draft.Expect(size)
	}
	if err != nil {
		return 0, err
	}
	written, err := Copy(ctx, draft, options, records)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil || written != size || s.draft != nil { // an earlier attempt's draft has the same bytes
		return written, errors.Join(err, draft.Discard())
	}
	// The upload is completed here, since after a conflict only another attempt at the write can make a new one.
	if err := options.Meter.WriteWait.TimeSleep(1, draft.Finish); err != nil {
		if !errors.Is(err, objects.ErrConflict) {
			err = &BrokenError{err}
		}
		return written, errors.Join(err, draft.Discard())
	}
	s.draft = draft
	return written, nil
}

func (*object) Finish() error { return nil }

func (s *object) Commit() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.draft.Publish(s.Force)
}

func (s *object) Discard() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.draft == nil {
		return nil
	}
	return s.draft.Discard()
}
