package hostdata

import (
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/launch/call"
	"github.com/dsort/dsort/internal/mem"
)

func TestAnAuditFindsADamagedFileAndSumsEachPart(t *testing.T) {
	a := &Agent{Progress: &atomic.Int64{}}
	request := AuditRequest{
		GenerateRequest: GenerateRequest{
			Dirs: []string{t.TempDir(), t.TempDir()}, Kind: gensort.Binary, Records: 100_000, RecordSize: 100,
			Share: call.Share{Index: 1, Of: 2}, Budget: mem.Budget{Memory: 64 << 20, Threads: 1},
		},
		FirstKeys: [][]byte{{0x10}, {0x80}},
	}
	if _, err := a.generate(t.Context(), request.GenerateRequest); err != nil {
		t.Fatal(err)
	}
	want := make([]gensort.Checksum, 2)
	var path string
	var data []byte
	for i, dir := range request.Dirs {
		path = filepath.Join(dir, PartName(2+i))
		data, _ = os.ReadFile(path)
		for record := range slices.Chunk(data, 100) {
			want[record[0]/0x80] = want[record[0]/0x80].Add(gensort.Sum(record, 100))
		}
	}
	if got, err := a.audit(t.Context(), request); err != nil || got.Damaged != nil ||
		!slices.Equal(got.Checksums, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	data[len(data)-1]++
	if err := os.WriteFile(path, data, 0o666); err != nil {
		t.Fatal(err)
	}
	if got, err := a.audit(t.Context(), request); err != nil || !slices.Equal(got.Damaged, request.Dirs[1:]) {
		t.Errorf("got %+v, %v", got, err)
	}
}
