package sink

import (
	"bytes"
	"io"
	"testing"
	"testing/iotest"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/internal/measure/meter"
	"github.com/dsort/dsort/test/testkeys"
)

func TestAStreamGetsNoByteTwice(t *testing.T) {
	data := testkeys.Records(testkeys.Uniform, record.Gensort, 30_000, 1)
	var out bytes.Buffer
	stream := &Stream{Out: &out}
	options := disk.WriterOptions{Unit: 100, Meter: &meter.Meter{}}
	for _, good := range []int{1_500_000, 200, 2_000_100} {
		failing := io.MultiReader(bytes.NewReader(data[:good]), iotest.ErrReader(io.ErrUnexpectedEOF))
		if _, err := stream.Write(t.Context(), options, failing, int64(len(data))); err == nil {
			t.Fatal("a failed merge went unnoticed")
		}
	}
	written, err := stream.Write(t.Context(), options, bytes.NewReader(data), int64(len(data)))
	if err != nil || written != int64(len(data)) {
		t.Fatalf("wrote %d bytes: %v", written, err)
	}
	if !bytes.Equal(out.Bytes(), data) {
		t.Errorf("the stream got %d bytes, not the %d", out.Len(), len(data))
	}
}
