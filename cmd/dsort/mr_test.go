package main

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/klauspost/compress/zstd"
)

// awkwardTexts returns documents by name.
func awkwardTexts() map[string]string {
	random, letters := rand.New(rand.NewPCG(1, 2)), []rune("abcdeABéßжש語𐐀")
	prose := func(words int, separators ...string) string {
		var text strings.Builder
		for range words {
			for range 1 + random.IntN(1+random.IntN(12)) {
				text.WriteRune(letters[random.IntN(len(letters))])
			}
			text.WriteString(separators[random.IntN(len(separators))])
		}
		return text.String()
	}
	return map[string]string{
		"windows.txt":       "\ufeff" + prose(5000, " ", ", ", "\r\n"),
		"./unended":         prose(5000, " ", "\n") + "last",
		"books/empty":       "",
		"invalid":           prose(5000, "\xff", "\xe2\x82", "\x01", "\n"),
		"books/a b/oneline": prose(60_000, " ", "、", "42"),
		"books/long-word":   "a " + strings.Repeat("é", 200_000) + " b\n",
	}
}

func sequentially(texts map[string]string) map[string][]string {
	counts, documents := map[string]int{}, map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		for word := range strings.FieldsFuncSeq(texts[name], func(r rune) bool { return !unicode.IsLetter(r) }) {
			counts[word]++
			if !slices.Contains(documents[word], name) {
				documents[word] = append(documents[word], name)
			}
		}
	}
	lines := map[string][]string{}
	for _, word := range slices.Sorted(maps.Keys(counts)) {
		lines["wc"] = append(lines["wc"], fmt.Sprintf("%s %d\n", word, counts[word]))
		in := documents[word]
		lines["indexer"] = append(lines["indexer"], fmt.Sprintf("%s %d %s\n", word, len(in), strings.Join(in, ",")))
	}
	return lines
}

