package input

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"io"
	"slices"
)

// foreign describes data that is not fixed-width records, and says what the user can do about it.
type foreign struct{ kind, advice string }

// knownFormat is a file format that can be told from the first bytes of a file.
type knownFormat struct {
	foreign
	matches func(head []byte) bool
}

const (
	unpackFirst = "unpack it first"
	exportFirst = "export its data as fixed-width records first"
)

// knownFormats each test at least 40 bits, since any of a million files of random records may start with a magic number
// of three or four bytes.
var knownFormats = []knownFormat{
	{foreign{"a gzip file", unpackFirst}, isGzip},
	{foreign{"a zstd file", unpackFirst}, isZstd},
	{foreign{"an lz4 file", unpackFirst}, isLZ4},
	{foreign{"an xz file", unpackFirst}, startsWith("\xfd7zXZ\x00\x00")},
	{foreign{"a bzip2 file", unpackFirst}, all(startsWith("BZh"), hasAt(4, "1AY&SY"))},
	{foreign{"a Snappy file", unpackFirst}, startsWith("\xff\x06\x00\x00sNaPpY", "\xff\x06\x00\x00S2sTwO")},
	{foreign{"a zip file", unpackFirst}, all(startsWith("PK\x03\x04"), hasAt(5, "\x00"), hasAt(9, "\x00"))},
	{foreign{"a 7z file", unpackFirst}, startsWith("7z\xbc\xaf\x27\x1c\x00")},
	{foreign{"a tar file", unpackFirst}, hasAt(257, "ustar\x0000", "ustar  \x00")},
	{foreign{"a NumPy file", "write the bare array with tofile"}, all(startsWith("\x93NUMPY"), contains("'descr'"))},
	{foreign{"a Parquet file", exportFirst}, all(startsWith("PAR1\x15"), hasAt(5, "\x00", "\x02", "\x04", "\x06"))},
	{foreign{"an Arrow file", exportFirst}, startsWith("ARROW1\x00\x00")},
	{foreign{"an Avro file", exportFirst}, all(startsWith("Obj\x01"), contains("avro.schema"))},
	{foreign{"a Hadoop SequenceFile", exportFirst}, all(startsWith("SEQ"), contains("org.apache.hadoop."))},
	{foreign{"an HDF5 file", exportFirst}, startsWith("\x89HDF\r\n\x1a\n")},
	{foreign{"a MATLAB file", exportFirst}, startsWith("MATLAB 5.0 MAT-file", "MATLAB 7.3 MAT-file")},
	{foreign{"a safetensors file", exportFirst}, all(hasAt(4, "\x00\x00\x00\x00{\""), contains(`"dtype"`))},
	{foreign{"an SQLite database", exportFirst}, startsWith("SQLite format 3\x00")},
}

// formatOf returns the known format of data that starts with head, or nil.
func formatOf(head []byte) *foreign {
	for i, format := range knownFormats {
		if format.matches(head) {
			return &knownFormats[i].foreign
		}
	}
	return nil
}

func startsWith(magics ...string) func([]byte) bool { return hasAt(0, magics...) }

// hasAt matches data that has one of the magic strings at an offset.
func hasAt(offset int, magics ...string) func([]byte) bool {
	return func(head []byte) bool {
		rest := head[min(offset, len(head)):]
		return slices.ContainsFunc(magics, func(magic string) bool { return bytes.HasPrefix(rest, []byte(magic)) })
	}
}

func contains(text string) func([]byte) bool {
	return func(head []byte) bool { return bytes.Contains(head, []byte(text)) }
}

func all(tests ...func([]byte) bool) func([]byte) bool {
	return func(head []byte) bool {
		return !slices.ContainsFunc(tests, func(test func([]byte) bool) bool { return !test(head) })
	}
}

// isGzip checks the header (RFC 1952), and then that the data inflates as far as head goes.
func isGzip(head []byte) bool {
	const headerSize, reservedFlags, lastSystem, unknownSystem = 10, 0xe0, 19, 255
	if len(head) < headerSize || !bytes.HasPrefix(head, []byte("\x1f\x8b\x08")) {
		return false
	}
	flags, extraFlags, system := head[3], head[8], head[9]
	if flags&reservedFlags != 0 || extraFlags&^6 != 0 || system > lastSystem && system != unknownSystem {
		return false
	}
	inflated, err := gzip.NewReader(bytes.NewReader(head))
	if err != nil {
		return false
	}
	inflated.Multistream(false)
	size, err := io.Copy(io.Discard, inflated)
	return err == nil || size > 0 && errors.Is(err, io.ErrUnexpectedEOF)
}

// isZstd checks the header of the first frame and of its first block (RFC 8878).
func isZstd(head []byte) bool {
	const (
		descriptorAt, longestHeader = 4, 17
		singleSegment               = 0x20
		unusedAndDictionary         = 0x1b
		reservedBlockType           = 3
		largestBlock                = 128 << 10
	)
	if bytes.HasPrefix(head, []byte("\x50\x2a\x4d\x18\x04\x00\x00\x00")) { // pzstd starts with a skippable frame
		return true
	}
	if len(head) < longestHeader+1 || !bytes.HasPrefix(head, []byte("\x28\xb5\x2f\xfd")) {
		return false
	}
	descriptor := head[descriptorAt]
	// The window's size and the content's size lie between the descriptor and the block.
	between := [...]int{1, 3, 5, 9}[descriptor>>6]
	if descriptor&singleSegment != 0 {
		between = [...]int{1, 2, 4, 8}[descriptor>>6]
	}
	block := binary.LittleEndian.Uint32(head[descriptorAt+1+between:]) & (1<<24 - 1)
	return descriptor&unusedAndDictionary == 0 && block>>1&3 != reservedBlockType && block>>3 <= largestBlock
}

// isLZ4 checks a frame's version, its reserved bits and its block size.
func isLZ4(head []byte) bool {
	return len(head) > 5 && bytes.HasPrefix(head, []byte("\x04\x22\x4d\x18")) &&
		head[4]&0xc2 == 0x40 && head[5]&0xcf == 0x40
}
