package resultfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime/debug"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const small = `{"schema": 1, "label": "größe", "trials": [{"seconds": 2}]}`

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// schema1.json is never regenerated: every later version must read all of it.
func TestSchema1IsReadWhole(t *testing.T) {
	const path = "testdata/schema1.json"
	var original, kept any
	check(t, json.Unmarshal(must(os.ReadFile(path)), &original))
	check(t, json.Unmarshal(must(json.Marshal(must(Read(path, nil)))), &kept))
	checkKept(t, "", original, kept)
}

func checkKept(t *testing.T, path string, original, kept any) {
	t.Helper()
	switch original := original.(type) {
	case map[string]any:
		fields, _ := kept.(map[string]any)
		for name, value := range original {
			checkKept(t, path+"."+name, value, fields[name])
		}
	case []any:
		items, _ := kept.([]any)
		if len(items) != len(original) {
			t.Fatalf("%s has %d items, want %d", path, len(items), len(original))
		}
		for i := range original {
			checkKept(t, fmt.Sprintf("%s[%d]", path, i), original[i], items[i])
		}
	default:
		if original != kept {
			t.Errorf("%s = %v, want %v", path, kept, original)
		}
	}
}

func TestReadTakesFilesAsEditorsSaveThem(t *testing.T) {
	want := must(Read("-", strings.NewReader(small)))
	for name, text := range map[string]string{
		"BOM":        "\uFEFF" + small,
		"CRLF":       "\r\n" + strings.ReplaceAll(small, ", ", ",\r\n") + "\r\n\r\n",
		"UTF-16LE":   must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(small + "\r\n")),
		"UTF-16BE":   must(unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(small)),
		"new fields": `{"later": [1],` + small[1:],
	} {
		if got, err := Read("-", strings.NewReader(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestReadNamesTheCause(t *testing.T) {
	cases := map[string]string{
		" \n":                                  "is empty",
		"Phase  Wall":                          "not a dsort result file",
		"\x1f\x8b\x08":                         "not a dsort result file",
		`[1]`:                                  "not a dsort result file",
		`null`:                                 "not a dsort result file",
		`{"schema": "draft-07"}`:               "not a dsort result file",
		`{"schema": 1}`:                        "not a dsort result file",
		`{"schema": 1, "trials": []}`:          "no trials",
		`{"trials": {"a": 1}, "schema": 2}`:    "install a newer dsort",
		`{"schema":1,"trials":[{"bytes":""}]}`: "trials.bytes cannot be a JSON string",
		small + small:                          "more after its result",
	}
	for n := 1; n < len(small); n++ {
		cases[small[:n]] = "cut short"
	}
	for text, want := range cases {
		if _, err := Read("-", strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestReadRefusesTooMuch(t *testing.T) {
	if _, err := decode(strings.NewReader(small), int64(len(small))); err != nil {
		t.Errorf("at the limit: %v", err)
	}
	if _, err := decode(strings.NewReader(small), int64(len(small))-1); !errors.Is(err, errTooLarge) {
		t.Errorf("past the limit: %v", err)
	}
	path := filepath.Join(t.TempDir(), "sparse")
	check(t, os.WriteFile(path, nil, 0o666))
	check(t, os.Truncate(path, maxFileBytes+1))
	if _, err := Read(path, nil); !errors.Is(err, errTooLarge) {
		t.Errorf("a large file: %v", err)
	}
}

func TestEmptyEntriesAreBounded(t *testing.T) {
	many := strings.Repeat("{},", 2*spareEntries) + "{}"
	for _, trials := range []string{
		many, `{"workers": [` + many + `]}`, `{"phases": [{"workers": [` + many + `]}]}`,
		strings.ReplaceAll(many, "{}", "null"),
	} {
		_, err := Read("-", strings.NewReader(`{"schema": 1, "trials": [`+trials+`]}`))
		if !errors.Is(err, errHollow) {
			t.Errorf("%.30s: got %v", trials, err)
		}
	}
}

func TestWriteHasEveryList(t *testing.T) {
	var out bytes.Buffer
	f := New(Trial{})
	check(t, Write(&out, f))
	for _, want := range []string{`"phases": []`, `"workers": []`, `"error": null`, `"schema": 1`} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("%s lacks %s", &out, want)
		}
	}
	if f.Trials[0].Phases != nil {
		t.Error("Write changed its argument")
	}
}

func TestVersion(t *testing.T) {
	commit := []debug.BuildSetting{{Key: "vcs", Value: "git"}, {Key: "vcs.revision", Value: "0123456789abcdef"}}
	for version, want := range map[string]string{
		"(devel)":                            "devel 0123456789ab",
		"v1.2.0":                             "v1.2.0 0123456789ab",
		"v0.0.0-20261225190000-0123456789ab": "v0.0.0-20261225190000-0123456789ab",
	} {
		if got := VersionOf(&debug.BuildInfo{Main: debug.Module{Version: version}, Settings: commit}); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestSeries(t *testing.T) {
	f := New(
		Trial{Bytes: 1, Seconds: 3}, Trial{Bytes: 2, Seconds: 9},
		Trial{Bytes: 1, Seconds: 1, Settings: Settings{PricePerHour: 2}},
		Trial{Bytes: 1, Seconds: 2, Settings: Settings{Job: SortJob, RecordSize: 100, KeySize: 10}},
		Trial{Bytes: 1, Valid: new(false)}, Trial{Bytes: 1, Error: new("")}, Trial{Settings: Settings{Job: ProbeJob}})
	all := f.Series()
	if len(all) != 2 || fmt.Sprint(all[0].Seconds()) != "[1 2 3]" || len(all[0].Failed) != 2 ||
		all[0].Typical() != &f.Trials[3] {
		t.Errorf("got %+v", all)
	}
}