func TestBuiltInJobsEqualASequentialProgram(t *testing.T) {
	dir, texts := t.TempDir(), awkwardTexts()
	for name, text := range texts {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	withInvalid := sequentially(texts)
	delete(texts, "invalid")
	for job, want := range sequentially(texts) {
		for _, flags := range []string{
			"--reducers=1",
			"--reducers=3 --memory=64MB --split-size=500B", // more runs than one merge can read
			"--reducers=5 --workers=2 --split-size=20kB",
			"--reducers=2 --workers=3 --transport=tcp --compress=zstd",
			"--reducers=2 --workers=2 --split-size=20kB --encoding=binary invalid",
		} {
			t.Run(job+" "+flags, func(t *testing.T) {
				out := t.TempDir()
				args := []string{"mr", job, "windows.txt", "books", "./unended", "-o", out}
				cmd := exec.CommandContext(t.Context(), "dsort", append(args, strings.Fields(flags)...)...)
				cmd.Dir, cmd.Env = dir, append(os.Environ(), "GORACE=atexit_sleep_ms=0")
				if said, err := cmd.CombinedOutput(); err != nil {
					t.Fatalf("%v\n%s", err, said)
				}
				want := want
				if strings.HasSuffix(flags, "invalid") {
					want = withInvalid[job]
				}
				if got := sortedFilesIn(t, out); !slices.Equal(got, want) {
					t.Errorf("the %d lines are not the %d of the sequential program", len(got), len(want))
				}
			})
		}
	}
}

// mrDir is a working directory for jobs that write to out.
type mrDir struct {
	*testing.T
	path string
}

func newMrDir(t *testing.T, files map[string]string) mrDir {
	t.Parallel()
	d := mrDir{t, t.TempDir()}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(d.path, name), []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	return d
}

// run returns what a job says, and checks its exit status.
func (d mrDir) run(status int, args ...string) string {
	d.Helper()
	cmd := exec.CommandContext(d.Context(), "dsort", append(append([]string{"mr"}, args...), "-o=out", "--no-sync")...)
	cmd.Dir, cmd.Env = d.path, append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	said, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != status {
		d.Fatalf("%q: got %v, want exit status %d\n%s", args, err, status, said)
	}
	return string(said)
}

// wantOutput compares with what cat out/* prints, and returns the names of those files.
func (d mrDir) wantOutput(want string) (names []string) {
	d.Helper()
	entries, err := os.ReadDir(filepath.Join(d.path, "out"))
	var got []byte
	for _, entry := range entries {
		text, readErr := os.ReadFile(filepath.Join(d.path, "out", entry.Name()))
		err = errors.Join(err, readErr)
		got = append(got, text...)
		names = append(names, entry.Name())
	}
	if err != nil || string(got) != want {
		d.Fatalf("the output is %q, want %q; %v", got, want, err)
	}
	return names
}

func TestTextInAnotherEncodingIsRefusedUntilThatIsNamed(t *testing.T) {
	d := newMrDir(t, map[string]string{"t.txt": "a\na\ncaf\xe9 na\xef\xadve\n"})
	said := d.run(1, "wc", "t.txt", "--split-size=2B", "--state=state")
	if !regexp.MustCompile(`t\.txt.*invalid UTF-8 at offset 7;.*--encoding`).MatchString(said) {
		t.Errorf("the job said %s", said)
	}
	if said := d.run(1, "wc", "t.txt", "--encoding=ascii"); !strings.Contains(said, "invalid US-ASCII at offset 7;") {
		t.Errorf("the job said %s", said)
	}
	d.run(2, "wc", "t.txt", "--encoding=klingon")
	d.run(0, "wc", "t.txt", "--encoding=latin1", "--split-size=2B", "--state=state", "--reducers=1", "--workers=1")
	d.wantOutput("a 2\ncafé 1\nnaïve 1\n")
}

func TestNameOrderIsKeyOrderAndForceReplacesAnyPadding(t *testing.T) {
	var text, counts string
	for letter := 'a'; letter <= 'z'; letter++ {
		text += string(letter) + "\n"
		counts += string(letter) + " 1\n"
	}
	d := newMrDir(t, map[string]string{"in": text})
	d.run(0, "wc", "in", "--reducers=12")
	d.run(0, "wc", "in", "--reducers=11", "--total-order", "--force", "--workers=2")
	if names := d.wantOutput(counts); len(names) != 11 || names[0] != "mr-out-00" {
		t.Errorf("the files are %q", names)
	}
	if said := d.run(1, "wc", "in", "--reducers=1"); !strings.Contains(said, "mr-out-00 is left from an earlier job") {
		t.Errorf("the job said %s", said)
	}
	d.run(0, "wc", "in", "--reducers=10", "--total-order", "--force")
	if names := d.wantOutput(counts); len(names) != 10 || names[0] != "mr-out-0" {
		t.Errorf("the files are %q", names)
	}
}

func TestTheIndexQuotesNamesThatCouldBeMisread(t *testing.T) {
	files := map[string]string{"a": "x", "a,b": "x", "b c": "x", "d\ne": "x", `"f"`: "x", "g ": "x", `h\i`: "x"}
	d := newMrDir(t, files)
	d.run(0, append([]string{"indexer", "--reducers=1"}, slices.Collect(maps.Keys(files))...)...)
	d.wantOutput(`x 7 "\"f\"",a,"a,b",b c,"d\ne","g ",h\i` + "\n")
}

func TestAJobResumesWithTheMemoryThatItAsksFor(t *testing.T) {
	var packed bytes.Buffer
	w, err := zstd.NewWriter(&packed, zstd.WithWindowSize(32<<20), zstd.WithEncoderConcurrency(1))
	if err != nil {
		t.Fatal(err)
	}
	_, err = w.Write([]byte(strings.Repeat("red green\n", 20_000)))
	if err := errors.Join(err, w.Close()); err != nil {
		t.Fatal(err)
	}
	advice := regexp.MustCompile(`raise --memory to (\w+), or give --threads 1 and --memory (\w+)`)
	for _, place := range []string{"--force=false", "--workers=2"} {
		for choice, threads := range []string{"--threads=4", "--threads=1"} {
			t.Run(place+" "+threads, func(t *testing.T) {
				d := newMrDir(t, map[string]string{"l.zst": packed.String()})
				job := []string{"wc", "l.zst", "--reducers=1", "--state=job", place}
				said := d.run(1, append(job, "--memory=64MB", "--threads=4")...)
				amounts := advice.FindStringSubmatch(said)
				if amounts == nil {
					t.Fatalf("the job said %s", said)
				}
				said = d.run(0, append(job, "--memory="+amounts[1+choice], threads)...)
				if !strings.Contains(said, "resuming") {
					t.Errorf("the job said %s", said)
				}
				d.wantOutput("green 20000\nred 20000\n")
			})
		}
	}
}

// sortedFilesIn returns the lines of mr-out-0, mr-out-1, ..., which must be all that dir holds, and each in order.
func sortedFilesIn(t *testing.T, dir string) (all []string) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	for i := range entries {
		text, err := os.ReadFile(filepath.Join(dir, fmt.Sprint("mr-out-", i)))
		lines := slices.Collect(strings.Lines(string(text)))
		if err != nil || !slices.IsSorted(lines) {
			t.Fatalf("file %d of %d is missing or out of order: %v", i, len(entries), err)
		}
		all = append(all, lines...)
	}
	slices.Sort(all)
	return all
}
