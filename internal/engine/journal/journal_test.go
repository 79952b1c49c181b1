package journal

import (
	"errors"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/dsort/dsort/internal/data/output"
	"github.com/dsort/dsort/internal/engine/sched"
	"github.com/dsort/dsort/internal/engine/task"
	"github.com/dsort/dsort/internal/measure/meter"
)

const testTimeout = 300 * time.Millisecond

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func options(dir string) Options {
	return Options{
		Dir: dir, Arguments: []Argument{{Name: "N", Value: []byte("3")}}, Timeout: testTimeout, Overtake: true,
		StallTimeout: time.Minute,
	}
}

func open(t *testing.T, dir string) *Journal {
	t.Helper()
	j, err := Open(t.Context(), options(dir))
	must(t, err)
	return j
}

func wantRefusal(t *testing.T, o Options, cause string) {
	t.Helper()
	before := filesIn(t, o.Dir)
	if _, err := Open(t.Context(), o); err == nil || !strings.Contains(err.Error(), cause) {
		t.Fatalf("got %v, want %q", err, cause)
	}
	if after := filesIn(t, o.Dir); !maps.Equal(before, after) {
		t.Errorf("the refusal changed %v to %v", before, after)
	}
}

func filesIn(t *testing.T, dir string) map[string]string {
	entries, err := os.ReadDir(dir)
	must(t, err)
	files := map[string]string{}
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		must(t, err)
		files[entry.Name()] = string(data)
	}
	return files
}

// begun leaves a job whose master has synced the attempts 1 to 3.
func begun(t *testing.T) (dir string) {
	dir = filepath.Join(t.TempDir(), "state")
	j := open(t, dir)
	j.Append(Record{Plan: &Division{}})
	for attempt := range sched.AttemptID(3) {
		j.Append(Record{Result: &Result{Attempt: attempt + 1}})
	}
	must(t, j.Close())
	return dir
}

func attemptsOf(j *Journal) (attempts []sched.AttemptID) {
	for _, r := range j.Past {
		if r.Result != nil {
			attempts = append(attempts, r.Result.Attempt)
		}
	}
	return attempts
}

func TestEachMasterReadsAllBeforeIt(t *testing.T) {
	dir := begun(t)
	second := open(t, dir)
	second.Append(Record{Result: &Result{Attempt: 4}})
	must(t, second.Close())
	third := open(t, dir)
	if got := attemptsOf(third); !slices.Equal(got, []sched.AttemptID{1, 2, 3, 4}) || third.Epoch != 3 ||
		third.Job() != second.Job() {
		t.Errorf("epoch %d of job %s has %v", third.Epoch, third.Job(), got)
	}
	third.End()
	must(t, third.Close())
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the state is still there: %v", err)
	}
}

func TestAnEndThatWasNeverSyncedIsDropped(t *testing.T) {
	next, err := appendLine(nil, Record{Result: &Result{Attempt: 4}})
	must(t, err)
	ends := [][]byte{slices.Concat(make([]byte, len(next)), next)}
	for cut := 1; cut < len(next); cut += 7 {
		ends = append(ends, next[:cut], append(slices.Clone(next[:cut]), make([]byte, 100)...))
	}
	for _, end := range ends {
		dir := begun(t)
		must(t, os.WriteFile(filepath.Join(dir, "journal.1"),
			append([]byte(filesIn(t, dir)["journal.1"]), end...), 0o666))
		// The third master must not stumble over what the second has dropped.
		for range 2 {
			j := open(t, dir)
			if got := attemptsOf(j); len(got) != 3 {
				t.Errorf("the end %q gives %v", end, got)
			}
			must(t, j.Close())
		}
	}
}

