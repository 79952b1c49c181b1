package mrjob

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// compression is the format of an input file, which only its name tells.
type compression string

const (
	uncompressed compression = ""
	gzipped      compression = "gzip"
	zstandard    compression = "zstd"
)

func compressionOf(path string) compression {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".gz":
		return gzipped
	case ".zst":
		return zstandard
	}
	return uncompressed
}

var errNotText = errors.New("the file holds NUL characters, so it is not text; " +
	"save it as UTF-8, end its name in .gz or .zst if it is compressed so, or leave it out")

// decoder decompresses a task's files, one after another, in the same memory.
type decoder struct {
	maxWindow uint64
	gzip      gzip.Reader
	zstd      *zstd.Decoder // with one thread it starts no goroutine, and so needs no Close
}

// open returns the text of a compressed file as UTF-8 with no byte order mark.
func (d *decoder) open(format compression, file io.Reader) (text io.Reader, err error) {
	file = bufio.NewReaderSize(file, 32<<10)
	switch {
	case format == gzipped:
		text, err = &d.gzip, d.gzip.Reset(file)
	case d.zstd == nil:
		d.zstd, err = zstd.NewReader(file,
			zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(d.maxWindow))
		text = d.zstd
	default:
		text, err = d.zstd, d.zstd.Reset(file)
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return transform.NewReader(text, unicode.BOMOverride(transform.Nop)), err
}

// explain says what a failure to decompress means to the user.
func (d *decoder) explain(format compression, err error) error {
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("the %s data is cut short; copy the file again", format)
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return fmt.Errorf("the zstd data needs a window of over %s; raise --memory, or lower --threads",
			humanize.IBytes(d.maxWindow))
	}
	return fmt.Errorf("the file is damaged, or is not the %s that its name says (%w); copy it again, or rename it",
		format, err)
}

// readerFunc is a function as an io.Reader.
type readerFunc func(p []byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// refuseNUL returns a reader that fails with errNotText at a NUL.
func refuseNUL(text io.Reader) io.Reader {
	return readerFunc(func(p []byte) (int, error) {
		n, err := text.Read(p)
		if bytes.IndexByte(p[:n], 0) >= 0 {
			return 0, errNotText
		}
		return n, err
	})
}
