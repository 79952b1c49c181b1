package sortjob

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"strings"
	"sync"
	"time"

	"github.com/dsort/dsort/internal/job"
	"github.com/dsort/dsort/internal/objects"
	"github.com/dsort/dsort/internal/resultfile"
	"github.com/dsort/dsort/internal/storage"
)

// objectSink is one object. It takes a single partition, since the ends of several would not be those of its parts.
// An object cannot be read back before it has a key. So one that is validated gets a key in the sync step: its own if
// that is free, and otherwise a hidden one, since an earlier object must stay until the new one has passed.
type objectSink struct {
	files storage.FS
	name  string
	// written is the key that the upload gets, which is name or else a key in lasting.
	written             string
	lasting             storage.Lasting
	replaces, validates bool

	mu sync.Mutex
	// upload is that of the first attempt that has written all.
	upload    *storage.Upload
	published bool
	committed bool
}

// newObjectSink refuses, before any work, a key that is taken or that the store could not write.
func newObjectSink(files storage.FS, name string, force, validates bool) (*objectSink, error) {
	last := strings.LastIndexByte(name, '/')
	s := &objectSink{files: files, name: name, written: name, validates: validates}
	s.lasting = storage.Lasting{Parent: name[:last], Name: name[last+1:], Job: string(job.NewID())}
	_, err := files.Store().Head(objects.At(name))
	s.replaces = err == nil
	if s.replaces && !force {
		return nil, &storage.ExistsError{Path: name}
	}
	if s.replaces && validates {
		s.written = storage.Join(s.lasting.Path(), "unvalidated")
	}
	// The probe's failure comes first, since a store does not say why it refuses a HEAD.
	if probeErr := s.lasting.Probe(files, s.written != name); probeErr != nil {
		return nil, probeErr
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	// What a job that was killed has left goes now.
	s.lasting.RemoveOthers(files)
	return s, files.AbortUploads(name)
}

func (*objectSink) inOrder() bool       { return true }
func (*objectSink) dir() string         { return "" }
func (s *objectSink) path() string      { return s.written }
func (*objectSink) space() (_, _ int64) { return 0, 0 }
func (*objectSink) open(int64) error    { return nil }

func (s *objectSink) write(ctx context.Context, options storage.WriterOptions, records io.Reader, size int64) error {
	upload := s.files.NewUpload(s.written, size)
	if err := writeRecords(ctx, upload, options, records, size); err != nil {
		return errors.Join(err, upload.Discard())
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.upload != nil { // it has the same bytes
		return upload.Discard()
	}
	s.upload = upload
	return nil
}

func (s *objectSink) sync() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.published && (!s.replaces || s.validates) {
		err = s.upload.Publish(false)
		s.published = err == nil
	}
	return err
}

// commit replaces an earlier object in one request, so that an interruption leaves one of the two whole.
func (s *objectSink) commit(trial *resultfile.Trial) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	start := time.Now()
	switch {
	case s.written != s.name:
		err = s.files.Store().Move(objects.At(s.written), objects.At(s.name), true)
	case s.replaces:
		err = s.upload.Publish(true)
	}
	s.committed = err == nil
	trial.Seconds += time.Since(start).Seconds()
	return err
}

// release removes the new object unless the job has succeeded.
func (s *objectSink) release() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.upload == nil || s.committed {
		return nil
	}
	return errors.Join(s.upload.Discard(), s.upload.Retract())
}
