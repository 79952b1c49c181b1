package main

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode"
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
		"books/Invalid":     prose(5000, "\xff", "\xe2\x82", "\x01", "\n"),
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
	for job, want := range sequentially(texts) {
		for _, flags := range []string{
			"--reducers=1",
			"--reducers=3 --memory=64MB --split-size=500B", // more runs than one merge can read
			"--reducers=5 --workers=2 --split-size=20kB",
			"--reducers=2 --workers=3 --transport=tcp --compress=zstd",
		} {
			t.Run(job+" "+flags, func(t *testing.T) {
				out := t.TempDir()
				args := []string{"mr", job, "windows.txt", "books", "./unended", "-o", out}
				cmd := exec.CommandContext(t.Context(), "dsort", append(args, strings.Fields(flags)...)...)
				cmd.Dir, cmd.Env = dir, append(os.Environ(), "GORACE=atexit_sleep_ms=0")
				if said, err := cmd.CombinedOutput(); err != nil {
					t.Fatalf("%v\n%s", err, said)
				}
				if got := sortedFilesIn(t, out); !slices.Equal(got, want) {
					t.Errorf("the %d lines are not the %d of the sequential program", len(got), len(want))
				}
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
