package promises

import (
	"encoding/base64"
	"fmt"
	"hash/crc32"
	"os"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// placeJournal is the script command "place JOURNAL DIR INPUT". It makes a stored journal the state of a job in the
// working directory, and gives the input the time that the job saw.
func placeJournal(ts *testscript.TestScript, _ bool, args []string) {
	journal, dir, input := ts.ReadFile(args[0]), ts.MkAbs(args[1]), ts.MkAbs(args[2])
	encode := func(path string) string { return base64.StdEncoding.EncodeToString([]byte(path)) }
	paths := strings.NewReplacer(
		encode("/mnt/data/"+args[2]), encode(input), encode("/mnt/data/out"), encode(ts.MkAbs("out")))
	var moved []byte
	for line := range strings.Lines(journal) {
		sum, stored, _ := strings.Cut(strings.TrimSpace(line), " ")
		text := paths.Replace(stored)
		if text != stored {
			sum = fmt.Sprintf("%08x", crc32.Checksum([]byte(text), crc32.MakeTable(crc32.Castagnoli)))
		}
		moved = fmt.Appendf(moved, "%s %s\n", sum, text)
	}
	seen := time.Unix(1_700_000_000, 0)
	ts.Check(os.Chtimes(input, seen, seen))
	ts.Check(os.Mkdir(dir, 0o700))
	ts.Check(os.WriteFile(dir+"/journal.1", moved, 0o600))
}
