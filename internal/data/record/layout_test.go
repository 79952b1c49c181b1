package record

import (
	"strings"
	"testing"
)

func TestTypedKeysHaveOneSpelling(t *testing.T) {
	got, err := FromOptions(0, 0, 0, " 08:I64LE:Desc, 0:Bytes04,99:i8,1:f32be")
	if want := (Layout{Size: 100, KeySize: 17, Key: "8:i64le:desc,0:bytes4,99:i8,1:f32be"}); got != want || err != nil {
		t.Errorf("got %+v, %v", got, err)
	}
	if again, err := FromOptions(got.Options()); again != got || err != nil {
		t.Errorf("its options give %+v, %v", again, err)
	}
}

func TestBadTypedKeysAreRefused(t *testing.T) {
	for _, key := range []string{
		",", "0", "u8", "0:u8,", "-1:u8", "+1:u8", "0:u8le", "0:u16", "0:f16le", "0:i24be", "0:bytes", "0:bytes0",
		"0:bytes99999999999999999999", "0:u8:asc", "0:u8:desc:desc", "4993:u64le", "0:bytes4097:desc",
		strings.Repeat("0:u8,", MaxKeys) + "0:u8",
	} {
		if _, err := FromOptions(5000, 0, 0, key); err == nil {
			t.Errorf("%q was accepted", key)
		}
	}
	if _, err := FromOptions(0, 1, 0, "0:u8"); err == nil {
		t.Error("a key size beside a typed key was accepted")
	}
	if _, err := FromOptions(5000, 0, 0, "0:bytes5000"); err != nil {
		t.Error(err)
	}
}
