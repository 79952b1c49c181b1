package codec

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/netshuffle/internal/codec/codectest"
)

var methods = []Method{S2, Zstd, ColumnsS2, ColumnsZstd}

const guard = 64

// guarded returns size bytes, and a check that those around them are untouched.
func guarded(size int) (inside []byte, intact func() bool) {
	fence := bytes.Repeat([]byte{0xA5}, guard)
	whole := bytes.Join([][]byte{fence, make([]byte, size), fence}, nil)
	return whole[guard : guard+size], func() bool {
		return bytes.HasPrefix(whole, fence) && bytes.HasSuffix(whole, fence)
	}
}

func TestTransposeAndItsTwin(t *testing.T) {
	sizes := []int{0, 1, 7, 8, 9, 31, 32, 33, 64, 100, 655}
	for _, rows := range sizes {
		for _, columns := range sizes {
			src, want := make([]byte, rows*columns), make([]byte, rows*columns)
			_, _ = rand.NewChaCha8([32]byte{}).Read(src)
			for i, value := range src {
				want[i%columns*rows+i/columns] = value
			}
			for _, kernel := range []func(dst, src []byte, rows, columns int){transpose, transposeGo} {
				got, intact := guarded(len(src))
				kernel(got, src, rows, columns)
				if !bytes.Equal(got, want) || !intact() {
					t.Fatalf("%d rows of %d", rows, columns)
				}
			}
		}
	}
}

// table makes rows whose columns are of every kind that the codec tells apart.
func table(random *rand.Rand, size, stride int) []byte {
	data := make([]byte, size)
	for column := range stride {
		symbols, first := []int{0, 1, 2, 10, 16, 17, 256}[random.IntN(7)], random.IntN(3)
		for i := column; i < size; i += stride {
			if symbols > 0 {
				data[i] = byte(first + 7*random.IntN(symbols))
			} else if i > 0 {
				data[i] = data[i-1]
			}
		}
	}
	data[random.IntN(size)] ^= 0x40
	return data
}

func TestRoundTrip(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var encoder, decoder Coder
	for _, stride := range []int{1, 2, 7, 16, 99, 100, 1000, MaxStride} {
		for _, size := range []int{1, stride, 1 + random.IntN(9000), tileSize + 1, MaxFrame} {
			src := table(random, size, stride)
			for _, method := range methods {
				got, intact := guarded(size)
				err := decoder.Decode(method, stride, got, encoder.Encode(method, stride, src))
				if err != nil || !bytes.Equal(got, src) || !intact() {
					t.Fatalf("%v, %d bytes, stride %d: %v", method, size, stride, err)
				}
			}
		}
	}
}

func TestDecodeRefusesAnotherSize(t *testing.T) {
	var coder Coder
	src := codectest.Run(t, gensort.ASCII, 1)
	for _, method := range methods {
		encoded := bytes.Clone(coder.Encode(method, 100, src))
		for _, size := range []int{100, len(src) - 1, len(src) + 1} {
			dst, intact := guarded(size)
			if err := coder.Decode(method, 100, dst, encoded); !errors.Is(err, ErrCorrupt) || !intact() {
				t.Errorf("%v into %d bytes: %v", method, size, err)
			}
		}
	}
}

func TestColumnsShrinkTextRecords(t *testing.T) {
	var coder Coder
	for _, kind := range []gensort.Kind{gensort.ASCII, gensort.TeraGen} {
		frame := codectest.Run(t, kind, 64)[:MaxFrame]
		if size := len(coder.Encode(ColumnsS2, 100, frame)); size > MaxFrame/5 {
			t.Errorf("%s: %d bytes became %d", kind, MaxFrame, size)
		}
	}
}

func TestCoderStaysInItsMemory(t *testing.T) {
	frame := codectest.Run(t, gensort.ASCII, 4)
	decoded := make([]byte, len(frame))
	var before, after runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&before)
	var coder Coder
	everyMethod := func() {
		for _, method := range methods {
			if err := coder.Decode(method, 100, decoded, coder.Encode(method, 100, frame)); err != nil {
				t.Fatal(err)
			}
		}
	}
	everyMethod()
	runtime.GC()
	runtime.ReadMemStats(&after)
	if held := int64(after.HeapAlloc - before.HeapAlloc); held > CoderMemory {
		t.Errorf("a coder holds %d bytes", held)
	}
	everyMethod()
}

func FuzzUnpack(f *testing.F) {
	var coder columnCoder
	sample := table(rand.New(rand.NewPCG(3, 4)), 1000, 10)
	f.Add(bytes.Clone(coder.pack(sample, 10)), uint16(9), uint16(1000))
	f.Add([]byte{tagRepeat}, uint16(0), uint16(5))
	f.Add([]byte{tagAlphabet, 1, 2}, uint16(0), uint16(500))
	f.Fuzz(func(t *testing.T, packed []byte, stride, size uint16) {
		dst, intact := guarded(int(size))
		if err := coder.unpack(dst, packed, 1+int(stride)%MaxStride); !intact() {
			t.Fatalf("wrote outside the buffer, and returned %v", err)
		}
	})
}

func BenchmarkCodec(b *testing.B) {
	for _, kind := range []gensort.Kind{gensort.ASCII, gensort.TeraGen, gensort.Binary} {
		frame := codectest.Run(b, kind, 256)[:MaxFrame]
		for _, method := range methods {
			var coder Coder
			encoded := bytes.Clone(coder.Encode(method, 100, frame))
			b.Run(fmt.Sprintf("data=%s/method=%v/op=encode", kind, method), func(b *testing.B) {
				b.SetBytes(MaxFrame)
				b.ReportAllocs()
				for b.Loop() {
					coder.Encode(method, 100, frame)
				}
				b.ReportMetric(MaxFrame/float64(len(encoded)), "ratio")
			})
			b.Run(fmt.Sprintf("data=%s/method=%v/op=decode", kind, method), func(b *testing.B) {
				b.SetBytes(MaxFrame)
				b.ReportAllocs()
				decoded := make([]byte, MaxFrame)
				for b.Loop() {
					if err := coder.Decode(method, 100, decoded, encoded); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}

func BenchmarkTranspose(b *testing.B) {
	src, dst := make([]byte, 65500), make([]byte, 65500)
	kernels := map[string]func(dst, src []byte, rows, columns int){"best": transpose, "go": transposeGo}
	for name, kernel := range kernels {
		b.Run("kernel="+name, func(b *testing.B) {
			b.SetBytes(int64(len(src)))
			b.ReportAllocs()
			for b.Loop() {
				kernel(dst, src, 655, 100)
			}
		})
	}
}
