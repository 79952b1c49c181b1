package gensort

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
)

// spread writes parts as files, and says of each that it lies on a device.
func spread(t *testing.T, parts [][]byte, deviceOf func(file int) int) []input.File {
	t.Helper()
	dir := t.TempDir()
	for i, part := range parts {
		if err := os.WriteFile(filepath.Join(dir, fmt.Sprintf("%04d", i)), part, 0o666); err != nil {
			t.Fatal(err)
		}
	}
	listing, err := input.ListInputs([]string{dir})
	if err != nil {
		t.Fatal(err)
	}
	for i := range listing.Files {
		listing.Files[i].Device = disk.Device(deviceOf(i))
	}
	return listing.Files
}

func TestDevicesDoNotChangeTheSummary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 30 {
		// The widest records leave room for few queues, and for no waiting summary.
		format, files := Format{RecordSize: 100}, random.IntN(60)
		if round%15 == 0 {
			format, files = Format{RecordSize: 1 << 20}, 12
		}
		parts, key := make([][]byte, files), byte(20)
		for i := range parts {
			for range random.IntN(3) {
				key += []byte{0, 1, 1, 1, 1, 1, 1, 255}[random.IntN(7+round%2)]
				parts[i] = append(parts[i], bytes.Repeat([]byte{key}, format.RecordSize)...)
			}
		}
		want := Summary{Format: format}
		if err := want.Add(slices.Concat(parts...)); err != nil {
			t.Fatal(err)
		}
		v, err := newValidation(ValidateOptions{Format: format, Threads: round % 3, Raw: true})
		if err != nil {
			t.Fatal(err)
		}
		got, err := v.files(t.Context(), spread(t, parts, func(int) int { return random.IntN(9 - round%9) }))
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("round %d: %v; %d records with the first disorder at %d, want %d and %d",
				round, err, got.Records, got.FirstUnordered, want.Records, want.FirstUnordered)
		}
	}
}

func TestEachDeviceHasAQueue(t *testing.T) {
	var files []input.File
	for _, device := range []disk.Device{7, 7, 3, 7, 5, 3} {
		files = append(files, input.File{Size: 1, Device: device})
	}
	for most, want := range map[int]string{8: "[[2 1] [1 1] [1]] [0 1 0 2 1]", 2: "[[2 2] [1 1]] [0 1 0 1]"} {
		queues, turns := queueByDevice(files, most, false)
		lengths, order := make([][]int, len(queues)), make([]int, len(turns))
		for i, queue := range queues {
			for _, s := range queue.stretches {
				lengths[i] = append(lengths[i], len(s))
			}
		}
		for i, queue := range turns {
			order[i] = slices.Index(queues, queue)
		}
		if got := fmt.Sprint(lengths, order); got != want {
			t.Errorf("at most %d queues: got %s, want %s", most, got, want)
		}
	}
}

func TestColdReadsSummariseEachFile(t *testing.T) {
	for _, size := range []int{7, RecordSize, 1 << 20} {
		dir := t.TempDir()
		made := GenerateOptions{Count: int64(11<<20/size + 1), RecordSize: size}
		checksum, err := GenerateDir(t.Context(), dir, 2, made)
		if err != nil {
			t.Fatal(err)
		}
		opts := ValidateOptions{Format: Format{RecordSize: size, KeySize: 4}, Raw: true}
		warm, err := ValidateFiles(t.Context(), []string{dir}, opts)
		var joined Summary
		files := 0
		opts.Cold = true
		opts.EachFile = func(_ string, s Summary) {
			files++
			err = errors.Join(err, joined.Append(s))
		}
		cold, coldErr := ValidateFiles(t.Context(), []string{dir}, opts)
		if err := errors.Join(err, coldErr); err != nil {
			t.Fatal(err)
		}
		if files != 2 || cold.Checksum != checksum || !reflect.DeepEqual(cold, warm) ||
			!reflect.DeepEqual(joined, warm) {
			t.Errorf("records of %d bytes: %d files have the checksums %v cold and %v joined, want 2 with %v",
				size, files, cold.Checksum, joined.Checksum, checksum)
		}
	}
}
