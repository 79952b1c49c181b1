package input

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"

	"github.com/dsort/dsort/internal/data/disk"
	"github.com/dsort/dsort/internal/data/record"
	"github.com/dsort/dsort/test/testkeys"
)

// packed returns data as a compressor or an archiver writes it.
func packed(t *testing.T, data []byte, open func(io.Writer) (io.Writer, io.Closer, error)) string {
	t.Helper()
	var file bytes.Buffer
	w, closer, err := open(&file)
	check(t, err)
	_, err = w.Write(data)
	check(t, err)
	check(t, closer.Close())
	return file.String()
}

func TestOtherFormatsAreRefused(t *testing.T) {
	const size = 12000
	binary := testkeys.Records(testkeys.Uniform, record.Gensort, size/100, 1)
	lines := func(width, count int) string { return strings.Repeat(strings.Repeat("k", width-1)+"\n", count) }
	for name, c := range map[string]struct{ data, says string }{
		"binary":            {string(binary), ""},
		"ascii":             {strings.Repeat(strings.Repeat("k", 98)+"\r\n", 120), ""},
		"no line ends":      {strings.Repeat("k", size), ""},
		"ascii then binary": {lines(100, 50) + string(binary), ""},
		"magic number only": {"\x1f\x8b\x08" + string(binary), ""},
		"two lines each":    {lines(50, 240), "--record-size 50"},
		"wider lines":       {lines(120, 100), "--record-size 120"},
		"very long lines":   {lines(5999, 1) + lines(6000, 1) + "k", "do not all have 100 bytes"},
		"later lines":       {lines(100, 90) + lines(10, 300), "do not all have 100 bytes"},
		"lost CRs":          {lines(99, 122), "lost their CRs"},
		"csv":               {"\ufeffid,name\r\n" + strings.Repeat("17,Zoë\r\n4,x\r\n", 900), "CSV"},
		"latin-1":           {strings.Repeat("17,Zo\xeb\n4,\xe9\xe9\n", 1000), "CSV"},
		"hive":              {strings.Repeat("17\x01abc\n4\x01de\n", 1000), "CSV"},
		"utf-16":            {"\xff\xfe" + strings.Repeat("1\x00,\x00a\x00\n\x00", 1500), "UTF-16"},
		"numpy":             {"\x93NUMPY\x01\x00v\x00{'descr': '<f8'}" + string(binary), "NumPy"},
		"lz4":               {"\x04\x22\x4d\x18\x64\x40\xa7" + string(binary), "lz4"},
		"bzip2":             {"BZh11AY&SY" + string(binary), "bzip2"},
		"gzip": {packed(t, binary, func(w io.Writer) (io.Writer, io.Closer, error) {
			z := gzip.NewWriter(w)
			return z, z, nil
		}), "gzip"},
		"zstd": {packed(t, binary, func(w io.Writer) (io.Writer, io.Closer, error) {
			z, err := zstd.NewWriter(w)
			return z, z, err
		}), "zstd"},
		"s2": {packed(t, binary, func(w io.Writer) (io.Writer, io.Closer, error) {
			z := s2.NewWriter(w)
			return z, z, nil
		}), "Snappy"},
		"zip": {packed(t, binary, func(w io.Writer) (io.Writer, io.Closer, error) {
			z := zip.NewWriter(w)
			member, err := z.Create("data")
			return member, z, err
		}), "zip"},
		"tar": {packed(t, binary, func(w io.Writer) (io.Writer, io.Closer, error) {
			z := tar.NewWriter(w)
			return z, z, z.WriteHeader(&tar.Header{Name: "data", Size: size})
		}), "tar"},
	} {
		// The file comes after a good one, since every file must be looked at.
		dir := t.TempDir()
		check(t, os.WriteFile(dir+"/a", binary, 0o666))
		inspect := func(size int, raw bool) error {
			check(t, os.WriteFile(dir+"/b", []byte(c.data[:size]), 0o666))
			listing, err := ListInputs([]string{dir})
			check(t, err)
			return CheckRecordFiles(disk.FS{}, listing.Files, Records{Layout: record.Gensort, Raw: raw})
		}
		err := inspect(size, false)
		if (err == nil) != (c.says == "") || err != nil && !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s, whole records: got %v; want %q", name, err, c.says)
		}
		if err := inspect(size, true); err != nil {
			t.Errorf("%s, raw: %v", name, err)
		}
		err = inspect(size-1, true)
		if err == nil || strings.Contains(err.Error(), "cut short") != (c.says == "") ||
			!strings.Contains(err.Error(), c.says) {
			t.Errorf("%s, with a remainder: got %v, want %q", name, err, c.says)
		}
	}
}

// Among a million files of random records, some start with a short magic number, and short ones may lack control
// characters. Each trial here is given that luck.
func TestRandomRecordsPassForNoFormat(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	want := Records{Layout: record.Gensort}
	data := make([]byte, want.Size)
	for _, luck := range []string{"", "\x1f\x8b\x08", "BZh", "SEQ", "Obj\x01", "PAR", "PK\x03", "\xff\xfe"} {
		for range 5000 {
			_, _ = random.Read(data) // it cannot fail
			copy(data, luck)
			for i := 0; i < len(data) && luck == ""; i++ {
				for isControl(data[i]) {
					data[i] = byte(random.Uint64())
				}
			}
			check(t, want.Check(fmt.Sprintf("%q", data), int64(len(data)), data))
		}
	}
}
