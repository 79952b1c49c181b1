package protocol

import (
	"bytes"
	"encoding/binary"
	"runtime"
	"testing"

	"github.com/dsort/dsort/internal/engine/task"
)

func TestTaskDataTravelsAsItIs(t *testing.T) {
	data := []byte("\n\x00\xff\"}\n")
	sent := Report{Done: &Done{Outcome: task.Outcome{Data: data}}}
	f, err := Encode(sent)
	if err != nil {
		t.Fatal(err)
	}
	got, err := Decode[Report](bytes.NewReader(f))
	if err != nil {
		t.Fatal(err)
	}
	if !bytes.HasSuffix(f, data) || !bytes.Equal(got.Done.Outcome.Data, data) ||
		!bytes.Equal(sent.Done.Outcome.Data, data) {
		t.Errorf("%q came out of %q", got.Done.Outcome.Data, f)
	}
}

func TestClaimedSizeTakesNoMemory(t *testing.T) {
	for _, claim := range []uint32{maxMessage, 1<<32 - 1} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Decode[Report](bytes.NewReader(binary.BigEndian.AppendUint32(nil, claim)))
		runtime.ReadMemStats(&after)
		if taken := after.TotalAlloc - before.TotalAlloc; err == nil || taken > 1<<20 {
			t.Errorf("a claim of %d bytes took %d, and gave %v", claim, taken, err)
		}
	}
}
