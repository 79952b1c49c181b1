package sortjob

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"strings"
	"sync"
	"time"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/location"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/engine/job"
	"github.com/dsort/dsort/internal/measure/resultfile"
)

// objectSink is one object. It takes a single partition, since the ends of several would not be those of its parts.
// An object cannot be read back before it has a key. So one that is validated gets a key in the sync step: its own if
// that is free, and otherwise a hidden one, since an earlier object must stay until the new one has passed.
type objectSink struct {
	files disk.FS
	name  string
	// written is the key that the upload gets, which is name or else a key in lasting.
	written             string
	lasting             output.Lasting
	replaces, validates bool

	mu sync.Mutex
	// upload is that of the first attempt that has written all.
	upload    *output.Upload
	published bool
	committed bool
}

// newObjectSink refuses, before any work, a key that is taken or that the store could not write.
func newObjectSink(files disk.FS, name string, force, validates bool) (*objectSink, error) {
	last := strings.LastIndexByte(name, '/')
	s := &objectSink{files: files, name: name, written: name, validates: validates}
	s.lasting = output.Lasting{Parent: name[:last], Name: name[last+1:], Job: string(job.NewID())}
	_, err := files.Store().Head(location.ObjectAt(name))
	s.replaces = err == nil
	if s.replaces && !force {
		return nil, &output.ExistsError{Path: name}
	}
	if s.replaces && validates {
		s.written = location.Join(s.lasting.Path(), "unvalidated")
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
	return s, output.AbortUploads(files, name)
}

func (*objectSink) inOrder() bool       { return true }
func (*objectSink) dir() string         { return "" }
func (s *objectSink) path() string      { return s.written }
func (*objectSink) space() (_, _ int64) { return 0, 0 }
func (*objectSink) open(int64) error    { return nil }

func (s *objectSink) write(ctx context.Context, options disk.WriterOptions, records io.Reader, size int64) error {
	upload := output.NewUpload(s.files, s.written, size)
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
		err = s.files.Store().Move(location.ObjectAt(s.written), location.ObjectAt(s.name), true)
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
