package mrjob

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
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

// decoder decompresses a task's files, one after another, in the same memory.
type decoder struct {
	encoding  Encoding
	maxWindow uint64
	gzip      gzip.Reader
	zstd      *zstd.Decoder // with one thread it starts no goroutine, and so needs no Close
	// window is what the first frame of the latest zstd file needs.
	window uint64
}

// open returns the text of a compressed file as UTF-8 with no byte order mark.
func (d *decoder) open(format compression, file io.Reader) (io.Reader, error) {
	raw, err := d.decompress(format, bufio.NewReaderSize(file, 32<<10))
	if errors.Is(err, io.EOF) {
		return nil, io.ErrUnexpectedEOF
	} else if err != nil {
		return nil, err
	}
	head := make([]byte, longestMark)
	n, err := filling{raw}.Read(head)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	encoding, mark := d.encoding.orMarked(head[:n])
	return encoding.decode(io.MultiReader(bytes.NewReader(head[len(mark):n]), raw), int64(len(mark))), nil
}

func (d *decoder) decompress(format compression, file *bufio.Reader) (_ io.Reader, err error) {
	if format == gzipped {
		return &d.gzip, d.gzip.Reset(file)
	}
	// The decompressor reports a header that is cut short or damaged.
	var header zstd.Header
	start, _ := file.Peek(zstd.HeaderMaxSize)
	_ = header.Decode(start)
	d.window = cmp.Or(header.WindowSize, header.FrameContentSize)
	if d.zstd != nil {
		return d.zstd, d.zstd.Reset(file)
	}
	d.zstd, err = zstd.NewReader(file,
		zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(d.maxWindow))
	return d.zstd, err
}

// explain says what a failure to decompress means to the user.
func (d *decoder) explain(format compression, err error) error {
	if notText, ok := errors.AsType[*notTextError](err); ok {
		notText.decompressed = true
		return notText
	}
	switch {
	case errors.Is(err, errNoByteOrder):
		return err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("the %s data is cut short; copy the file again", format)
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return d.windowError()
	}
	return fmt.Errorf("the file is damaged, or is not the %s that its name says (%w); copy it again, or rename it",
		format, err)
}

func (d *decoder) windowError() error {
	window := d.window
	problem := fmt.Sprintf("the zstd data needs a window of %s, and a task has room for %s",
		humanize.IBytes(window), humanize.IBytes(d.maxWindow))
	if window <= d.maxWindow { // a later frame needs more than the first
		window = 2 * d.maxWindow
		problem = "the zstd data needs a window of over " + humanize.IBytes(d.maxWindow)
	}
	return &memoryError{problem: problem, fits: func(m taskMemory) bool { return m.maxWindow() >= window }}
}

// readerFunc is a function as an io.Reader.
type readerFunc func(p []byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
