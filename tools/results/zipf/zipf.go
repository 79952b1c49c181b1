// Package zipf makes text whose word counts are known, for the sections that count words.
package zipf

import (
	"bufio"
	"fmt"
	"hash/maphash"
	"io"
	"math"
	"math/bits"
	"math/rand/v2"
	"strconv"
	"strings"
)

// vocabulary returns distinct words of ASCII letters, which tr can split. As in a language, the
// frequent ones, which come first, are short. One in eight has a capital.
func vocabulary(random *rand.Rand, size int) []string {
	words, taken := make([]string, 0, size), make(map[string]bool, size)
	for len(words) < size {
		word := make([]byte, 2+bits.Len(uint(len(words)))/4+random.IntN(4))
		for i := range word {
			word[i] = 'a' + byte(random.IntN(26))
		}
		if random.IntN(8) == 0 {
			word[0] -= 'a' - 'A'
		}
		if !taken[string(word)] {
			taken[string(word)] = true
			words = append(words, string(word))
		}
	}
	return words
}

// Write writes lines of text until it has size bytes, the same each time, and returns what it
// wrote. The word of rank r has a chance in proportion to log(1 + 1/r), which is close to 1/r.
func Write(w io.Writer, size int64, distinct int) (written int64, _ Tally, _ error) {
	const separators = "          ,.;" // a line has a word for each
	random := rand.New(rand.NewPCG(1, 2))
	words, counts := vocabulary(random, distinct), make([]uint64, distinct)
	span := math.Log(float64(distinct + 1))
	out := bufio.NewWriterSize(w, 1<<20)
	var line []byte
	var ranks [len(separators)]int
	for written < size {
		for i := range ranks { // first, so that the cache misses below overlap
			ranks[i] = min(int(math.Exp(span*random.Float64())), distinct) - 1
		}
		line = line[:0]
		for i, rank := range ranks {
			counts[rank]++
			line = append(append(line, words[rank]...), separators[i])
		}
		line = append(line, '\n')
		if _, err := out.Write(line); err != nil {
			return 0, Tally{}, err
		}
		written += int64(len(line))
	}
	var t Tally
	for rank, count := range counts {
		if count > 0 {
			t.add(words[rank], count)
		}
	}
	return written, t, out.Flush()
}

// Tally stands for a table of word counts, in any order.
type Tally struct{ distinct, words, digest uint64 }

var tallySeed = maphash.MakeSeed()

func (t *Tally) add(word string, count uint64) {
	t.distinct++
	t.words += count
	t.digest += count * (maphash.String(tallySeed, word) | 1)
}

// times returns the tally of so many copies of the text.
func (t Tally) Times(copies uint64) Tally {
	return Tally{t.distinct, t.words * copies, t.digest * copies}
}

// readTally reads "word count" lines, or uniq's "count word".
func readTally(r io.Reader) (t Tally, _ error) {
	lines := bufio.NewScanner(r)
	for lines.Scan() {
		word, figure, _ := strings.Cut(strings.TrimSpace(lines.Text()), " ")
		if word != "" && word[0] <= '9' {
			word, figure = figure, word
		}
		count, err := strconv.ParseUint(figure, 10, 64)
		if err != nil {
			return t, fmt.Errorf("%q is not a word and its count", lines.Text())
		}
		t.add(word, count)
	}
	return t, lines.Err()
}
