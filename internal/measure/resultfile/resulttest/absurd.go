package resulttest

import (
	"math"
	"math/rand/v2"
	"reflect"

	"github.com/dsort/dsort/internal/measure/resultfile"
)

// Absurd returns a few trials in which values that no job could give stand in for some real ones.
func Absurd(seed uint64) resultfile.File {
	random := rand.New(rand.NewPCG(seed, 0))
	var trials []resultfile.Trial
	for range 1 + random.IntN(3) {
		t := []func(int) resultfile.Trial{Trial, Measured}[random.IntN(2)](1 + random.IntN(3))
		t.Within = 60
		t.BurnIn = 60
		trials = append(trials, t)
	}
	spoil(reflect.ValueOf(trials), random, 3+random.IntN(30))
	return resultfile.New(trials...)
}

// AbsurdAcceptance is Absurd for the result of an acceptance.
func AbsurdAcceptance(seed uint64) resultfile.File {
	random := rand.New(rand.NewPCG(seed, 0))
	f := Accepted(1 + random.IntN(6))
	for _, part := range []reflect.Value{
		reflect.ValueOf(f.Trials), reflect.ValueOf(f.Survey.Before), reflect.ValueOf(f.Survey.After),
	} {
		spoil(part, random, 3+random.IntN(100))
	}
	return f
}

// spoil replaces one in so many of the numbers in v, and now and then empties a list.
func spoil(v reflect.Value, random *rand.Rand, oneIn int) {
	hit := random.IntN(oneIn) == 0
	switch kind := v.Kind(); {
	case hit && v.CanInt():
		v.SetInt([]int64{0, 0, 1, -1, 99, math.MaxInt64, math.MinInt64}[random.IntN(7)])
	case hit && v.CanFloat():
		v.SetFloat([]float64{0, 0, -1, 1e-320, 1e-8, 1e18, math.MaxFloat64, -math.MaxFloat64}[random.IntN(8)])
	case hit && v.CanSet() && (kind == reflect.Slice || kind == reflect.Pointer):
		v.SetZero()
	case kind == reflect.Pointer:
		spoil(v.Elem(), random, oneIn)
	case kind == reflect.Slice:
		for i := range v.Len() {
			spoil(v.Index(i), random, oneIn)
		}
	case kind == reflect.Struct:
		for i := range v.NumField() {
			spoil(v.Field(i), random, oneIn)
		}
	}
}
