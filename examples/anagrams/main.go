// Anagrams is a MapReduce job that lists the words of a text which are made of the same letters.
package main

import (
	"bufio"
	"bytes"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/dsort/dsort/mapreduce"
)

func main() {
	mapreduce.Main(mapreduce.Job{Name: "anagrams", Map: byLetters, Reduce: listWords})
}

func byLetters(in *mapreduce.Input, emit func(key, value []byte)) error {
	for word := range in.Words() {
		word = bytes.ToLower(word)
		letters := bytes.Runes(word)
		slices.Sort(letters)
		emit([]byte(string(letters)), word)
	}
	return nil
}

func listWords(letters []byte, words iter.Seq[[]byte], out *bufio.Writer) error {
	distinct := map[string]bool{}
	for word := range words {
		distinct[string(word)] = true
	}
	if len(distinct) > 1 {
		fmt.Fprintf(out, "%s %s\n", letters, slices.Sorted(maps.Keys(distinct)))
	}
	return nil
}
