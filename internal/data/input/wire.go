package input

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"math"

	"github.com/dsort/dsort/internal/data/disk"
)

// Files is a list of files with a compact encoding, in which a file takes about 20 bytes. After their count, each file
// has the length of the start that its path shares with the one before, the rest of its path, its ETag, and its numbers
// as differences from those of the file before. Numbers are varints, and a text is its length and then its bytes.
type Files []File

// maxSharedStart bounds how much larger a decoded list is than its encoding.
const maxSharedStart = math.MaxUint8

// leastEncodedFile is what a file takes if each of its seven fields has one byte.
const leastEncodedFile = 7

var errBadList = errors.New("malformed list of input files")

// AppendBinary appends the list's encoding.
func (files Files) AppendBinary(data []byte) ([]byte, error) {
	data = binary.AppendVarint(data, int64(len(files)))
	var last File
	for _, f := range files {
		shared := 0
		for shared < min(len(f.Path), len(last.Path), maxSharedStart) && f.Path[shared] == last.Path[shared] {
			shared++
		}
		data = binary.AppendVarint(data, int64(shared))
		for _, text := range [...]string{f.Path[shared:], f.etag} {
			data = append(binary.AppendVarint(data, int64(len(text))), text...)
		}
		data = binary.AppendVarint(data, f.Size-last.Size)
		data = binary.AppendVarint(data, f.ModTime-last.ModTime)
		data = binary.AppendVarint(data, int64(f.Device-last.Device))
		data = binary.AppendVarint(data, int64(f.inode-last.inode))
		last = f
	}
	return data, nil
}

// MarshalBinary returns the list's encoding.
func (files Files) MarshalBinary() ([]byte, error) { return files.AppendBinary(nil) }

// UnmarshalBinary reads a list that another process has made.
func (files *Files) UnmarshalBinary(data []byte) error {
	r := listReader{rest: data}
	list := make(Files, r.count(min(len(data)/leastEncodedFile, MaxFiles)))
	last := File{foreign: true}
	for i := range list {
		start := last.Path[:r.count(min(len(last.Path), maxSharedStart))]
		last.Path = start + string(r.text())
		last.etag = string(r.text())
		last.Size += r.number()
		last.ModTime += r.number()
		last.Device += disk.Device(r.number())
		last.inode += uint64(r.number())
		list[i] = last
	}
	if r.failed || len(r.rest) > 0 {
		return errBadList
	}
	*files = list
	return nil
}

// listReader reads the fields of an encoded list. A malformed one reads as zero, and sets failed.
type listReader struct {
	rest   []byte
	failed bool
}

func (r *listReader) number() int64 {
	value, size := binary.Varint(r.rest)
	r.failed = r.failed || size <= 0
	r.rest = r.rest[max(size, 0):]
	return value
}

// count reads a number from zero to most.
func (r *listReader) count(most int) int {
	value := r.number()
	if value < 0 || value > int64(most) {
		r.failed = true
		return 0
	}
	return int(value)
}

func (r *listReader) text() []byte {
	size := r.count(len(r.rest) - 1)
	if size > len(r.rest) {
		r.failed = true
		return nil
	}
	text := r.rest[:size]
	r.rest = r.rest[size:]
	return text
}

// maxSpeltOut is the longest list that JSON holds as an array, at about 150 bytes for a file.
const maxSpeltOut = 1000

// MarshalJSON returns an array with an object for each file, or for a long list the binary encoding as a string.
func (files Files) MarshalJSON() ([]byte, error) {
	if len(files) <= maxSpeltOut {
		return json.Marshal([]File(files))
	}
	data, err := files.MarshalBinary()
	if err != nil {
		return nil, err
	}
	return json.Marshal(data)
}

// UnmarshalJSON reads both forms. It takes an array of any length.
func (files *Files) UnmarshalJSON(text []byte) error {
	if len(text) == 0 || text[0] != '"' {
		return json.Unmarshal(text, (*[]File)(files))
	}
	var data []byte
	if err := json.Unmarshal(text, &data); err != nil {
		return err
	}
	return files.UnmarshalBinary(data)
}
