package storage

import (
	"bytes"
	"compress/gzip"
	"os"
	"strings"
	"testing"

	"github.com/dsort/dsort/internal/record"
	"github.com/dsort/dsort/test/testkeys"
)

func TestOtherFormatsAreNamed(t *testing.T) {
	binary := testkeys.Records(testkeys.Uniform, record.Gensort, 60, 1)
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, err := w.Write(binary)
	check(t, err)
	check(t, w.Close())
	for name, c := range map[string]struct{ data, says string }{
		"binary":         {string(binary), ""},
		"ascii":          {strings.Repeat(strings.Repeat("k", 98)+"\r\n", 60), ""},
		"two lines each": {strings.Repeat(strings.Repeat("k", 49)+"\n", 120), ""},
		"gzip":           {zipped.String(), "gzip"},
		"csv":            {"\ufeffid,name\r\n" + strings.Repeat("17,Zoë\r\n4,x\r\n", 500), "CSV"},
		"wider lines":    {strings.Repeat(strings.Repeat("k", 119)+"\n", 50), "--record-size 120"},
	} {
		inspect := func(size int) error {
			path := t.TempDir() + "/input"
			check(t, os.WriteFile(path, []byte(c.data[:size]), 0o666))
			listing, err := ListInputs([]string{path})
			check(t, err)
			return FS{}.CheckRecordFiles(listing.Files, Records{Layout: record.Gensort})
		}
		err := inspect(6000)
		if (err == nil) != (c.says == "") || err != nil && !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s, whole records: got %v; want %q", name, err, c.says)
		}
		err = inspect(5999)
		if err == nil || strings.Contains(err.Error(), "cut short") != (c.says == "") ||
			!strings.Contains(err.Error(), c.says) {
			t.Errorf("%s, with a remainder: got %v, want %q", name, err, c.says)
		}
	}
}
