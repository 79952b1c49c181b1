package netshuffle

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/dsort/dsort/internal/auth"
	"github.com/dsort/dsort/internal/optionname"
	"github.com/dsort/dsort/netshuffle/internal/codec"
	"github.com/dsort/dsort/netshuffle/internal/link"
)

// Limits of one call.
const (
	MaxBatch = link.MaxBatch // ranges in one Fetch
	MaxRange = link.MaxRange // bytes in one Range
	MaxIndex = link.MaxIndex // bytes in one index
)

// Compression says how a node encodes what it serves. Every node can decode every kind.
type Compression string

// The kinds of compression. With each, data that does not shrink goes as it is.
const (
	Auto Compression = "auto" // whichever of the others is measured to be fastest
	None Compression = "none"
	S2   Compression = "s2"
	Zstd Compression = "zstd"
)

// AllCompressions returns every Compression, the default first.
func AllCompressions() []Compression { return []Compression{Auto, None, S2, Zstd} }

// BlobID names a byte sequence in a Store.
type BlobID uint64

// Range is a part of a blob.
type Range struct {
	Blob   BlobID
	Offset int64
	Length int
}

// Extent says where a Range's bytes are: in Bytes, or else in File or else in Reader, at Offset.
type Extent struct {
	// Bytes must not change while a peer may be fetching it. It must not be a mapping of a file either, because other
	// goroutines read it, and a fault there cannot be caught.
	Bytes []byte
	// File may be shared, as its position is neither used nor moved.
	File *os.File
	// Reader suits direct I/O. It is read in whole pages of 4096 bytes into page-aligned memory, 1 MiB at a time if
	// the node has the memory, while the piece before is sent. Small ranges are read concurrently.
	// It may fall short, or fail, past the range's end.
	Reader io.ReaderAt
	Offset int64
	// Raw sends Bytes or File without compression, and keeps them out of the samples by which a codec is chosen.
	Raw bool
}

// Store is what a node serves. Its methods are called concurrently.
type Store interface {
	// Index returns an opaque description of a group, of at most MaxIndex bytes.
	Index(group uint32) ([]byte, error)
	// Open must refuse a range that is not wholly inside a blob.
	Open(Range) (Extent, error)
}

// StoreError says that a peer was reached but could not serve a blob, or an
// index, in which case Blob is 0.
type StoreError struct {
	Blob    BlobID
	Message string
}

func (e *StoreError) Error() string { return fmt.Sprintf("blob %d: %s", e.Blob, e.Message) }

// Options configures a Node. Only Token is required.
type Options struct {
	Listen      string // host:port; by default a free port of every interface
	Token       string // the secret that all nodes share, of at least 16 characters
	Transport   Transport
	Compression Compression
	Store       Store // nil serves nothing
	// Memory bounds the node's connections, windows, buffers and codecs, in both
	// directions. The default is 64 MiB, and less than 8 MB counts as 8 MB.
	Memory     int64
	Peers      int   // how many nodes this one expects to fetch from, and to serve
	Threads    int   // by default GOMAXPROCS
	LinkSpeed  int64 // of all the host's links together, in bits per second; 0 if it is not known
	RecordSize int   // the width of the records in the blobs, which helps compression; 0 if they have none
	// IdleTimeout is how long a peer may stall without failing a call: 30 s by default.
	IdleTimeout time.Duration
	// MaxSockets caps the node's descriptors: by default a quarter of the
	// process's limit. Less than 4 counts as 4.
	MaxSockets int
	Warn       func(string) // receives hints about the host's settings
}

// optionNames makes errors name the fields of Options in place of the flags of dsort.
var optionNames = optionname.Map{"--transport": "Transport"}

func (o Options) withDefaults() (Options, error) {
	o.Listen = cmp.Or(o.Listen, ":0")
	o.Transport = cmp.Or(o.Transport, QUIC)
	o.Compression = cmp.Or(o.Compression, Auto)
	o.Memory = cmp.Or(o.Memory, 64<<20)
	o.Threads = cmp.Or(o.Threads, runtime.GOMAXPROCS(0))
	o.IdleTimeout = cmp.Or(o.IdleTimeout, 30*time.Second)
	o.MaxSockets = cmp.Or(o.MaxSockets, descriptorLimit()/4)
	if o.Warn == nil {
		o.Warn = func(string) {}
	}
	if o.Store == nil {
		o.Store = emptyStore{}
	}
	if err := auth.Token(o.Token).Check(); err != nil {
		return o, err
	}
	switch {
	case !slices.Contains(AllTransports(), o.Transport):
		return o, fmt.Errorf("unknown Transport %q: use one of %q", o.Transport, AllTransports())
	case !slices.Contains(AllCompressions(), o.Compression):
		return o, fmt.Errorf("unknown Compression %q: use one of %q", o.Compression, AllCompressions())
	case min(o.Memory, o.LinkSpeed) < 0 || o.IdleTimeout < 0 || min(o.Peers, o.Threads, o.RecordSize, o.MaxSockets) < 0:
		return o, errors.New("sizes, counts and timeouts must not be negative")
	}
	return o, nil
}

func (o Options) policy(coders int) codec.Policy {
	return codec.Policy{
		Raw:    o.Compression == Auto || o.Compression == None,
		S2:     o.Compression == Auto || o.Compression == S2,
		Zstd:   o.Compression == Auto || o.Compression == Zstd,
		Stride: o.RecordSize,
		Cores:  min(coders, o.Threads/2),
	}
}

type emptyStore struct{}

var errNoStore = errors.New("this node serves nothing")

func (emptyStore) Index(uint32) ([]byte, error) { return nil, errNoStore }
func (emptyStore) Open(Range) (Extent, error)   { return Extent{}, errNoStore }
