package journal

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"runtime"
	"slices"
	"strconv"

	"github.com/dsort/dsort/internal/parallel"
)

// A line is the CRC-32C of a record's JSON in eight hexadecimal digits, a space, and that JSON:
//
//	3f1c09aa {"port":7000}
//
// After each sync comes a line that says so. The lines after the last such line may not have reached the disk whole,
// and the master has not acted on them, so they count up to the first bad one. A bad line before a sync is damage.

const checksumDigits = 8

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func appendLine(lines []byte, r Record) ([]byte, error) {
	text, err := json.Marshal(pack(r))
	if err != nil {
		return lines, err
	}
	return fmt.Appendf(lines, "%0*x %s\n", checksumDigits, crc32.Checksum(text, castagnoli), text), nil
}

var syncedLine, _ = appendLine(nil, Record{Synced: true}) // it always encodes

func parseLine(whole []byte) (r Record, ok bool) {
	if len(whole) < checksumDigits+2 || whole[checksumDigits] != ' ' || whole[len(whole)-1] != '\n' {
		return r, false
	}
	text := whole[checksumDigits+1 : len(whole)-1]
	sum, err := strconv.ParseUint(string(whole[:checksumDigits]), 16, 32)
	var l line
	if err != nil || uint32(sum) != crc32.Checksum(text, castagnoli) || json.Unmarshal(text, &l) != nil {
		return r, false
	}
	migrate(&l.Record)
	return l.unpack()
}

// DamageError says that a journal is not as it was written.
type DamageError struct{ Path, What string }

func (e *DamageError) Error() string {
	return fmt.Sprintf("the journal %s is damaged: %s; put back a copy, or name another --state to give the job up",
		e.Path, e.What)
}

// versionOf reads only what every version of the format starts with. It is zero if the file has no header.
func versionOf(data []byte) int {
	var first struct{ Header struct{ Version int } }
	text, _, _ := bytes.Cut(data, []byte{'\n'})
	if len(text) <= checksumDigits || json.Unmarshal(text[checksumDigits:], &first) != nil {
		return 0
	}
	return first.Header.Version
}

// parse returns the records of a file that count, and their length.
func parse(ctx context.Context, path string, data []byte) (records []Record, length int64, err error) {
	if version := versionOf(data); version > Version {
		return nil, 0, fmt.Errorf("the journal %s has version %d, but this dsort reads only up to %d; "+
			"resume with a newer dsort", path, version, Version)
	}
	lines := slices.Collect(bytes.Lines(data))
	records = make([]Record, len(lines))
	good := make([]bool, len(lines))
	threads := runtime.GOMAXPROCS(0)
	err = parallel.Each(ctx, threads, threads, func(_, part int) error {
		lo, hi := parallel.Share(len(lines), threads, part)
		for i := lo; i < hi; i++ {
			records[i], good[i] = parseLine(lines[i])
		}
		return nil
	})
	count := slices.Index(good, false)
	if count < 0 {
		count = len(lines)
	}
	for _, counted := range lines[:count] {
		length += int64(len(counted))
	}
	// Damage to the end of a line joins the next one to it.
	if err == nil && bytes.Contains(data[length:], syncedLine) {
		err = &DamageError{path, fmt.Sprintf("line %d fails its checksum", count+1)}
	}
	if err == nil && (count == 0 || records[0].Header == nil) {
		err = &DamageError{path, "it does not start like one"}
	}
	return records[:count], length, err
}
