// Wordcount is the baseline for dsort mr wc: it counts the words of its standard input in a map,
// sorts them, and prints "word count" lines. A word is a longest run of letters.
package main

import (
	"bufio"
	"bytes"
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
	"unicode"
)

func main() {
	counts := map[string]*int{} // through a pointer, a known word costs one look-up and no allocation
	lines := bufio.NewScanner(os.Stdin)
	lines.Buffer(make([]byte, 1<<20), 1<<30)
	for lines.Scan() {
		for word := range bytes.FieldsFuncSeq(lines.Bytes(), func(r rune) bool { return !unicode.IsLetter(r) }) {
			count := counts[string(word)]
			if count == nil {
				count = new(int)
				counts[string(word)] = count
			}
			*count++
		}
	}
	if err := lines.Err(); err != nil {
		log.Fatal(err)
	}
	out := bufio.NewWriter(os.Stdout)
	for _, word := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintln(out, word, *counts[word])
	}
	if err := out.Flush(); err != nil {
		log.Fatal(err)
	}
}