func TestEveryChangedByteIsRefused(t *testing.T) {
	dir := begun(t)
	whole := filesIn(t, dir)["journal.1"]
	for at := range len(whole) - len(syncedLine) {
		damaged := []byte(whole)
		damaged[at] ^= 0x40
		must(t, os.WriteFile(filepath.Join(dir, "journal.1"), damaged, 0o666))
		if _, err := newJournal(options(dir)).read(t.Context(), 1); err == nil ||
			!strings.Contains(err.Error(), "journal.1 is damaged") {
			t.Fatalf("byte %d of %q: %v", at, whole, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	dir := begun(t)
	must(t, open(t, dir).Close())
	other := options(dir)
	other.Arguments = []Argument{{Name: "N", Value: []byte("4")}, {Name: "--cold", Value: []byte("true")}}
	wantRefusal(t, other, `--cold was not given, and is "true"; N was "3", and is "4"`)

	first := filepath.Join(dir, "journal.1")
	whole := filesIn(t, dir)["journal.1"]
	must(t, os.WriteFile(first, []byte(whole[:len(whole)-len(syncedLine)]), 0o666))
	wantRefusal(t, options(dir), "journal.1 is damaged: only")
	must(t, os.Remove(first))
	wantRefusal(t, options(dir), "journal.1 is damaged: it is missing")

	for cause, content := range map[string]string{
		"does not start like one": "Dear diary,\n", "has version 2": `00000000 {"header":{"version":2}}` + "\n",
	} {
		dir := t.TempDir()
		must(t, os.WriteFile(filepath.Join(dir, "journal.1"), []byte(content), 0o666))
		wantRefusal(t, options(dir), cause)
	}
}

func TestOtherFilesWithAJournalsNameAreLeftAlone(t *testing.T) {
	for _, content := range []string{"", "12345678", "\x00\x00\x00 records", `0badc0de {"header"`} {
		for name, dir := range map[string]string{"journal.1": t.TempDir(), "journal.2": begun(t)} {
			must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o666))
			wantRefusal(t, options(dir), name+" has a journal's name but does not start like one")
		}
	}
	linked := t.TempDir()
	must(t, os.Symlink(filepath.Join(begun(t), "journal.1"), filepath.Join(linked, "journal.1")))
	wantRefusal(t, options(linked), "does not start like one")

	dir := begun(t)
	second := open(t, dir)
	must(t, os.WriteFile(filepath.Join(dir, "journal.1"), []byte("Dear diary,\n"), 0o666))
	second.End()
	if err := second.Close(); err == nil || filesIn(t, dir)["journal.1"] != "Dear diary,\n" {
		t.Errorf("a file that took the journal's place: %v, and %v are left", err, filesIn(t, dir))
	}
}

func TestTheJournalIsPrivateAndHasAHeaderFromTheStart(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o022))
	for _, refused := range []string{"", "create unnamed"} {
		parent := filepath.Join(t.TempDir(), "out")
		o := options(filepath.Join(parent, "state"))
		o.Fault = func(op, _ string) error {
			if op == refused {
				return syscall.EOPNOTSUPP
			}
			return checkOwn(o.path(1))
		}
		j, err := Open(t.Context(), o)
		must(t, err)
		for path, want := range map[string]fs.FileMode{parent: 0o755, o.Dir: 0o700, o.path(1): 0o600} {
			info, err := os.Stat(path)
			must(t, err)
			if info.Mode().Perm() != want {
				t.Errorf("%s has the mode %v, want %v", path, info.Mode(), want)
			}
		}
		must(t, j.Close())
		if left := filesIn(t, parent); len(left) > 0 {
			t.Errorf("%v is left", left)
		}
	}
}

