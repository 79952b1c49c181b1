//go:build linux && cluster

package cluster

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/dsort/dsort/gensort"
	"github.com/dsort/dsort/test/testhosts"
)

// onAll runs a command on every host of the site, waits for an exit code, and returns what the command has printed.
func (s *site) onAll(code int, args ...string) string {
	s.t.Helper()
	program, args := s.program, append(args, "--hosts", s.HostList())
	if s.launcher == bySlurm {
		salloc := []string{fmt.Sprint("--nodes=", len(s.Hosts)), "--ntasks-per-node=1", "--mem=400", s.program}
		program, args = "salloc", slices.Concat(salloc, args[:len(args)-2], []string{"--slurm"})
	}
	p := start(s.t, s.Hosts[0], nil, program, args...)
	return p.wantExit(code) + p.stdout.String()
}

// generated returns the first records of gensort's input, and the flags with which validate expects them.
func generated(t *testing.T, count int) (records []byte, expect []string) {
	records = make([]byte, count*gensort.RecordSize)
	must(t, gensort.Fill(records, gensort.Binary, gensort.Number{}))
	checksum := gensort.Sum(records, gensort.RecordSize)
	return records, []string{fmt.Sprint("--records=", count), fmt.Sprint("--checksum=", checksum)}
}

func readAll(t *testing.T, patterns ...string) (data []byte) {
	t.Helper()
	for _, pattern := range patterns {
		paths, err := filepath.Glob(pattern)
		must(t, err)
		for _, path := range paths {
			content, err := os.ReadFile(path)
			must(t, err)
			data = append(data, content...)
		}
	}
	return data
}

func TestToolsOnEachHostsOwnDisks(t *testing.T) {
	t.Parallel()
	s := newSite(t, bySSH, testhosts.Options{Hosts: 3})
	in, out := s.disk+"/d*/in", s.disk+"/d*/out"
	wantText(t, s.onAll(1, "gen", "1", in), "node1, node2, node3: nothing matches")
	var everywhere []string
	for i, h := range s.Hosts {
		for disk := range i + 1 {
			must(t, os.Mkdir(h.Path(fmt.Sprint(s.disk, "/d", disk)), 0o777))
		}
		everywhere = append(everywhere, h.Path(in)+"/*")
	}
	// The first input has fewer records than there are hosts, and the second replaces it. A part of one record is too
	// short to show that gen has made it, so that takes --force.
	for _, count := range []int{2, 60_001} {
		records, _ := generated(t, count)
		wantText(t, s.onAll(0, "gen", fmt.Sprint(count), in, fmt.Sprint("--force=", count > 2)),
			fmt.Sprintf("Records: %d\nChecksum: %v\n", count, gensort.Sum(records, gensort.RecordSize)))
		if !bytes.Equal(readAll(t, everywhere...), records) {
			t.Fatalf("the files are not the first %d records", count)
		}
	}
	_, expect := generated(t, 60_001)
	s.onAll(0, "sort", "--local-input", in, "-o", out, "--state", "state", "--validate")
	wantText(t, s.onAll(0, "validate", out, expect[0], expect[1]), "SUCCESS")
	wantText(t, s.onAll(1, "gen", "1", out), "would count as part of the input")
	wantText(t, s.onAll(1, "validate", s.disk+"/d2/out"), "cannot read input")

	// A gen that was killed has left its marker.
	writeIn(t, s.Hosts[2].Path(s.disk+"/d1/in"), ".dsort-unfinished-part-writing-x-2", "")
	wantText(t, s.onAll(1, "validate", in), "node3: ", "d1/in is incomplete")
	s.onAll(0, "gen", "--data=sorted", "100", in)
	wantText(t, s.onAll(0, "validate", in), "Records: 100\n", "SUCCESS")
}

func TestValidateOrdersFilesAcrossHosts(t *testing.T) {
	t.Parallel()
	s := newSite(t, bySSH, testhosts.Options{Hosts: 3})
	const size = gensort.RecordSize
	records := make([]byte, 60*size)
	must(t, gensort.Fill(records, gensort.Sorted, gensort.Number{}))
	put := func(part int, data []byte) {
		dir := s.Hosts[2-part%3].Path(s.disk)
		writeIn(t, dir, fmt.Sprintf("part-r-%05d", part), string(data))
		writeIn(t, dir, "_SUCCESS", "")
	}
	for part := range 6 {
		put(part, records[part*10*size:][:10*size])
	}
	wantText(t, s.onAll(0, "validate", s.disk, "--json", "-"), "Records: 60\n", "SUCCESS", `"valid": true`)
	put(4, slices.Concat(records[40*size:43*size], records[:size]))
	wantText(t, s.onAll(1, "validate", s.disk, "--json", "-"), "First unordered record is record 43",
		"node2: "+s.disk+"/part-r-00004: record 3 is the first", `"host": "node2"`, `"valid": false`)
	put(3, records[30*size:32*size+1])
	wantText(t, s.onAll(1, "validate", s.disk), "node3: "+s.disk+"/part-r-00003: record 2 is cut short")
}

func TestToolsOnSharedStorage(t *testing.T) {
	t.Parallel()
	eachLauncher(t, func(t *testing.T, by launcher) {
		s := newSite(t, by, testhosts.Options{Hosts: 2})
		in, out := filepath.Join(s.Dir, "new/in"), filepath.Join(s.Dir, "out")
		records, expect := generated(t, 30_000)
		s.onAll(0, "gen", "3MB", in, "--files=5")
		if !bytes.Equal(readAll(t, in+"/*"), records) {
			t.Fatal("the files are not gensort's records")
		}
		s.onAll(0, "sort", in, "-o", out, "--tmp", s.disk)
		wantText(t, s.onAll(0, "validate", out, expect[0], expect[1]), "SUCCESS")
		writeIn(t, in, "part-000009", "other data")
		wantText(t, s.onAll(1, "gen", "3MB", in), "part-000009 is not data that gen made")
		s.onAll(0, "gen", "3MB", in, "--force")
		if !bytes.Equal(readAll(t, in+"/*"), records) {
			t.Error("files of the earlier input are left")
		}
		must(t, s.leftovers())
	})
}

func TestToolsInAStore(t *testing.T) {
	t.Parallel()
	s := newStoreSite(t, (*testhosts.Host).StartStore)
	_, expect := generated(t, 30_000)
	s.run("sh", "-ec", `
		hosts=--hosts=node2,node3
		"$0" gen $hosts --files 7 1MB "$1/in"
		"$0" gen $hosts 3MB "$1/in"
		"$0" sort $hosts "$1/in" -o "$1/out" --tmp "$2"
		"$0" validate $hosts "$1/out" "$3" "$4"
		if "$0" gen $hosts 1MB "$1/out"; then exit 1; fi`,
		dsort, bucket+"tools", s.disk, expect[0], expect[1]).wantExit(0)
}
