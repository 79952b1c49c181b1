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

	"github.com/dsort/dsort/internal/resultfile"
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
	job := mapreduce.Job{Name: "both", Reduce: listing, Map: func(in *mapreduce.Input, emit emitFunc) error {
		if filepath.Base(in.Name()) == "raw.gz" {
			raw, err := io.ReadAll(in)
			emit([]byte("raw"), fmt.Append(nil, bytes.Equal(raw, packed.Bytes())))
			return err
		}
		for line := range in.Lines() {
			emit([]byte("lines"), line)
		}
		return nil
	}}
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

func TestTextInAnotherEncodingDrawsOneWarning(t *testing.T) {
	b := newFixture(t)
	for text, warnings := range map[string]int{"caf\xe9 au lait": 1, strings.Repeat("語\ufffd", 100_000): 0} {
		b.write("in/a", text)
		b.write("in/b", text)
		cmd := b.command("count", "in", "-o", "out", "--force", "--no-sync")
		b.check(cmd.Run())
		if said := fmt.Sprint(cmd.Stderr); strings.Count(said, "is not all UTF-8") != warnings {
			t.Errorf("for %.20q the job said:\n%s", text, said)
		}
	}
}
