package extsort

import (
	"fmt"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/test/testkeys"
)

// keyCases are typed keys, each with the shape of its data.
var keyCases = []struct {
	size  int
	key   string
	shape testkeys.Shape
}{
	{100, "0:u32le", testkeys.Uniform},
	{100, "0:i64le", testkeys.Uniform},
	{100, "0:f64le", testkeys.Uniform},
	{100, "8:i64le:desc,0:bytes4", testkeys.Uniform},
	{100, "40:u16le,4:f32be:desc,90:i32le", testkeys.Uniform},
	{100, "0:i64le,8:f64le", testkeys.Uniform},
	{100, "0:i64le,8:f64le", testkeys.ThreeKeys},
	{16, "0:i64le", testkeys.Uniform},
}

// againstPlain times work on each typed key and, in turn, on a plain key that has the same comparable bytes.
// It reports the median ratio of those pairs, which a busy machine moves least.
func againstPlain(b *testing.B, prepare func(b *testing.B, data []byte, layout record.Layout) (work func())) {
	for _, c := range keyCases {
		b.Run(fmt.Sprintf("size=%d/key=%s/keys=%s", c.size, c.key, c.shape), func(b *testing.B) {
			const records = 1_000_000
			typed := testkeys.Typed(c.size, c.key)
			keys, err := typed.Keys()
			if err != nil {
				b.Fatal(err)
			}
			data, plainData := testkeys.Records(c.shape, typed, records, 1), make([]byte, records*c.size)
			for at := 0; at < len(data); at += c.size {
				keys.Append(plainData[at:at], data[at:])
			}
			plain := record.Layout{Size: c.size, KeySize: typed.KeySize}
			works := [2]func(){prepare(b, data, typed), prepare(b, plainData, plain)}
			var ratios []float64
			for b.Loop() {
				var took [2]time.Duration
				for i, work := range works {
					start := time.Now()
					work()
					took[i] = time.Since(start)
				}
				ratios = append(ratios, float64(took[0])/float64(took[1]))
			}
			slices.Sort(ratios)
			b.ReportMetric(ratios[len(ratios)/2], "x-plain")
		})
	}
}

func BenchmarkTypedSort(b *testing.B) {
	againstPlain(b, func(b *testing.B, data []byte, layout record.Layout) func() {
		return func() {
			sorted, err := Sort(b.Context(), data, optionsFor(layout, 1))
			if err != nil || sorted.Close() != nil {
				b.Fatal(err)
			}
		}
	})
}

func BenchmarkTypedMerge(b *testing.B) {
	againstPlain(b, func(b *testing.B, data []byte, layout record.Layout) func() {
		pieces, buf := sortedPieces(b, data, layout, 16), make([]byte, 256<<10)
		return func() {
			n, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, mergerOf(b, pieces, layout, 655), buf)
			if err != nil || int(n) != len(data) {
				b.Fatalf("merged %d bytes: %v", n, err)
			}
		}
	})
}
