package resultfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFileBytes leaves room for millions of tasks.
const maxFileBytes = 1_000_000_000

var (
	errTooLarge = errors.New("is larger than 1 GB, the most that a result file may be; name the file that --json wrote")
	errForeign  = errors.New("is not a dsort result file; name the file that --json wrote")
	errHollow   = errors.New("is damaged: it has far too many entries for its size; run the job again with --json")
)

// boundedFile refuses a file that is nearly all empty entries, which the size limit alone would let through: {} and
// null each take hundreds of bytes once they are decoded. The files that dsort writes are far sparser than the bound.
type boundedFile struct{ file *File }

const spareEntries, bytesPerEntry = 400_000, 32

func (b boundedFile) UnmarshalJSON(data []byte) error {
	if bytes.Count(data, []byte("{"))+bytes.Count(data, []byte("null")) > spareEntries+len(data)/bytesPerEntry {
		return errHollow
	}
	return json.Unmarshal(data, b.file)
}

// Read reads the result file at path, or from stdin if path is "-". The file has at least one trial.
// It is as it was stored; package migrate fills in what an earlier release left out.
func Read(path string, stdin io.Reader) (File, error) {
	if path == "-" {
		return Decode("standard input", stdin)
	}
	file, err := os.Open(path)
	if err != nil {
		return File{}, fmt.Errorf("cannot read the result file %s: %w", path, cause(err))
	}
	defer file.Close() //nolint:errcheck // only read
	if info, err := file.Stat(); err == nil && info.Size() > maxFileBytes {
		return File{}, fmt.Errorf("%s %w", path, errTooLarge)
	}
	return Decode(path, file)
}

// Decode is Read for a stream, which errors call by the given name.
func Decode(name string, r io.Reader) (File, error) {
	f, err := decode(r, maxFileBytes)
	if err != nil {
		return File{}, fmt.Errorf("%s %w", name, err)
	}
	f.Name = name
	return f, nil
}

// ErrNoTrials is the error for a result file without trials, as --against writes if the other build fails first.
var ErrNoTrials = errors.New("holds no trials")

// decode returns errors that complete a sentence which starts with the file's name.
func decode(r io.Reader, limit int64) (File, error) {
	limited := &io.LimitedReader{R: r, N: limit + 1}
	decoder := json.NewDecoder(transform.NewReader(limited, unicode.BOMOverride(transform.Nop)))
	var f File
	err := decoder.Decode(&boundedFile{&f})
	syntaxErr, _ := errors.AsType[*json.SyntaxError](err)
	typeErr, _ := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case limited.N == 0:
		return f, errTooLarge
	case errors.Is(err, errHollow):
		return f, err
	case errors.Is(err, io.EOF):
		return f, errors.New("is empty; run the job again with --json")
	case errors.Is(err, io.ErrUnexpectedEOF):
		return f, errors.New("is cut short; copy it again, or run the job again with --json")
	case syntaxErr != nil:
		return f, fmt.Errorf("is not a dsort result file, or is damaged: no valid JSON at byte %d", syntaxErr.Offset)
	case err != nil && typeErr == nil:
		return f, fmt.Errorf("cannot be read: %w", cause(err))
	case f.Schema > Schema:
		return f, fmt.Errorf("has schema %d, but this dsort reads only up to %d; install a newer dsort",
			f.Schema, Schema)
	case f.Schema < 1:
		return f, errForeign
	case typeErr != nil:
		return f, fmt.Errorf("is damaged: %s cannot be a JSON %s", typeErr.Field, typeErr.Value)
	case f.Trials == nil:
		return f, errForeign
	case len(f.Trials) == 0 && f.Against != nil && f.Against.Gate != nil:
		return f, fmt.Errorf("%w: %s", ErrNoTrials, strings.Join(f.Against.Gate.Reasons, "; "))
	case len(f.Trials) == 0:
		return f, ErrNoTrials
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return f, errors.New("has more after its result; keep each result in a file of its own")
	}
	return f, nil
}

// cause drops the path from err, which the caller names itself.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
