// Package validation checks several inputs as one sequence of records, on this host or across a cluster.
package validation

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/stream"
)

// Sequence is the files and streams to validate, in order.
type Sequence struct {
	// Skipped counts the dot files and markers that were left out of directories.
	Skipped int
	// Partial is set if the first partitions of a result are missing, and says so.
	Partial error
	// Gap is set if the numbers of Hadoop's or Spark's part files leave one out, and says so.
	Gap error
	// Audience is who may read all of the parts.
	Audience disk.Audience

	parts []sequencePart
}

type sequencePart struct {
	input.File
	stream bool
}

// List returns the sequence of the given files, directories and streams. It refuses a gap among partitions.
func List(files disk.FS, paths []string) (s Sequence, _ error) {
	// The stored paths are listed together, since only that finds a file which is reached twice.
	stored := slices.DeleteFunc(slices.Clone(paths), stream.IsInput)
	listing, err := input.List(files, stored)
	if err != nil {
		return s, err
	}
	s.Skipped = listing.Skipped
	s.Audience = listing.Audience
	if slices.ContainsFunc(paths, stream.IsStdin) {
		s.Audience = s.Audience.Join(disk.StdinAudience())
	}
	if len(stored) == len(paths) {
		s.addFiles(listing.Files)
		return s, s.orderPartitions()
	}
	// That listing does not say where the streams belong among the files.
	for _, path := range paths {
		if stream.IsInput(path) {
			s.parts = append(s.parts, sequencePart{File: input.File{Path: path}, stream: true})
			continue
		}
		if listing, err = input.List(files, []string{path}); err != nil {
			return s, err
		}
		s.addFiles(listing.Files)
	}
	return s, s.orderPartitions()
}

func (s *Sequence) addFiles(files []input.File) {
	for _, file := range files {
		s.parts = append(s.parts, sequencePart{File: file})
	}
}

// Len returns the number of files and streams.
func (s Sequence) Len() int { return len(s.parts) }

func (s *Sequence) orderPartitions() (err error) {
	pathOf := func(part sequencePart) string { return part.Path }
	s.Gap = findGap(s.parts, pathOf)
	s.Partial, err = orderPartitions(s.parts, pathOf)
	return err
}

// orderPartitions puts partitions in number order among themselves. Other files keep their places. It refuses a gap,
// and returns Sequence.Partial.
func orderPartitions[File any](files []File, pathOf func(File) string) (partial, _ error) {
	type partition struct {
		file   File
		path   string
		number uint64
	}
	var partitions []partition
	var places []int
	for i, file := range files {
		path := pathOf(file)
		digits, ok := strings.CutPrefix(filepath.Base(path), "partition.")
		if number, err := strconv.ParseUint(digits, 10, 63); ok && err == nil {
			partitions = append(partitions, partition{file, path, number})
			places = append(places, i)
		}
	}
	slices.SortStableFunc(partitions, func(a, b partition) int { return cmp.Compare(a.number, b.number) })
	for i, p := range partitions {
		files[places[i]] = p.file
		switch prev := partitions[max(i-1, 0)]; {
		case i == 0 && p.number > 0:
			partial = fmt.Errorf("the partitions start at %s, not at 0, so this is part of a result", p.path)
		case i > 0 && p.number == prev.number:
			return nil, fmt.Errorf("%s and %s have the same number; name the partitions of one job only",
				prev.path, p.path)
		case p.number > prev.number+1:
			return nil, fmt.Errorf(
				"partition.%06d is missing between %s and %s; name every directory of the job's output",
				prev.number+1, prev.path, p.path)
		}
	}
	return partial, nil
}

var partName = regexp.MustCompile(`^part-(?:[mr]-)?(\d{5,9})(?:\D|$)`)

// findGap returns Sequence.Gap. That is no proof of a loss, since Spark writes no file for an empty partition.
func findGap[File any](files []File, pathOf func(File) string) error {
	var numbers []int
	for _, file := range files {
		if found := partName.FindStringSubmatch(filepath.Base(pathOf(file))); found != nil {
			number, _ := strconv.Atoi(found[1]) // the pattern allows only digits
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	for i := 1; i < len(numbers); i++ {
		if numbers[i] > numbers[i-1]+1 {
			return fmt.Errorf("no part file has the number %d; unless that part was empty, a host or a directory is "+
				"missing, which --records or --checksum would show", numbers[i-1]+1)
		}
	}
	return nil
}

// Bytes returns the size of the sequence, or 0 if that is not known.
func (s Sequence) Bytes() (total int64) {
	for _, part := range s.parts {
		if part.stream {
			return 0
		}
		total += part.Size
	}
	return total
}

// PlaceOf returns where the record with an index is, or nil if it lies in a stream or after one.
func (s Sequence) PlaceOf(index, recordSize int64) *Place {
	for _, part := range s.parts {
		if part.stream {
			break
		}
		if index < part.Size/recordSize {
			return &Place{File: part.Path, Record: index}
		}
		index -= part.Size / recordSize
	}
	return nil
}

// Validate summarises the records. It reads streams one by one, and the files between them together.
func (s Sequence) Validate(ctx context.Context, opts gensort.ValidateOptions) (gensort.Summary, error) {
	total := gensort.Summary{Format: opts.Format}
	for parts := s.parts; len(parts) > 0; {
		var paths []string
		for ; len(parts) > 0 && !parts[0].stream; parts = parts[1:] {
			paths = append(paths, parts[0].Path)
		}
		var summary gensort.Summary
		var err error
		if len(paths) > 0 {
			summary, err = gensort.ValidateFiles(ctx, paths, opts)
		} else {
			err = parts[0].read(func(r io.Reader) error {
				summary, err = gensort.Validate(ctx, r, opts)
				return err
			})
			parts = parts[1:]
		}
		if err == nil {
			err = total.Append(summary)
		}
		if err != nil {
			return total, err
		}
	}
	return total, nil
}

// JoinSummaries reads the parts as stored summaries, and returns the summary of all their records.
func (s Sequence) JoinSummaries(format gensort.Format) (gensort.Summary, error) {
	total := gensort.Summary{Format: format}
	for _, part := range s.parts {
		err := part.read(func(r io.Reader) error { return appendSummaries(&total, bufio.NewReader(r)) })
		if err != nil {
			return total, err
		}
	}
	return total, nil
}

func appendSummaries(total *gensort.Summary, r io.Reader) error {
	const advice = "-s reads the files that -o wrote, not records"
	data := make([]byte, gensort.SummarySize)
	for offset := 0; ; offset += len(data) {
		switch n, err := io.ReadFull(r, data); {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, io.ErrUnexpectedEOF):
			return fmt.Errorf("partial partition summary found at end: %d of %d bytes; %s", n, len(data), advice)
		case err != nil:
			return err
		}
		next := gensort.Summary{Format: total.Format}
		if err := next.UnmarshalBinary(data); err != nil {
			return fmt.Errorf("no valid summary at byte %d (%w); %s", offset, err, advice)
		}
		if err := total.Append(next); err != nil {
			return err
		}
	}
}

// read passes the part's bytes to use, and names the part in its error.
func (p sequencePart) read(use func(io.Reader) error) error {
	name := p.Path
	if stream.IsStdin(name) {
		name = "standard input"
	}
	named := func(r io.Reader) error {
		if err := use(r); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return nil
	}
	if p.IsObject() {
		return p.ReadWhole(disk.FS{}, named)
	}
	return stream.Read(p.Path, named)
}
