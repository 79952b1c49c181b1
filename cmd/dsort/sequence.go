package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/cli"
	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/data/stream"
)

// sequence is what validate reads, in order.
type sequence struct {
	parts []sequencePart
	dirs  []string // the directories that were named
	notes []string
	// partial is set if the first partitions of a result are missing, and says so.
	partial error
	// audience is who may read all of the parts.
	audience disk.Audience
}

type sequencePart struct {
	input.File
	stream bool
}

func listSequence(files disk.FS, args []string) (s sequence, _ error) {
	var paths []string
	for _, arg := range args {
		path, err := dropFileOptions(arg)
		if err != nil {
			return s, err
		}
		if stream.IsStdin(path) && slices.ContainsFunc(paths, stream.IsStdin) {
			return s, cli.Usagef("standard input can be read only once; name it once")
		}
		if isDirectory(path) {
			s.dirs = append(s.dirs, path)
		}
		paths = append(paths, path)
	}
	// Only a list of them all finds a file that is reached twice.
	stored := slices.DeleteFunc(slices.Clone(paths), stream.IsInput)
	listing, err := input.List(files, stored)
	if err != nil {
		return s, err
	}
	s.audience = listing.Audience
	if slices.ContainsFunc(paths, stream.IsStdin) {
		s.audience = s.audience.Join(disk.StdinAudience())
	}
	if listing.Skipped > 0 {
		s.notes = append(s.notes, fmt.Sprintf("dot files and markers skipped: %d", listing.Skipped))
	}
	if len(stored) == len(paths) {
		s.addFiles(listing.Files)
	} else if err := s.addAroundStreams(files, paths); err != nil {
		return s, err
	}
	return s, s.orderPartitions()
}

func (s *sequence) addFiles(files []input.File) {
	for _, file := range files {
		s.parts = append(s.parts, sequencePart{File: file})
	}
}

// addAroundStreams adds the streams among the paths, and the files between them.
func (s *sequence) addAroundStreams(files disk.FS, paths []string) error {
	for {
		end := slices.IndexFunc(paths, stream.IsInput)
		if end < 0 {
			end = len(paths)
		}
		listing, err := input.List(files, paths[:end])
		s.addFiles(listing.Files)
		if err != nil || end == len(paths) {
			return err
		}
		s.parts = append(s.parts, sequencePart{File: input.File{Path: paths[end]}, stream: true})
		paths = paths[end+1:]
	}
}

// orderPartitions puts partitions in number order among themselves. Other files keep their places.
func (s *sequence) orderPartitions() error {
	type partition struct {
		sequencePart
		number uint64
	}
	var partitions []partition
	var places []int
	for i, part := range s.parts {
		digits, ok := strings.CutPrefix(filepath.Base(part.Path), "partition.")
		if number, err := strconv.ParseUint(digits, 10, 63); ok && err == nil {
			partitions, places = append(partitions, partition{part, number}), append(places, i)
		}
	}
	slices.SortStableFunc(partitions, func(a, b partition) int { return cmp.Compare(a.number, b.number) })
	for i, p := range partitions {
		s.parts[places[i]] = p.sequencePart
		switch prev := partitions[max(i-1, 0)]; {
		case i == 0 && p.number > 0:
			s.partial = fmt.Errorf("the partitions start at %s, not at 0, so this is part of a result", p.Path)
		case i > 0 && p.number == prev.number:
			return fmt.Errorf("%s and %s have the same number; name the partitions of one job only", prev.Path, p.Path)
		case p.number > prev.number+1:
			return fmt.Errorf("partition.%06d is missing between %s and %s; name every directory of the job's output",
				prev.number+1, prev.Path, p.Path)
		}
	}
	return nil
}

// bytes returns the size of the sequence, or 0 if that is not known.
func (s sequence) bytes() (total int64) {
	for _, part := range s.parts {
		if part.stream {
			return 0
		}
		total += part.Size
	}
	return total
}

// checkOutput refuses a summary file that would replace an input, or be read as one the next time.
func (s sequence) checkOutput(path string) error {
	if path == "" {
		return nil
	}
	out, err := os.Stat(path)
	if stream.IsStdout(path) {
		out, err = os.Stdout.Stat()
	}
	if err == nil && out.Mode().IsRegular() {
		for _, part := range s.parts {
			info, err := os.Stat(part.Path)
			if stream.IsStdin(part.Path) {
				info, err = os.Stdin.Stat()
			}
			if err == nil && os.SameFile(info, out) {
				return fmt.Errorf("the summary %s would overwrite the input %s; give -o another name", path, part.Path)
			}
		}
	}
	if stream.IsOutput(path) {
		return nil
	}
	return output.CheckApart(path, s.dirs, nil)
}

// validate reads streams one by one, and the files between them together.
func (s sequence) validate(ctx context.Context, opts gensort.ValidateOptions) (gensort.Summary, error) {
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

func (s sequence) combineSummaries(format gensort.Format) (gensort.Summary, error) {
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
