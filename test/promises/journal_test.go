package promises

import (
	"archive/zip"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// The stored jobs ran in storedDir on storedHost, and saw inputs with the time storedTime.
const (
	storedDir  = "/mnt/data/"
	storedHost = "node1"
)

var storedTime = time.Unix(1_700_000_000, 0)

// placeJournal is the script command "place JOURNAL DIR INPUT". It makes a stored journal the state of a job in the
// working directory, and gives the input the time that the job saw.
func placeJournal(ts *testscript.TestScript, _ bool, args []string) {
	journal, dir, input := args[0], ts.MkAbs(args[1]), args[2]
	ts.Check(os.Mkdir(dir, 0o700))
	moveJournal(ts, journal, dir+"/journal.1", input, func(line string) string { return line })
}

// unpackJob is the script command "unpack ZIP". It fills the working directory with what a killed job left, as if the
// job had run right here: the names of its scratch directories have this host in them, and its journal has the inodes
// and times of the unpacked output files.
func unpackJob(ts *testscript.TestScript, _ bool, args []string) {
	archive, err := zip.OpenReader(ts.MkAbs(args[0]))
	ts.Check(err)
	ts.Check(os.CopyFS(ts.MkAbs("."), archive))
	ts.Check(archive.Close())

	host, err := os.Hostname()
	ts.Check(err)
	for _, dir := range []string{".", "out"} {
		scratch, _ := filepath.Glob(filepath.Join(ts.MkAbs(dir), scratchPrefix(storedHost)+"*"))
		for _, path := range scratch {
			ts.Check(os.Rename(path, strings.Replace(path, scratchPrefix(storedHost), scratchPrefix(host), 1)))
		}
	}
	outputs, _ := filepath.Glob(ts.MkAbs("out/[^.]*"))
	moveJournal(ts, "state/journal.1", ts.MkAbs("state/journal.1"), "in", func(line string) string {
		return restamp(ts, line, outputs)
	})
}

func scratchPrefix(host string) string {
	return fmt.Sprintf(".dsort-%08x-", crc32.ChecksumIEEE([]byte(host)))
}

// moveJournal copies a journal, with the paths of the working directory in place of the stored ones.
func moveJournal(ts *testscript.TestScript, from, to, input string, edit func(line string) string) {
	encode := func(path string) string { return base64.StdEncoding.EncodeToString([]byte(path)) }
	paths := strings.NewReplacer(encode(storedDir+input), encode(ts.MkAbs(input)),
		encode(storedDir+"out"), encode(ts.MkAbs("out")), storedDir+"out", ts.MkAbs("out"))
	var moved []byte
	for line := range strings.Lines(ts.ReadFile(from)) {
		sum, stored, _ := strings.Cut(strings.TrimSpace(line), " ")
		text := edit(paths.Replace(stored))
		// The other lines keep their stored sums, so that a change of the checksum would show.
		if text != stored {
			sum = fmt.Sprintf("%08x", crc32.Checksum([]byte(text), crc32.MakeTable(crc32.Castagnoli)))
		}
		moved = fmt.Appendf(moved, "%s %s\n", sum, text)
	}
	ts.Check(os.Chtimes(ts.MkAbs(input), storedTime, storedTime))
	ts.Check(os.WriteFile(to, moved, 0o600))
}

// restamp puts a file's present time, inode and mode into the journal's line that commits the file. It knows version 1
// of the format by itself, so that it does not change with the code under test.
func restamp(ts *testscript.TestScript, line string, outputs []string) string {
	// A result is a row of varints. These are their places, and the bit of the first that says there is a file.
	const hasFile, index, modTime, inode, mode = 4, 8, 11, 12, 13
	var fields struct{ Result []byte }
	ts.Check(json.Unmarshal([]byte(line), &fields))
	var numbers []int64
	for rest := fields.Result; len(rest) > 0; {
		number, size := binary.Varint(rest)
		numbers = append(numbers, number)
		rest = rest[size:]
	}
	if len(numbers) == 0 || numbers[0]&hasFile == 0 {
		return line
	}
	info, err := os.Stat(outputs[numbers[index]])
	ts.Check(err)
	numbers[modTime] = info.ModTime().UnixNano()
	numbers[inode] = int64(info.Sys().(*syscall.Stat_t).Ino)
	numbers[mode] = int64(info.Mode())
	var packed []byte
	for _, number := range numbers {
		packed = binary.AppendVarint(packed, number)
	}
	encode := base64.StdEncoding.EncodeToString
	return strings.Replace(line, encode(fields.Result), encode(packed), 1)
}

// joinOutput is the script command "join FILE". It writes the files in out, one after another in name order, to FILE.
// A hidden entry is a failure, since a finished job leaves none.
func joinOutput(ts *testscript.TestScript, _ bool, args []string) {
	entries, err := os.ReadDir(ts.MkAbs("out"))
	ts.Check(err)
	var joined []byte
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			ts.Fatalf("the job has left out/%s", entry.Name())
		}
		joined = append(joined, ts.ReadFile("out/"+entry.Name())...)
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), joined, 0o600))
}
