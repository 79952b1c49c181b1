package harness

import (
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/dsort/dsort/internal/measure/resultfile"
)

// savedResults gets the result files that were judged. The tests of package verdict read copies of them.
const savedResults = "bin/verdicts"

// SaveResult saves a result, less what the verdict does not read and the place of the scratch directory.
func (l *Lab) SaveResult(name string, file resultfile.File) error {
	for i := range file.Trials {
		t := &file.Trials[i]
		t.Tasks = nil
		t.Partitions = nil
		for w := range t.Workers {
			t.Workers[w].Timeline = nil
			t.Workers[w].Dirs = nil
		}
	}
	var text, packed bytes.Buffer
	if err := errors.Join(resultfile.Write(&text, file), os.MkdirAll(savedResults, 0o777)); err != nil {
		return err
	}
	packer := gzip.NewWriter(&packed)
	_, err := packer.Write(bytes.ReplaceAll(text.Bytes(), []byte(l.Work+"/"), nil))
	if err := errors.Join(err, packer.Close()); err != nil {
		return err
	}
	path := filepath.Join(savedResults, strings.ReplaceAll(name, " ", "-")+".json.gz")
	return os.WriteFile(path, packed.Bytes(), 0o666)
}
