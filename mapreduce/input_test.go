package mapreduce_test

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/measure/resultfile"
	"github.com/dsort/dsort/mapreduce"
)

// listing writes each key with all its values.
func listing(key []byte, values iter.Seq[[]byte], out *bufio.Writer) error {
	fmt.Fprintf(out, "%s", key)
	for value := range values {
		fmt.Fprintf(out, " %s", value)
	}
	return out.WriteByte('\n')
}

func TestFilesThatShareATaskKeepTheirOrderAndAreCombinedApart(t *testing.T) {
	b := newFixture(t)
	b.check(os.RemoveAll(b.path("in")))
	b.want = []string{"key"}
	for i := range 1000 {
		b.write(fmt.Sprintf("in/%03d", i), "key key")
		b.want[0] += fmt.Sprintf(" %03d", i)
	}
	b.check(b.runHere(t.Context(), mapreduce.Job{
		Name: "names", Reduce: listing, Combine: func(sum, _ []byte) []byte { return sum },
		Map: func(in *mapreduce.Input, emit emitFunc) error {
			for word := range in.Words() {
				emit(word, []byte(filepath.Base(in.Name())))
			}
			return nil
		},
	}))
	b.checkOutput()
}

func TestLinesDecompressAndReadDoesNot(t *testing.T) {
	b := newFixture(t)
	b.check(os.RemoveAll(b.path("in")))
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := io.WriteString(w, "a\x00b\r\nc")
	b.check(errors.Join(err, w.Close()))
	b.write("in/lines.gz", packed.String())
	b.write("in/raw.gz", packed.String())
	job := mapreduce.Job{Name: "both", Encoding: mapreduce.Binary, Reduce: listing}
	job.Map = func(in *mapreduce.Input, emit emitFunc) error {
		if filepath.Base(in.Name()) == "raw.gz" {
			raw, err := io.ReadAll(in)
			emit([]byte("raw"), fmt.Append(nil, bytes.Equal(raw, packed.Bytes())))
			return err
		}
		for line := range in.Lines() {
			emit([]byte("lines"), line)
		}
		return nil
	}
	b.check(b.runHere(t.Context(), job))
	b.want = []string{"lines a\x00b c", "raw true"}
	b.checkOutput()

	b.check(os.RemoveAll(b.path("out")))
	b.write("in/lines.gz", packed.String()[:packed.Len()-3])
	if err := b.runHere(t.Context(), job); !strings.Contains(fmt.Sprint(err), "lines.gz): the gzip data is cut short") {
		t.Errorf("got %v", err)
	}
}

func TestRunsStayInMemoryIfThereIsRoom(t *testing.T) {
	b := newFixture(t)
	for memory, onDisk := range map[string]bool{"64MB": true, "1GB": false} {
		trial := b.run("count", "--workers=2", "--threads=1", "--force", "--memory="+memory)
		b.checkOutput()
		var written int64
		for _, phase := range trial.Phases {
			if phase.Name == resultfile.Map {
				written += phase.WriteBytes
			}
		}
		if (written > 0) != onDisk {
			t.Errorf("in %s the map tasks wrote %d bytes", memory, written)
		}
	}
}

func TestAJobGetsValidTextOrFails(t *testing.T) {
	for _, c := range []struct{ encoding, saved, line, refusal string }{
		{saved: "caf\xe9", refusal: "in/a): invalid UTF-8 at offset 3"},
		{saved: "c\x00a\x00", refusal: "NUL characters"},
		{saved: strings.Repeat("語\ufffd", 100_000), line: strings.Repeat("語\ufffd", 100_000)},
		{encoding: "latin1", saved: "caf\xe9", line: "café"},
		{encoding: mapreduce.Binary, saved: "\xff\xfe\x00\xe9", line: "\xff\xfe\x00\xe9"},
		{encoding: "klingon", refusal: "unknown encoding"},
	} {
		t.Run(c.encoding, func(t *testing.T) {
			b := newFixture(t)
			b.check(os.RemoveAll(b.path("in")))
			b.write("in/a", c.saved)
			job := mapreduce.Job{Name: "lines", Encoding: c.encoding, Reduce: listing}
			job.Map = func(in *mapreduce.Input, emit emitFunc) error {
				for line := range in.Lines() {
					emit([]byte("line"), line)
				}
				return nil
			}
			err := b.runHere(t.Context(), job)
			if c.refusal == "" {
				b.check(err)
				b.want = []string{"line " + c.line}
				b.checkOutput()
			} else if !strings.Contains(fmt.Sprint(err), c.refusal) {
				t.Errorf("got %v, want %q", err, c.refusal)
			}
		})
	}
}
