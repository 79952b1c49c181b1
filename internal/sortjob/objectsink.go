package sortjob

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/dsort/dsort/internal/resultfile"
	"github.com/dsort/dsort/internal/storage"
)

// objectSink is one object. It takes a single partition, since the ends of several would not be those of its parts.
// It cannot be read back before it has its key, so it gets that in the sync step.
type objectSink struct {
	files storage.FS
	name  string
	force bool

	mu sync.Mutex
	// upload is that of the first attempt that has written all.
	upload    *storage.Upload
	published bool
	committed bool
}

func (*objectSink) inOrder() bool  { return true }
func (*objectSink) dir() string    { return "" }
func (s *objectSink) path() string { return s.name }
func (*objectSink) taken() int64   { return 0 }

func (*objectSink) open(int64) error { return nil }

func (s *objectSink) write(ctx context.Context, options storage.WriterOptions, records io.Reader, size int64) error {
	upload := s.files.NewUpload(s.name, size)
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
	if !s.published {
		err = s.upload.Publish(s.force)
		s.published = err == nil
	}
	return err
}

func (s *objectSink) commit(*resultfile.Trial) error {
	s.committed = true
	return nil
}

// release removes the object unless the job has succeeded.
func (s *objectSink) release() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.upload == nil || s.committed {
		return nil
	}
	return errors.Join(s.upload.Discard(), s.upload.Retract())
}
