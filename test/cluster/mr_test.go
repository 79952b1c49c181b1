//go:build linux && cluster

package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/dsort/dsort/test/testhosts"
)

// writeBooks makes a directory of texts on the storage that the hosts share.
func (s *site) writeBooks(books int, text string) string {
	dir := filepath.Join(s.Dir, "books")
	must(s.t, os.Mkdir(dir, 0o777))
	for i := range books {
		writeIn(s.t, dir, fmt.Sprint(i), text)
	}
	return dir
}

// wantOutput compares the lines of all the files in dir, in order, with want.
func wantOutput(t *testing.T, dir string, want ...string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	var lines []string
	for _, entry := range entries {
		text, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		must(t, err)
		lines = slices.AppendSeq(lines, strings.Lines(string(text)))
	}
	slices.Sort(lines)
	if got := strings.Join(lines, ""); got != strings.Join(want, "\n")+"\n" {
		t.Errorf("%s holds\n%s", dir, got)
	}
}

func TestMapReduceRunsOnEveryHost(t *testing.T) {
	t.Parallel()
	eachLauncher(t, func(t *testing.T, by launcher) {
		s := newSite(t, by, testhosts.Options{Hosts: 3})
		books, out := s.writeBooks(12, "listen, night owl: be silent, low thing; be\n"), filepath.Join(s.Dir, "out")
		// The launcher's working directory is not the other hosts'.
		relative, err := filepath.Rel(s.Hosts[0].Dir, s.Dir)
		must(t, err)
		p := s.launch("mr", "wc", relative+"/books", "-o", relative+"/out", "--tmp", s.disk)
		wantHosts(t, s.wantSuccess(p), "node1,node2,node3")
		wantOutput(t, out, "be 24", "listen 12", "low 12", "night 12", "owl 12", "silent 12", "thing 12")

		s.program = anagrams
		if trial := s.wantSuccess(s.launch(books, "-o", out, "--force", "--workers=4")); len(trial.Workers) != 4 {
			t.Errorf("%d workers ran", len(trial.Workers))
		}
		wantOutput(t, out, "eilnst [listen silent]", "ghint [night thing]", "low [low owl]")
	})
}

func TestMapReduceNamesTheHostsThatLackTheInput(t *testing.T) {
	t.Parallel()
	s := newSite(t, bySSH, testhosts.Options{Hosts: 3})
	writeIn(t, s.Hosts[0].Path(s.disk), "book", "only here\n")
	out := filepath.Join(s.Dir, "out")
	said := s.launch("mr", "wc", filepath.Join(s.disk, "book"), "-o", out).wantExit(1)
	wantText(t, said, "dsort: node2, node3: stat ", "the same path on every host")
	if _, err := os.Stat(out); err == nil {
		t.Errorf("%s was made", out)
	}
}
