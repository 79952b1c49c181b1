package sortjob

import (
	"context"
	"crypto/subtle"
	"errors"
	"slices"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/input"
	"github.com/dsort/dsort/internal/parallel"
)

const (
	// sampledPairs of neighbouring records in each input file are compared with what gensort makes.
	sampledPairs = 16
	// ASCII and TeraGen records hold their own number here, in 32 hexadecimal digits.
	numberStart = 12
	numberEnd   = 44
)

// pair is two neighbouring records.
type pair [2 * gensort.RecordSize]byte

// hasForeignInput reports whether a sample of the worker's input has records that are not gensort's.
func (r *runner) hasForeignInput(ctx context.Context) (foreign bool, err error) {
	for i := 0; i < len(r.site.Files) && err == nil && !foreign; i++ {
		foreign, err = holdsForeignRecords(ctx, r.site.Files[i])
	}
	return foreign, err
}

// holdsForeignRecords reports whether a sample of a file has neighbours that gensort does not make.
func holdsForeignRecords(ctx context.Context, in input.File) (foreign bool, err error) {
	file, err := in.Open(disk.FS{}.Until(ctx), input.Access{})
	if err != nil {
		return false, err
	}
	pairs := in.Size/gensort.RecordSize - 1
	count := int(min(pairs, sampledPairs))
	for i := 0; i < count && err == nil && !foreign; i++ {
		var sample pair
		index, _ := parallel.Share(pairs, count, i)
		err = file.ReadAt(sample[:], index*gensort.RecordSize)
		foreign = !sample.isGensorts()
	}
	return foreign, errors.Join(err, file.Close())
}

func (p *pair) isGensorts() bool {
	var made pair
	var number gensort.Checksum // a checksum is also 128 bits, and parses from hexadecimal
	if number.UnmarshalText(p[numberStart:numberEnd]) != nil {
		return gensort.Fill(made[:], gensort.Binary, gensort.Number{}) == nil && made.masks() == p.masks()
	}
	return slices.ContainsFunc(gensort.Kinds(), func(kind gensort.Kind) bool {
		return gensort.Fill(made[:], kind, gensort.Number(number)) == nil && made == *p
	})
}

// masks is the same for all binary neighbours. Such a record is ten random numbers of ten bytes under fixed masks,
// and the next one has the same numbers, one place earlier. The key is left out, since skew overwrites it.
func (p *pair) masks() (masks [80]byte) {
	subtle.XORBytes(masks[:], p[20:100], p[110:190])
	return masks
}