func TestPathsAreComparedByWhereTheyLead(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	must(t, errors.Join(os.Mkdir(root+"/a", 0o777), os.Mkdir(root+"/b", 0o777), os.Symlink("a", root+"/link")))
	typedIn := func(dir string, words ...string) []Argument {
		t.Chdir(filepath.Join(root, dir))
		argument := Argument{Name: "INPUT", Value: []byte(strings.Join(words, " "))}
		for _, word := range words {
			path, err := Locate(word)
			must(t, err)
			argument.Paths = append(argument.Paths, path)
		}
		return []Argument{argument}
	}
	was := typedIn("a", "x", "y")
	for _, c := range []struct {
		is   []Argument
		want string
	}{
		{typedIn("a", "./x", root+"/a/y"), ""},
		{typedIn("b", "../a/x", "../link/y"), ""},
		{typedIn("link", "x", "y"), ""},
		{typedIn("b", "../a/x", "y"), `INPUT was "/a/y", and is "/b/y"`},
		{typedIn("a", "y", "x"), `INPUT was "/a/x", and is "/a/y"`},
		{typedIn("a", "x", "s3://b/y"), `INPUT was "/a/y", and is "s3://b/y"`},
		{typedIn("a", "x"), `INPUT "/a/y" is not given`},
		{typedIn("a", "x", "y", "z"), `INPUT "/a/z" is new`},
	} {
		if got := strings.ReplaceAll(differences(was, c.is, nil), root, ""); got != c.want {
			t.Errorf("%s gives %q, want %q", c.is[0].Value, got, c.want)
		}
	}
	first := []Argument{{Name: "INPUT", Value: []byte("x y")}, {Name: "--memory", Value: []byte("64 MB")}}
	if got := differences(first, was, []string{"--memory"}); got != "" {
		t.Errorf("a journal with no paths gives %q", got)
	}
}

func TestAJobThatHasNotBegunBindsNobody(t *testing.T) {
	dir := t.TempDir()
	first := open(t, dir)
	first.fail(errors.New("killed"))
	must(t, first.file.Close())
	other := options(dir)
	other.Arguments = nil
	second, err := Open(t.Context(), other)
	must(t, err)
	must(t, second.Close())
	if second.Job() == first.Job() || len(filesIn(t, dir)) > 0 {
		t.Errorf("the job is %s again, or %v are left", second.Job(), filesIn(t, dir))
	}
}

func TestARemovalThatWasCutShortIsFinished(t *testing.T) {
	dir := begun(t)
	second := open(t, dir)
	second.Append(Record{Over: true})
	must(t, second.Close())
	must(t, os.Remove(filepath.Join(dir, "journal.1")))
	next := open(t, dir)
	if next.Epoch != 1 || len(next.Past) > 0 {
		t.Errorf("epoch %d has %v", next.Epoch, next.Past)
	}
	must(t, next.Close())
}

func TestALiveMasterIsNotFollowed(t *testing.T) {
	dir := begun(t)
	live := open(t, dir)
	patient := options(dir)
	patient.Timeout = time.Minute
	wantRefusal(t, patient, "is in use by another dsort process")
	must(t, live.Close())
}

// The first master is held between its write and its sync, and does not touch its file.
func TestAStoppedMasterDoesNotActAfterItsSuccessorHasRead(t *testing.T) {
	dir, held, wake := begun(t), make(chan bool), make(chan bool)
	first := newJournal(options(dir))
	must(t, first.open(t.Context()))
	first.fs.Fault = func(op, _ string) error {
		if op == "sync" {
			held <- true
			<-wake
		}
		return nil
	}
	file, err := first.fs.Reopen(first.path(2))
	must(t, err)
	locked := first.file
	first.file = file
	go first.write()
	first.Append(Record{Result: &Result{Attempt: 4}})
	first.AfterSync(func() { t.Error("it has acted") })
	<-held

	alone := options(dir)
	alone.Overtake = false
	wantRefusal(t, alone, "is in use")
	second := open(t, dir)
	first.Append(Record{Result: &Result{Attempt: 5}})
	close(wake)
	<-first.written
	must(t, errors.Join(first.flush(false), first.Close(), locked.Close(), second.Close()))
	third := open(t, dir)
	if !first.IsFenced() || second.Stopped != 1 || !slices.Equal(attemptsOf(third), attemptsOf(second)) {
		t.Errorf("the first ended with %v; the second has %v, and the third %v",
			first.Err(), attemptsOf(second), attemptsOf(third))
	}
	must(t, third.Close())
}

