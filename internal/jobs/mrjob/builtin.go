package mrjob

import (
	"bufio"
	"encoding/binary"
	"iter"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

var le = binary.LittleEndian

// WordCount writes "word count" for every word.
var WordCount = Job{
	Name: "wc", builtIn: true, combinesSplits: true,
	Map: func(in *Input, emit func(key, value []byte)) error {
		return emitWords(in, emit, le.AppendUint64(paddedValue(), 1))
	},
	Combine: func(sum, value []byte) []byte {
		le.PutUint64(sum, le.Uint64(sum)+le.Uint64(value))
		return sum
	},
	NewReduce: newCountAdder,
}

// Indexer writes "word N doc1,doc2" for every word, with the N documents that have it in byte order.
var Indexer = Job{
	Name: "indexer", builtIn: true,
	Map: func(in *Input, emit func(key, value []byte)) error {
		return emitWords(in, emit, le.AppendUint32(paddedValue(), uint32(in.Document)))
	},
	// A split is of one document, so all its values are the same.
	Combine:   func(sum, _ []byte) []byte { return sum },
	NewReduce: func(documents []string, _ *Counters) Reduce { return (&documentLister{names: documents}).reduce },
}

// paddedValue returns a buffer whose capacity lets a table copy a short value without a call.
func paddedValue() []byte { return make([]byte, 0, 16) }

func emitWords(in *Input, emit func(key, value []byte), value []byte) error {
	for word := range in.Words() {
		emit(word, value)
	}
	return nil
}

// newCountAdder makes its loop's body once, where a range statement would allocate one for every word.
func newCountAdder([]string, *Counters) Reduce {
	var total uint64
	add := func(count []byte) bool {
		total += le.Uint64(count)
		return true
	}
	return func(word []byte, counts iter.Seq[[]byte], out *bufio.Writer) error {
		total = 0
		counts(add)
		_, err := out.Write(append(appendCount(out.AvailableBuffer(), word, total), '\n'))
		return err
	}
}

func appendCount(line, word []byte, count uint64) []byte {
	return strconv.AppendUint(append(append(line, word...), ' '), count, 10)
}

// documentLister holds a word's documents as numbers, so even a word that is in all of them takes little memory.
type documentLister struct {
	names []string
	found []uint32
}

func (l *documentLister) reduce(word []byte, documents iter.Seq[[]byte], out *bufio.Writer) error {
	l.found = l.found[:0]
	for value := range documents {
		// Values come in input order, so a document's repeats are together.
		if document := le.Uint32(value); len(l.found) == 0 || l.found[len(l.found)-1] != document {
			l.found = append(l.found, document)
		}
	}
	slices.SortFunc(l.found, func(a, b uint32) int { return strings.Compare(l.names[a], l.names[b]) })
	// The writer keeps its first error for the last call to return.
	_, _ = out.Write(appendCount(out.AvailableBuffer(), word, uint64(len(l.found))))
	separator := byte(' ')
	for _, document := range l.found {
		_ = out.WriteByte(separator)
		_, _ = out.WriteString(listedName(l.names[document]))
		separator = ','
	}
	return out.WriteByte('\n')
}

// listedName returns a name as it is, unless a reader of the index could mistake where it starts or ends. Such a name
// gets double quotes and backslash escapes, so that each word still takes one line.
func listedName(name string) string {
	isSpecial := func(r rune) bool {
		return r == ',' || r == '"' || unicode.IsControl(r) || r == '\u2028' || r == '\u2029'
	}
	if strings.ContainsFunc(name, isSpecial) || strings.TrimSpace(name) != name {
		return strconv.Quote(name)
	}
	return name
}
