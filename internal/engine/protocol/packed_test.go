package protocol

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"testing"
)

// fill gives every field under v a value that is not zero, so that a field which is not coded comes back different.
func fill(t *testing.T, v reflect.Value, random *rand.Rand) {
	t.Helper()
	switch {
	case v.CanInt():
		v.SetInt(int64(random.Uint64())>>random.IntN(64) | 1)
	case v.CanUint():
		v.SetUint(random.Uint64()>>random.IntN(64) | 1)
	case v.CanFloat():
		v.SetFloat(random.NormFloat64())
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.Kind() == reflect.String:
		v.SetString("\xff\n" + strconv.Itoa(random.Int()))
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(t, v.Elem(), random)
	case v.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			fill(t, field, random)
		}
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 3, 3))
		for _, item := range v.Seq2() {
			fill(t, item, random)
		}
	case v.Kind() == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for range 2 {
			key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			fill(t, key, random)
			fill(t, value, random)
			v.SetMapIndex(key, value)
		}
	default:
		t.Fatalf("cannot fill a %v", v.Type())
	}
}

func framed(body []byte) *bytes.Reader {
	return bytes.NewReader(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
}

// checkPacked sends one kind of message, which the other end of a connection must refuse, both empty and full.
func checkPacked[M, Other Report | Order](t *testing.T, kind string) {
	t.Helper()
	var empty, full M
	field := reflect.ValueOf(&empty).Elem().FieldByName(kind)
	field.Set(reflect.New(field.Type().Elem()))
	fill(t, reflect.ValueOf(&full).Elem().FieldByName(kind), rand.New(rand.NewPCG(1, 1)))
	for _, sent := range []M{empty, full} {
		f, err := Encode(sent)
		if err != nil {
			t.Fatal(err)
		}
		body := f[headerSize:]
		if got, err := Decode[M](framed(body)); err != nil || !reflect.DeepEqual(got, sent) {
			t.Errorf("a %s came back different, with %v", kind, err)
		}
		if _, err := Decode[Other](framed(body)); !errors.Is(err, errWrongForm) {
			t.Errorf("a %s that went the wrong way gave %v", kind, err)
		}
		if _, err := Decode[M](framed(append(slices.Clone(body), 0))); err == nil {
			t.Errorf("a %s with a byte too many was taken", kind)
		}
		for size := range body {
			if _, err := Decode[M](framed(body[:size])); err == nil {
				t.Errorf("%d of the %d bytes of a %s were taken", size, len(body), kind)
			}
		}
	}
}

func TestPackedMessagesKeepEveryField(t *testing.T) {
	for _, kind := range []string{"Done", "Committed"} {
		checkPacked[Report, Order](t, kind)
	}
	for _, kind := range []string{"Stage", "Start", "Grant", "Inspect"} {
		checkPacked[Order, Report](t, kind)
	}
}

func TestTimesMustBeFinite(t *testing.T) {
	for _, seconds := range []float64{math.NaN(), math.Inf(-1)} {
		if _, err := Encode(Report{Done: &Done{SyncWait: seconds}}); !errors.Is(err, errNotFinite) {
			t.Errorf("%v gave %v", seconds, err)
		}
	}
}

func TestClaimedListTakesNoMemory(t *testing.T) {
	body := binary.AppendVarint([]byte{byte(grantForm), 0}, math.MaxInt64)
	if _, err := Decode[Order](framed(body)); !errors.Is(err, errCutShort) {
		t.Errorf("got %v", err)
	}
}