func TestAFailedOrStalledSyncEndsTheJournal(t *testing.T) {
	for cause, fault := range map[string]func() error{
		"input/output error": func() error { return syscall.EIO },
		"has stalled":        func() error { <-t.Context().Done(); return nil },
	} {
		var armed atomic.Bool
		o := options(begun(t))
		o.StallTimeout = time.Second
		o.Fault = func(op, _ string) error {
			if op == "sync" && armed.Load() {
				return fault()
			}
			return nil
		}
		j, err := Open(t.Context(), o)
		must(t, err)
		armed.Store(true)
		if err := j.Sync(); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
		must(t, j.Close())
	}
}

func TestTasksComeBackAsTheyWerePacked(t *testing.T) {
	merge := task.Spec{Pin: 1, Payload: []byte(`{"Step":"merge"}`), Bytes: 5}
	specs := []task.Spec{merge, merge, {Pin: 2, Payload: merge.Payload, Bytes: 5}, {Rank: 1}, {}, merge}
	if rows := Pack(specs); len(rows) != 5 || !reflect.DeepEqual(unpackTasks(rows), specs) {
		t.Errorf("got %+v", rows)
	}
}

func TestAResultComesBackAsItWasWritten(t *testing.T) {
	for _, r := range []*Result{
		{Accounts: meter.Numbers{}},
		{
			Attempt: 1 << 41, Task: sched.TaskID{Stage: 2, Index: 3}, Worker: 4, Granted: true, Retry: true,
			Outcome:  task.Outcome{Records: 5, Bytes: 6, Digest: math.MaxUint64, Counters: map[string]int64{"a": -7}},
			File:     &output.Stamp{Index: 3, Dir: 1, Size: 6, ModTime: -8, Inode: math.MaxUint64, Mode: 0o640},
			Accounts: meter.Numbers{9, 0, -10},
		},
	} {
		text, err := appendLine(nil, Record{Result: r})
		must(t, err)
		if got, ok := parseLine(text); !ok || !reflect.DeepEqual(got.Result, r) {
			t.Errorf("%+v came back as %+v", r, got.Result)
		}
	}
}

func TestStoredJournalsLoseNothingWhenRead(t *testing.T) {
	// The boot of an incarnation is no longer kept, which also changes the checksum of its line.
	ignored := regexp.MustCompile(`(?m)^\w{8} |("id":\d+(?:,"(?:ip|dir)":"[^"]*")*),"boot":"[^"]*"`)
	for _, name := range []string{"sort.1", "mr.1"} {
		stored, err := os.ReadFile("../../../test/promises/testdata/journals/" + name)
		must(t, err)
		records, _, err := parse(t.Context(), name, stored)
		must(t, err)
		var written []byte
		for _, r := range records {
			written, err = appendLine(written, r)
			must(t, err)
		}
		if ignored.ReplaceAllString(string(written), "$1") != ignored.ReplaceAllString(string(stored), "$1") {
			t.Errorf("%s is written back as\n%s", name, written)
		}
	}
}

func TestAnOldPlanGetsTheSizeOfItsTypedKey(t *testing.T) {
	const (
		old   = `{"record_size":16,"key_size":0,"key_offset":0,"key":"8:i64le:desc,0:bytes4","raw":true}`
		typed = `{"record_size":16,"key_size":12,"key_offset":0,"key":"8:i64le:desc,0:bytes4","raw":true}`
		plain = `{"record_size":100,"key_size":10,"key_offset":0}`
		other = `{"BuiltIn":true}`
	)
	for stored, want := range map[string]string{old: typed, typed: typed, plain: plain, other: other} {
		text, err := appendLine(nil, Record{Plan: &Division{Config: []byte(stored)}})
		must(t, err)
		if got, _ := parseLine(text); string(got.Plan.Config) != want {
			t.Errorf("%s is read as %s", stored, got.Plan.Config)
		}
	}
}
