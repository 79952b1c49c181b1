package text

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

// Compression is the format of an input file, which only its name tells.
type Compression string

// The formats.
const (
	Uncompressed Compression = ""
	Gzip         Compression = "gzip"
	Zstd         Compression = "zstd"
)

// CompressionOf returns the format that a file's name stands for.
func CompressionOf(path string) Compression {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".gz":
		return Gzip
	case ".zst":
		return Zstd
	}
	return Uncompressed
}

// Decoder decompresses a task's files, one after another, in the same memory.
type Decoder struct {
	Encoding  Encoding
	MaxWindow uint64 // the most that a zstd frame may refer back

	gzip gzip.Reader
	zstd *zstd.Decoder // with one thread it starts no goroutine, and so needs no Close
	// window is what the first frame of the latest zstd file needs.
	window uint64
}

// open returns the text of a compressed file as UTF-8 with no byte order mark.
func (d *Decoder) open(format Compression, file io.Reader) (io.Reader, error) {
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
	encoding, mark := d.Encoding.orMarked(head[:n])
	return encoding.decode(io.MultiReader(bytes.NewReader(head[len(mark):n]), raw), int64(len(mark))), nil
}

func (d *Decoder) decompress(format Compression, file *bufio.Reader) (_ io.Reader, err error) {
	if format == Gzip {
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
		zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(d.MaxWindow))
	return d.zstd, err
}

// explain says what a failure to decompress means to the user.
func (d *Decoder) explain(format Compression, err error) error {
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

func (d *Decoder) windowError() error {
	window := d.window
	problem := fmt.Sprintf("the zstd data needs a window of %s, and a task has room for %s",
		humanize.IBytes(window), humanize.IBytes(d.MaxWindow))
	if window <= d.MaxWindow { // a later frame needs more than the first
		window = 2 * d.MaxWindow
		problem = "the zstd data needs a window of over " + humanize.IBytes(d.MaxWindow)
	}
	return &LimitError{problem: problem, Window: window}
}

// readerFunc is a function as an io.Reader.
type readerFunc func(p []byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
