package exchange

import (
	"context"
	"errors"
	"fmt"

	"github.com/dsort/dsort/internal/data/runstore"
)

// The limits of one call of Network.Fetch.
const (
	MaxBatch = 64      // ranges
	MaxRange = 4 << 20 // bytes in one range
)

// Network reaches the stores of other workers. A peer is named by its addresses, which are joined by commas.
type Network interface {
	// Index returns the result of the peer's runstore.Store.Index.
	Index(ctx context.Context, peer string, group uint32) ([]byte, error)
	// Fetch reads ranges[i] into the start of into[i], and does not touch those buffers once it has returned.
	// It returns an *UnservedError if the peer's store failed, and any other error if the peer or the link did.
	Fetch(ctx context.Context, peer string, ranges []runstore.Range, into [][]byte) error
}

// UnservedError says that a peer was reached, but that its store could not serve a blob.
type UnservedError struct {
	Blob runstore.BlobID
	Err  error
}

func (e *UnservedError) Error() string { return e.Err.Error() }

// PeerError says that a peer could not be reached.
type PeerError struct{ Err error }

func (e *PeerError) Error() string { return e.Err.Error() }
func (e *PeerError) Unwrap() error { return e.Err }

// ErrDamaged is in the error for a block whose bytes are not those that were written.
var ErrDamaged = errors.New("fails its checksum")

// RunError says that a map task's run is damaged or gone.
type RunError struct {
	Task int
	Err  error
}

func (e *RunError) Error() string { return fmt.Sprintf("run %d is lost: %v", e.Task, e.Err) }
func (e *RunError) Unwrap() error { return e.Err }
