package gensort_test

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/dsort/dsort/gensort"
)

// plainSummary is the definition of a summary, for a format with no field left to its default.
func plainSummary(data []byte, f gensort.Format) gensort.Summary {
	s := gensort.Summary{Format: f}
	key := func(rec []byte) []byte {
		key := slices.Clone(rec[f.KeyOffset:][:f.KeySize])
		for i, b := range key {
			if f.IgnoreCase && b >= 'A' && b <= 'Z' {
				key[i] |= 0x20
			}
		}
		return key
	}
	for rec := range slices.Chunk(data, f.RecordSize) {
		if s.Records == 0 {
			s.First = rec
		} else if order := bytes.Compare(key(rec), key(s.Last)); order == 0 {
			s.Duplicates++
		} else if order < 0 {
			if s.Unordered++; s.Unordered == 1 {
				s.FirstUnordered = s.Records
			}
		}
		s.Records++
		s.Checksum.Lo += uint64(crc32.ChecksumIEEE(rec))
		s.Last = rec
	}
	return s
}

// awkwardRecords differ from their neighbours in one byte, so that every byte of a key gets to decide.
// The first change comes at a random place.
func awkwardRecords(r *rand.Rand, f gensort.Format, count int) (data []byte) {
	const alphabet = "\x00\n\r@AZ[_az\x7f\x80\xff"
	rec, calm := make([]byte, f.RecordSize), r.IntN(count+1)
	for i := range count {
		at := r.IntN(f.RecordSize)
		if r.IntN(2) == 0 {
			at = f.KeyOffset + r.IntN(f.KeySize)
		}
		if i >= calm {
			rec[at] = alphabet[r.IntN(len(alphabet))]
		}
		data = append(data, rec...)
	}
	return data
}

func TestSummariesAgreeHoweverTheDataIsCut(t *testing.T) {
	for seed := range uint64(400) {
		r := rand.New(rand.NewPCG(seed, 0))
		f := gensort.Format{RecordSize: []int{100, 1 + r.IntN(300)}[r.IntN(2)], IgnoreCase: r.IntN(4) == 0}
		f.KeySize = 1 + r.IntN(min(f.RecordSize, 20))
		f.KeyOffset = r.IntN(f.RecordSize - f.KeySize + 1)
		data := awkwardRecords(r, f, r.IntN(1<<r.IntN(11)))

		added, appended := gensort.Summary{Format: f}, gensort.Summary{Format: f}
		for rest := data; len(rest) > 0; {
			block := slices.Clone(rest[:r.IntN(len(rest)/f.RecordSize+1)*f.RecordSize])
			rest = rest[len(block):]
			part := gensort.Summary{Format: f}
			check(t, added.Add(block))
			check(t, part.Add(block))
			clear(block)
			var received gensort.Summary
			check(t, json.Unmarshal(must(json.Marshal(part)), &received))
			check(t, appended.Append(received))
			clear(received.First)
			clear(received.Last)
		}
		if want := plainSummary(data, f); !reflect.DeepEqual(added, want) || !reflect.DeepEqual(appended, want) {
			t.Fatalf("seed %d:\nadded    %+v\nappended %+v\nwant     %+v", seed, added, appended, want)
		}
	}
}

func TestAppendChecksWhatItIsGiven(t *testing.T) {
	narrow := gensort.Summary{Format: gensort.Format{RecordSize: 50}}
	check(t, narrow.Add(make([]byte, 100)))
	var total gensort.Summary
	check(t, total.Append(narrow))
	if !reflect.DeepEqual(total, narrow) {
		t.Fatalf("the zero summary became %+v", total)
	}
	check(t, total.Append(gensort.Summary{}))
	for name, spoil := range map[string]func(*gensort.Summary){
		"another key":     func(s *gensort.Summary) { s.Format.KeyOffset = 1 },
		"no first record": func(s *gensort.Summary) { s.First = nil },
		"negative count":  func(s *gensort.Summary) { s.Duplicates = -1 },
		"excess disorder": func(s *gensort.Summary) { s.Unordered, s.FirstUnordered = 2, 1 },
		"overflow":        func(s *gensort.Summary) { s.Records = math.MaxInt64 },
	} {
		next := narrow
		spoil(&next)
		if total.Append(next) == nil || !reflect.DeepEqual(total, narrow) {
			t.Errorf("%s: accepted, or the summary changed to %+v", name, total)
		}
	}
	if _, err := narrow.MarshalBinary(); err == nil {
		t.Error("a summary file took 50-byte records")
	}
}

// originalSummary is what valsort -o writes for gensort -a 10.
func originalSummary() []byte {
	data := records(gensort.ASCII, 0, 10)
	return slices.Concat(must(hex.DecodeString(""+
		"00000000000000000200000000000000"+
		"00000000000000000500000000000000"+
		"00000000000000000a00000000000000"+
		"00000000000000000000000000000000"+
		"0000000000000000ca2d306904000000")), data[:100], data[900:])
}

func TestSummaryFile(t *testing.T) {
	var summary gensort.Summary
	check(t, summary.Add(records(gensort.ASCII, 0, 10)))
	want := originalSummary()
	if got := must(summary.MarshalBinary()); !bytes.Equal(got, want) {
		t.Errorf("got  %x\nwant %x", got, want)
	}
	summary.Checksum.Hi, summary.Duplicates = 7, 3
	want[64], want[56] = 7, 3
	var read gensort.Summary
	check(t, read.UnmarshalBinary(want))
	if !reflect.DeepEqual(read, summary) {
		t.Errorf("read %+v, want %+v", read, summary)
	}
}

func FuzzSummaryUnmarshalBinary(f *testing.F) {
	f.Add(originalSummary())
	f.Add(originalSummary()[:279])
	f.Add(make([]byte, gensort.SummarySize))
	f.Add(records(gensort.Binary, 0, 3)[:gensort.SummarySize])
	for at := 0; at < 80; at += 8 {
		huge := originalSummary()
		huge[at+7] = 0x7f
		f.Add(huge)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var summary gensort.Summary
		if summary.UnmarshalBinary(data) != nil {
			return
		}
		if again := must(summary.MarshalBinary()); summary.Records > 0 && !bytes.Equal(again, data) {
			t.Fatalf("it came back as %x", again)
		}
		var twice gensort.Summary
		check(t, twice.Append(summary))
		if err := twice.Append(summary); (err != nil) != (summary.Records > math.MaxInt64/2) {
			t.Fatalf("appending %d records twice: %v", summary.Records, err)
		}
		check(t, summary.UnmarshalBinary(must(twice.MarshalBinary())))
	})
}
